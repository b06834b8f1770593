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

const (
	recently = time.Second // how long a miss counts for, if its deadline was not longer still

	// maxRiders is how many members of a group may follow the first without a
	// place of their own. It is enough for a request that fans out, and keeps a
	// batch job that has a deadline from filling memory or starving the lane.
	maxRiders = 256
)

// A history is what a lane knows of the work that had a ticket.
type history struct {
	overloadedUntil, nextYield atomic.Int64 // values of Host.Now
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

	mu       sync.Mutex
	state    ticketState
	started  time.Duration
	admitted bool         // a member has had a place
	rides    int          // members that have ridden
	riders   []*task.Task // those that wait for another to be reached in the ring
}

type ticketState int

const (
	waiting ticketState = iota
	skipped             // a task has been reached, but none has started
	begun
	shed
)

// NewTicket gives a root the ticket for work with a deadline, which is about to enter l.
func (l *Lane) NewTicket(root *task.Task, deadline time.Time) *Ticket {
	host := l.queue.config.Host
	t := &Ticket{lane: l, submitted: host.Now(), deadline: host.At(deadline)}
	root.SetTicket(t)
	return t
}

// Begin implements task.Ticket.
func (t *Ticket) Begin() bool {
	if t.begin() {
		return true
	}
	t.lane.history.yield(t.lane.queue.config.Host)
	return false
}

func (t *Ticket) begin() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.state < begun {
		if t.state, t.started = begun, t.now(); t.doomed(t.started) {
			t.state = shed
			t.miss(t.started) // or shedding would end the evidence that it is needed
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
	l, left := t.lane, t.deadline-now
	return l.history.overloaded(now) && left < now-t.submitted && left/2 < time.Duration(l.history.typical.Load()) &&
		(l.ring.CanPop() || l.line.Len() > 0)
}

// Finish implements task.Ticket.
func (t *Ticket) Finish() {
	t.mu.Lock()
	defer t.mu.Unlock()
	now := t.now()
	missed, start := now >= t.deadline, now
	if t.state == begun {
		start = t.started
	}
	if start-t.submitted <= (t.deadline-t.submitted)/8 { // it hardly waited, and says nothing about the queue
		return
	}
	if t.state == begun {
		t.lane.history.record(now-start, missed)
	}
	if missed {
		t.miss(now)
	}
}

func (t *Ticket) miss(now time.Duration) {
	t.lane.history.overloadedUntil.Store(int64(now + max(recently, min(t.deadline-t.submitted, time.Minute))))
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
