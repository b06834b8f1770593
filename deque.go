package magpie

const (
	minDequeSize  = 16
	keptDequeSize = 1024 // an empty deque gives up a larger buffer
	searchedRuns  = 128  // see takeUnder
)

// A deque is a growing double-ended queue of tasks. Its user locks it.
//
// An entry goes stale when its task is claimed behind the deque's back. Stale
// entries are dropped as they come to either end, or when the buffer is full.
//
// Neighbours with one parent form a run, which takeUnder accepts or rejects
// whole, so that a waiter's search does not grow with somebody else's backlog.
type deque struct {
	entries    []dequeEntry // the length is a power of two, or zero
	head, tail uint32       // the oldest entry, and one past the newest; they wrap around
	taken      uint32       // tasks ever claimed from the deque; wraps around
}

type dequeEntry struct {
	task  *task
	first uint32 // where this entry's run began
	live  uint32 // in the oldest entry of a run: the run is stale before here
}

func (d *deque) len() uint32 { return d.tail - d.head }

func (d *deque) at(i uint32) *dequeEntry { return &d.entries[i&uint32(len(d.entries)-1)] }

func (d *deque) stale(i uint32) bool { return d.at(i).task.is(isClaimed) }

func (d *deque) push(t *task) {
	d.trimNewest()
	if int(d.len()) == len(d.entries) {
		d.makeRoom()
	}
	d.append(t)
}

func (d *deque) append(t *task) {
	first := d.tail
	if d.len() > 0 {
		if before := d.at(d.tail - 1); before.task.parent == t.parent {
			first = before.first
		}
	}
	*d.at(d.tail) = dequeEntry{task: t, first: first, live: d.tail}
	d.tail++
}

// makeRoom moves the live entries to a buffer that they fill at most half of.
func (d *deque) makeRoom() {
	old, live := *d, 0
	for i := old.head; i != old.tail; i++ {
		if !old.stale(i) {
			live++
		}
	}
	size := minDequeSize
	for size < 2*live {
		size *= 2
	}
	d.entries, d.tail = make([]dequeEntry, size), d.head
	for i := old.head; i != old.tail; i++ {
		if !old.stale(i) {
			d.append(old.at(i).task)
		}
	}
}

func (d *deque) trimNewest() {
	for d.len() > 0 && d.stale(d.tail-1) {
		d.tail--
		d.at(d.tail).task = nil
	}
}

func (d *deque) trimOldest() {
	for d.len() > 0 && d.stale(d.head) {
		d.at(d.head).task = nil
		d.head++
	}
}

// empty reports whether no live entry is left.
func (d *deque) empty() bool {
	d.trimOldest()
	if d.len() == 0 && len(d.entries) > keptDequeSize {
		d.entries = nil
	}
	return d.len() == 0
}

// takeNewest claims the newest task. If kin is not nil, it does so only if kin
// includes that task's parent.
func (d *deque) takeNewest(kin *lineage) *task {
	for d.trimNewest(); d.len() > 0; d.trimNewest() {
		t := d.at(d.tail - 1).task
		if kin != nil && !kin.includes(t.parent) {
			break
		}
		if t.claim() {
			d.taken++
			d.trimNewest()
			return t
		}
	}
	return nil
}

// takeOldest claims the oldest task.
func (d *deque) takeOldest() *task {
	for !d.empty() {
		if t := d.at(d.head).task; d.claim(t) {
			return t
		}
	}
	return nil
}

// takeUnder claims an old task whose parent kin includes, from among the oldest
// n entries. It looks at the oldest, and then at searchedRuns runs from the other
// end. If it finds none, it returns the n with which to go on, or zero.
//
// Entries only ever move towards the old end, so the deque may change between
// two calls without hiding one that was there from the start.
func (d *deque) takeUnder(kin *lineage, n uint32) (_ *task, left uint32) {
	for !d.empty() {
		t := d.at(d.head).task
		if !kin.includes(t.parent) {
			if t, left = d.search(kin, min(n, d.len())); t == nil {
				return nil, left
			}
		}
		if d.claim(t) {
			return t, 0
		}
	}
	return nil, 0
}

func (d *deque) search(kin *lineage, n uint32) (oldest *task, left uint32) {
	for runs := 0; n > 0 && runs < searchedRuns; runs++ {
		first := d.at(d.head + n - 1).first
		if first-d.head >= n { // the start of the run has left the deque
			first = d.head
		}
		if run := d.at(first); kin.includes(run.task.parent) {
			for run.live-d.head < n && d.stale(run.live) {
				run.live++
			}
			if run.live-d.head < n {
				oldest = d.at(run.live).task
			}
		}
		n = first - d.head
	}
	return oldest, n
}

func (d *deque) claim(t *task) bool {
	if !t.claim() {
		return false
	}
	d.taken++
	d.trimOldest()
	return true
}
