/*
 * A model of submitting, seats, sleeping, waking, blocking and shutting down. Each
 * inline is named for the Go function that it stands for. Each statement is one
 * atomic operation there, and each atomic block is one critical section.
 *
 * The first task to start keeps its seat until nothing else can move. By then
 * every other task must have run, which shows that none stays queued beside a free
 * seat. Shutdown begins at any moment, or never.
 *
 * Each of these removes one step, and must make Spin find an error:
 * NO_SLEEPER_LOOK, NO_SUCCESSOR, NO_LEAVER_LOOK, NO_SUBMITTER_LOOK,
 * NO_DRAIN_CHECK, NO_HOLD.
 */

#define SEATS 2 /* and as many workers */
#ifndef PRODUCERS
#define PRODUCERS 2
#endif
#ifndef CALLERS
#define CALLERS 1 /* or 0 */
#endif
#ifndef PLACES
#define PLACES 1
#endif

mtype = { none, ok, noRoom, refused, search, leave };

/* queue.go */
byte head, tail;
bool filled[PRODUCERS + 1]; /* by position */
bool ringClosed;
#define hasWork filled[head]

/* internal/gate */
chan line = [PRODUCERS] of { byte };
byte blocked;
bool lineLocked;
mtype verdict[PRODUCERS] = none;

/* internal/seat. Seats are alike, so the model counts those in each state. */
byte free = SEATS, takenListed, taken;
byte searching, live = SEATS;
bool asleep[SEATS] = true;
mtype wakeUp[SEATS] = none;
#define canWake (free + takenListed > 0 && (asleep[0] || asleep[1]))

/* internal/task and shutdown.go */
byte held, released, executing;
bool closed, drained;

bool gated, gateOpen;

inline ringPush(result) {
	atomic {
		if
		:: ringClosed -> result = refused
		:: !ringClosed && tail - head == PLACES -> result = noRoom
		:: else -> result = ok; at = tail; tail++
		fi
	}
	if
	:: result == ok -> atomic { filled[at] = true; at = 0 }
	:: else
	fi
}

inline wake(w) { searching++; asleep[w] = false; wakeUp[w] = search }

/* Part of a critical section: drops from the list the taken seats that it meets. */
inline peek() {
	if
	:: free == 0 -> taken = taken + takenListed; takenListed = 0
	:: free > 0 && takenListed > 0 -> takenListed--; taken++
	:: free > 0
	fi
}

inline wakeOne() {
	atomic {
		if
		:: searching == 0 ->
			peek();
			if
			:: free > 0 && asleep[0] -> wake(0)
			:: free > 0 && asleep[1] -> wake(1)
			:: else
			fi
		:: else
		fi
	}
}

/* Notify, or with hasWork for work, NotifyIfWork */
inline notify(work) {
	if
	:: canWake ->
		if
		:: searching == 0 ->
			if
			:: work -> wakeOne()
			:: else
			fi
		:: else
		fi
	:: else
	fi
}

inline take() {
	atomic {
		if
		:: free > 0 -> free--; takenListed++; seated = true /* by the hint */
		:: free > 0 -> free--; taken++; seated = true
		:: else -> peek()
		fi
	}
}

inline stopIfDrained() {
	if
	:: closed && taken == 0 ->
		atomic {
			if
			:: !drained && released == held + tail ->
				drained = true;
				if :: asleep[0] -> asleep[0] = false; wakeUp[0] = leave :: else fi;
				if :: asleep[1] -> asleep[1] = false; wakeUp[1] = leave :: else fi
			:: else
			fi
		}
	:: else
	fi
}

/* Set.Leave */
inline leaveSeat() {
	atomic {
		if
		:: takenListed > 0 -> takenListed--
		:: taken > 0 -> taken--
		fi;
		free++; seated = false
	}
#ifndef NO_LEAVER_LOOK
	notify(hasWork);
#endif
#ifndef NO_DRAIN_CHECK
	stopIfDrained()
#endif
}

inline execute() {
	atomic { executing++; assert(executing <= SEATS && !drained) }
	if
	:: atomic { !gated -> gated = true } gateOpen
	:: gated
	fi;
	atomic { executing--; released++ }
}

/* Line.Admit, for the line of a lane */
inline admit() {
	if
	:: blocked > 0 ->
		atomic { !lineLocked -> lineLocked = true }
		do
		:: empty(line) -> break
		:: nempty(line) ->
			ringPush(pushed);
			if
			:: pushed == noRoom -> break
			:: pushed == ok -> notify(true)
			:: else
			fi;
			atomic { line ? at; blocked--; verdict[at] = pushed; at = 0 }
		od;
		atomic { lineLocked = false; pushed = none }
	:: else
	fi
}

/* Pool.admit from outside, under Block */
proctype producer(byte id) {
	mtype pushed = noRoom;
	byte at;
	if /* Lane.Push */
	:: blocked == 0 -> ringPush(pushed)
	:: else
	fi;
	if
	:: pushed == ok -> notify(true)
	:: pushed == refused
	:: pushed == noRoom -> /* Lane.Await */
		atomic { !lineLocked -> line ! id; blocked++ }
#ifndef NO_SUBMITTER_LOOK
		admit();
#endif
		verdict[id] != none
	fi
}

/* inline.Task. A caller that gets no seat would go on as a producer. */
proctype caller() {
	bool seated;
	if
	:: !hasWork -> take()
	:: else
	fi;
	if
	:: seated ->
#ifdef NO_HOLD
		if
		:: closed
		:: else -> held++; execute()
		fi;
#else
		held++;
		if
		:: closed -> released++
		:: else -> execute()
		fi;
#endif
		leaveSeat()
	:: else
	fi
}

/* worker.run */
proctype worker(byte id) {
	mtype pushed = none;
	byte at;
	bool seated;
await:
	atomic {
		if
		:: wakeUp[id] == search -> wakeUp[id] = none
		:: wakeUp[id] == leave -> live--; goto left
		fi
	}
sit:
	if
	:: hasWork -> take()
	:: else
	fi;
	if
	:: seated ->
		if
		:: atomic { hasWork -> head++ }
			admit();
			searching--; /* StopSearching */
#ifndef NO_SUCCESSOR
			notify(hasWork);
#endif
			do
			:: execute();
				if
				:: atomic { hasWork -> head++ } admit()
				:: else -> break
				fi
			od;
			searching++; /* StartSearching */
			leaveSeat();
			goto sit
		:: else -> leaveSeat()
		fi
	:: else
	fi;
	if
	:: goto sit /* Spin */
	:: skip
	fi;
	atomic { /* Sleep */
		if
		:: drained -> wakeUp[id] = leave
		:: else -> asleep[id] = true
		fi
	}
	searching--;
#ifndef NO_SLEEPER_LOOK
	notify(hasWork);
#endif
	goto await;
left:
	skip
}

/* Pool.close */
proctype shutdown() {
	byte at;
	ringClosed = true;
	atomic { /* Line.Clear */
		!lineLocked ->
		do
		:: nempty(line) -> line ? at; blocked--; verdict[at] = refused; at = 0
		:: empty(line) -> break
		od
	}
	closed = true;
	stopIfDrained()
}

init {
	byte i;
	atomic {
		run worker(0); run worker(1);
		for (i : 0 .. PRODUCERS - 1) { run producer(i) }
#if CALLERS
		run caller();
#endif
		if
		:: run shutdown()
		:: skip
		fi
	}
	timeout -> assert(head == tail && blocked == 0);
	gateOpen = true;
	timeout -> assert(released == held + tail && (closed -> live == 0 : tail == PRODUCERS))
}
