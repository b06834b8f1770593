/*
 * A model of submitting, sleeping, waking, blocking and shutting down. Each
 * inline is named for the Go function that it stands for. Each statement is one
 * atomic operation there, and each atomic block is one critical section.
 *
 * The first task to start blocks its worker until nothing else can move. By then
 * every other task must have run, which shows that none stays queued while a
 * free worker sleeps. Shutdown begins at any moment, or never.
 *
 * Each of these removes one step, and must make Spin find a hang:
 * NO_SECOND_LOOK, NO_SUCCESSOR, NO_SUBMITTER_LOOK, NO_DRAIN_CHECK.
 */

#define WORKERS   2
#define PRODUCERS 3
#ifndef PLACES
#define PLACES    1
#endif

mtype = { none, ok, noRoom, refused, search, leave };

/* queue.go */
byte head, tail;
bool filled[PRODUCERS + 1]; /* by position */
bool closed;
#define hasWork filled[head]

/* admit.go */
chan line = [PRODUCERS] of { byte };
byte blocked;
bool laneLocked;
mtype verdict[PRODUCERS] = none;

/* idle.go and shutdown.go */
byte searching, spare = WORKERS, live = WORKERS, finished;
bool asleep[WORKERS] = true;
mtype alarm[WORKERS] = none;
bool gated, gateOpen;

inline ringPush(result) {
	atomic {
		if
		:: closed -> result = refused
		:: !closed && tail - head == PLACES -> result = noRoom
		:: else -> result = ok; at = tail; tail++
		fi
	}
	if
	:: result == ok -> atomic { filled[at] = true; at = 0 }
	:: else
	fi
}

inline wake(w) { searching++; spare--; asleep[w] = false; alarm[w] = search }

inline notify() {
	if
	:: searching == 0 ->
		if
		:: spare > 0 ->
			atomic { /* wakeOne */
				if
				:: searching == 0 && asleep[0] -> wake(0)
				:: searching == 0 && asleep[1] -> wake(1)
				:: else
				fi
			}
		:: else
		fi
	:: else
	fi
}

inline admit() {
	if
	:: blocked > 0 ->
		atomic { !laneLocked -> laneLocked = true }
		do
		:: empty(line) -> break
		:: nempty(line) ->
			ringPush(pushed);
			if
			:: pushed == noRoom -> break
			:: else -> atomic {
					line ? at; blocked--; verdict[at] = pushed; at = 0;
					admitted = admitted || pushed == ok
				}
			fi
		od;
		atomic { laneLocked = false; pushed = none }
		if
		:: admitted -> admitted = false; notify()
		:: else
		fi
	:: else
	fi
}

inline checkDrained() {
	atomic { /* stopIfAtRest */
		if
		:: closed && spare == WORKERS && finished == tail ->
			spare = 0;
			asleep[0] = false; alarm[0] = leave;
			asleep[1] = false; alarm[1] = leave
		:: else
		fi
	}
}

/* Pool.enqueue under Block */
proctype producer(byte id) {
	mtype pushed = noRoom;
	byte at;
	bool admitted;
	if /* lane.push */
	:: blocked == 0 -> ringPush(pushed)
	:: else
	fi;
	if
	:: pushed == ok -> notify()
	:: pushed == refused
	:: pushed == noRoom -> /* lane.waitForRoom */
		atomic { !laneLocked -> line ! id; blocked++ }
#ifndef NO_SUBMITTER_LOOK
		admit();
#endif
		verdict[id] != none
	fi
}

/* worker.run */
proctype worker(byte id) {
	mtype pushed = none;
	byte at;
	bool admitted, isSearching;
doze:
	atomic {
		if
		:: alarm[id] == search -> alarm[id] = none; isSearching = true
		:: alarm[id] == leave -> live--; goto left
		fi
	}
find:
	if
	:: atomic { hasWork -> head++ } /* lane.take */
		admit();
		if /* worker.stopSearching */
		:: isSearching ->
			atomic { isSearching = false; searching--; at = searching }
#ifndef NO_SUCCESSOR
			if
			:: at == 0 && hasWork -> notify()
			:: else
			fi;
#endif
			at = 0
		:: else
		fi;
		if /* the task */
		:: atomic { !gated -> gated = true } gateOpen
		:: gated
		fi;
		finished++;
		goto find
	:: !hasWork && !isSearching -> /* worker.idle */
		atomic { isSearching = true; searching++ }
		if
		:: goto find /* spinner.spin */
		:: skip
		fi
	:: !hasWork && isSearching
	fi;
	/* worker.sleep */
	atomic { asleep[id] = true; spare++; searching--; isSearching = false }
#ifndef NO_SECOND_LOOK
	if
	:: hasWork -> atomic { /* wakeIfAsleep */
			if
			:: asleep[id] -> wake(id)
			:: else
			fi
		}
	:: else
	fi;
#endif
#ifndef NO_DRAIN_CHECK
	checkDrained();
#endif
	goto doze;
left:
	skip
}

/* Pool.close */
proctype shutdown() {
	mtype pushed = none;
	byte at;
	bool admitted;
	closed = true;
	admit();
	checkDrained()
}

init {
	atomic {
		run worker(0); run worker(1);
		run producer(0); run producer(1); run producer(2);
		if
		:: run shutdown()
		:: skip
		fi
	}
	timeout -> assert(head == tail && blocked == 0);
	gateOpen = true;
	timeout -> assert(finished == tail && (closed -> live == 0 : tail == PRODUCERS))
}
