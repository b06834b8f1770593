package admit

import (
	"math"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/magpie/magpie/internal/task"
)

// In a queue that is served in order, overload makes every task wait until just
// before its deadline, start, and miss. So a lane sheds work that is about to start
// if all of these hold:
//
//   - work that waited in the lane has lately missed its deadline;
//   - this work has spent more than half of its time waiting;
//   - it has less time left than twice what such work takes;
//   - other work is waiting behind it.
//
// Work that needs more than half of its time would all miss even so. So if more than one
// run in five keeps missing while a lane sheds, it also sheds what has hardly more time
// left than it takes.

const (
	recently = time.Second // how long a miss counts for, if its deadline was not longer still

	missWeight, hopeless = 4, 64 // see history.misses

	// maxRiders is how many members of a group may follow the first without a
	// place of their own. It is enough for a request that fans out, and keeps a
	// batch job that has a deadline from filling memory or starving the lane.
	maxRiders = 256
)

// A history is what a lane knows of the work that had a ticket.
type history struct {
	overloadedUntil, nextYield atomic.Int64 // values of Host.Now
	lastShed                   atomic.Int64 // a value of Host.Now
	misses                     atomic.Int32 // up by missWeight for a run that misses, down by one for another; once hopeless, so until the overload is over
	typical                    atomic.Int64 // the third longest of runs, so that a slow call or two change nothing

	mu   sync.Mutex
	runs [16]time.Duration
	next int
}

func (h *history) overloaded(now time.Duration) bool {
	return now < time.Duration(h.overloadedUntil.Load())
}

// record notes a run time. One that a deadline may have cut short can only raise the estimate.
func (h *history) record(ran time.Duration, missed bool) {
	if missed && ran <= time.Duration(h.typical.Load()) || !h.mu.TryLock() { // a busy lane can spare a sample
		return
	}
	defer h.mu.Unlock()
	h.runs[h.next], h.next = ran, (h.next+1)%len(h.runs)
	var first, second, third time.Duration
	for _, run := range h.runs {
		first, second, third = max(first, run), max(second, min(first, run)), max(third, min(second, run))
	}
	h.typical.Store(int64(third))
}

// yield lets the callers of shed work, and new ones, have a processor. If tasks that
// compute keep them all, requests otherwise grow old in the runtime's queue, where
// nothing sheds them. Nothing waits on this: after a slow yield there is none for
// four times as long, so it costs a lane a fifth of one seat at most.
func (h *history) yield(host *task.Host) {
	start, due := host.Now(), h.nextYield.Load()
	if int64(start) >= due && h.nextYield.CompareAndSwap(due, math.MaxInt64) {
		runtime.Gosched()
		end := host.Now()
		h.nextYield.Store(int64(end + 4*(end-start)))
	}
}

// A Ticket is a task.Ticket for work in a lane. A group's members can also ride on it.
type Ticket struct {
	lane                *Lane
	submitted, deadline time.Duration // values of Host.Now

	group bool // it is judged by Close, and not by Finish

	mu                sync.Mutex
	state             ticketState
	started, finished time.Duration
	admitted          bool         // a member has had a place
	rides             int          // members that have ridden
	riders            []*task.Task // those that wait for another to be reached in the ring
}

type ticketState int

const (
	waiting ticketState = iota
	skipped             // a task has been reached, but none has started
	begun
	shed
)

// NewTicket returns the ticket for a task or a group that is about to enter l.
func (l *Lane) NewTicket(deadline time.Time, group bool) *Ticket {
	host := l.queue.config.Host
	return &Ticket{lane: l, submitted: host.Now(), deadline: host.At(deadline), group: group}
}

// Begin implements task.Ticket.
func (t *Ticket) Begin() bool {
	if t.begin(true) {
		return true
	}
	t.lane.history.yield(t.lane.queue.config.Host)
	return false
}

// Exempt begins a group, because it has a member that the ticket does not cover.
func (t *Ticket) Exempt() { t.begin(false) }

func (t *Ticket) begin(mayShed bool) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.state < begun {
		if t.state, t.started = begun, t.now(); mayShed && t.doomed(t.started) {
			t.state = shed
			t.miss(t.started) // or shedding would end the evidence that it is needed
			t.lane.history.lastShed.Store(int64(t.started))
		} else {
			t.lane.jump(t.riders...)
			t.riders = nil
		}
	}
	return t.state == begun
}

// Skipped implements task.Ticket.
func (t *Ticket) Skipped() (wasShed bool, riders []*task.Task) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.state, riders, t.riders = max(t.state, skipped), t.riders, nil
	return t.state == shed, riders
}

func (t *Ticket) doomed(now time.Duration) bool {
	h := &t.lane.history
	left, typical := t.deadline-now, time.Duration(h.typical.Load())
	late := left < now-t.submitted && left/2 < typical || h.misses.Load() >= hopeless && left < typical+typical/8
	return late && h.overloaded(now) && t.othersWait()
}

// othersWait reports whether the lane has live work besides the ticket's own.
func (t *Ticket) othersWait() bool {
	l := t.lane
	for pos, looks := l.ring.Head(), 0; l.line.Len() == 0 && looks < 2*maxRiders; looks++ {
		other, next, ok := l.ring.Peek(pos)
		switch {
		case !ok && l.ring.Head() <= pos:
			return false
		case !ok: // workers have overtaken the search
			next = l.ring.Head()
		case other == nil || !other.Claimed() && other.Ticket() != task.Ticket(t):
			return true
		}
		pos = next
	}
	return true
}

// Finish implements task.Ticket.
func (t *Ticket) Finish() {
	t.mu.Lock()
	t.finished = t.now()
	if t.mu.Unlock(); !t.group {
		t.Close()
	}
}

// Close adds the work to its lane's history. A group calls it once its round is over.
func (t *Ticket) Close() {
	t.mu.Lock()
	defer t.mu.Unlock()
	h, missed, start := &t.lane.history, t.finished >= t.deadline, t.finished
	if t.state == begun {
		start = t.started
	}
	despair := h.misses.Load() >= hopeless
	if start-t.submitted <= (t.deadline-t.submitted)/8 { // it hardly waited, and says little about the queue
		if despair && t.state == begun { // when few do wait
			h.record(t.finished-start, missed)
		}
		return
	}
	if missed {
		t.miss(t.finished)
	}
	if t.state != begun {
		return
	}
	h.record(t.finished-start, missed)
	if last := time.Duration(h.lastShed.Load()); missed && last > 0 && start-last < recently && !despair {
		h.misses.Add(missWeight)
	} else if !despair && h.misses.Load() > 0 {
		h.misses.Add(-1)
	}
}

func (t *Ticket) miss(now time.Duration) {
	h := &t.lane.history
	if !h.overloaded(now) {
		h.misses.Store(0)
	}
	h.overloadedUntil.Store(int64(now + max(recently, min(t.deadline-t.submitted, time.Minute))))
}

func (t *Ticket) now() time.Duration { return t.lane.queue.config.Host.Now() }

// Admitted records that a member of the ticket's group has had a place in the lane.
func (t *Ticket) Admitted() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.admitted = true
}

// Ride accepts a later member of the ticket's group, if the lane is crowded, to start
// along with the first. Behind the rest of the lane it would be late or refused, and
// the work of the others wasted.
func (t *Ticket) Ride(member *task.Task) bool {
	l := t.lane
	pushed, popped := l.ring.Counts()
	if int(pushed-popped) < l.queue.config.Size/2 && !l.history.overloaded(t.now()) || l.queue.config.Host.Closed() {
		return false
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.state != begun && (t.state != waiting || !t.admitted) || t.rides == maxRiders {
		return false
	}
	t.rides++
	if l.queue.riders.Add(1); t.state == waiting {
		t.riders = append(t.riders, member)
	} else {
		l.jump(member)
	}
	return true
}
