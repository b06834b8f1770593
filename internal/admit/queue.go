// Package admit is the shared queue, which holds work from outside the pool: a
// bounded lane for each priority, the line for room in it, and the order in which
// lanes are served. It offers the ways to deal with a full lane; its user chooses.
package admit

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/magpie/magpie/internal/errs"
	"github.com/magpie/magpie/internal/park"
	"github.com/magpie/magpie/internal/seat"
	"github.com/magpie/magpie/internal/task"
)

// An Entry is a task, or else the arguments for one that outlives its caller. The
// worker makes that task, which spares the submitter an allocation and the worker
// a cache miss. The zero Entry is none.
type Entry struct {
	Task *task.Task
	Ctx  context.Context // the submitter's; a ring keeps it only if Task is nil
	Fn   task.Func
}

// None reports whether e is the zero Entry.
func (e Entry) None() bool { return e.Task == nil && e.Fn == nil }

// NeedTask returns e's task, which it makes if need be. The caller has claimed e.
func (e Entry) NeedTask(h *task.Host) *task.Task {
	if e.Task == nil {
		e.Task = h.NewOutliving(e.Ctx, task.Site{}, e.Fn)
	}
	return e.Task
}

// A Ring is a bounded first-in, first-out queue for any number of goroutines.
type Ring interface {
	Push(Entry) error // or ErrQueueFull, or after Close ErrShutdown
	Pop() Entry
	CanPop() bool
	Head() uint64 // the position of the oldest entry
	// Peek reports whether there is an entry at a position, with its task if it has one.
	// Unless PopAt then succeeds, the entry may have gone meanwhile.
	Peek(pos uint64) (t *task.Task, next uint64, ok bool)
	PopAt(pos uint64) Entry          // if that is still the oldest
	Counts() (pushed, popped uint64) // ever, including those under way
	Close()
}

// The indexes of the lanes, from the highest priority to the lowest.
const (
	high = iota
	normal
	low
	lanes
)

// maxPassedOver is how many tasks may go ahead of a waiting lower priority
// before it has a turn. Both lower ones may fall due together, so it stays
// a little under the 64 that is promised.
const maxPassedOver = 60

// Config is what a Queue needs of its user.
type Config struct {
	Host    *task.Host
	Size    int // of each ring
	NewRing func() Ring
	Seats   *seat.Set        // is notified when a task has been queued
	Spill   func(*task.Task) // queues an accepted task for which no ring has room
}

// A Queue is the shared queue of one pool.
type Queue struct {
	config  Config
	lanes   [lanes]atomic.Pointer[Lane] // made on first use
	unusual atomic.Bool                 // there has been more than the ring of the normal lane
	arrived atomic.Bool                 // see Arrivals
	stages  stages
	_       park.Pad
	normal  Lane

	_          park.Pad
	mu         sync.Mutex // for taking, only while there is work of another priority than Normal
	closed     bool
	riders     atomic.Uint64 // accepted by Ticket.Ride
	passedOver [lanes]int
	_          park.Pad
}

// Init prepares a zero Queue.
func (q *Queue) Init(c Config) {
	q.config, q.normal.queue, q.normal.ring = c, q, c.NewRing()
	q.lanes[normal].Store(&q.normal)
}

// Lane returns the lane of a priority, which is 1, 0 or -1.
func (q *Queue) Lane(priority int) *Lane {
	if priority == 0 {
		return &q.normal
	}
	return q.open(normal - priority)
}

func (q *Queue) open(i int) *Lane {
	if l := q.lanes[i].Load(); l != nil {
		return l
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.closed {
		return &q.normal // which refuses just as well
	}
	if q.lanes[i].Load() == nil {
		q.unusual.Store(true)
		q.lanes[i].Store(&Lane{queue: q, priority: normal - i, ring: q.config.NewRing()})
	}
	return q.lanes[i].Load()
}

func (q *Queue) each(yield func(*Lane) bool) {
	for i := range q.lanes {
		if l := q.lanes[i].Load(); l != nil && !yield(l) {
			return
		}
	}
}

// Close refuses all later entries, and turns blocked submitters away.
func (q *Queue) Close() {
	q.Flush()
	q.mu.Lock()
	defer q.mu.Unlock()
	q.closed = true
	for l := range q.each {
		l.ring.Close()
		l.line.Clear(errs.ErrShutdown)
	}
}

// HasWork reports whether Take would find an entry.
func (q *Queue) HasWork() bool { return q.normal.ring.CanPop() || q.unusual.Load() && q.mixed() }

// mixed reports whether there is work anywhere but in the ring of the normal lane.
func (q *Queue) mixed() bool {
	high := q.lanes[high].Load()
	return high != nil && (high.hasWork() || high.behind.any()) || q.normal.ahead.any() || q.normal.behind.any() || q.lanes[low].Load().hasWork()
}

// HasWorkOf reports whether outside work of a priority, or a higher one, is queued.
func (q *Queue) HasWorkOf(priority int) bool {
	for i := high; i <= normal-priority; i++ {
		if q.lanes[i].Load().hasWork() {
			return true
		}
	}
	return false
}

// HasWorkBelow reports whether outside work of a lower priority is queued.
func (q *Queue) HasWorkBelow(priority int) bool {
	return priority > 0 && q.normal.hasWork() || priority > -1 && q.lanes[low].Load().hasWork()
}

// announce is called when a task has been queued.
func (q *Queue) announce() {
	if !q.arrived.Load() {
		q.arrived.Store(true)
	}
	q.config.Seats.Notify()
}

// Arrivals returns a flag that is set whenever outside work is queued. It lets a
// loop ask between two items, for the price of one load. Only Crowded clears it.
func (q *Queue) Arrivals() *atomic.Bool { return &q.arrived }

// Crowded reports whether any outside work is queued.
func (q *Queue) Crowded() bool {
	if q.HasWorkOf(-1) {
		return true
	}
	q.arrived.Store(false)
	crowded := q.HasWorkOf(-1) // the second look
	if crowded {
		q.arrived.Store(true)
	}
	return crowded
}

// Take claims the entry whose turn it is.
func (q *Queue) Take(a *task.Account) Entry {
	if q.unusual.Load() && q.mixed() {
		return q.takeInTurn(a)
	}
	for l := &q.normal; ; { // Lane.take, with no call for an entry that has no task and lets nobody in
		if e := l.ring.Pop(); e.Task == nil && l.line.Len() == 0 || e.None() || !l.claim(e, a).None() {
			return e
		}
	}
}

// TakeAll claims every task of a closed queue.
func (q *Queue) TakeAll(a *task.Account) (all []*task.Task) {
	q.Flush()
	for stall := park.Stall(0); ; {
		if e := q.Take(a); !e.None() {
			all = append(all, e.NeedTask(q.config.Host))
		} else if q.Len() == 0 {
			return all
		} else {
			stall.Wait() // a producer is still writing
		}
	}
}

func (q *Queue) takeInTurn(a *task.Account) Entry {
	q.mu.Lock()
	defer q.mu.Unlock()
	for i := low; i > high; i-- {
		if q.passedOver[i] >= maxPassedOver {
			if e := q.takeFrom(i, a); !e.None() {
				return e
			}
		}
	}
	for i := range lanes {
		if e := q.takeFrom(i, a); !e.None() {
			return e
		}
	}
	return Entry{}
}

// takeFrom gives lane i its turn. The caller holds the lock.
func (q *Queue) takeFrom(i int, a *task.Account) (e Entry) {
	q.passedOver[i] = 0
	if l := q.lanes[i].Load(); l != nil {
		e = l.take(a)
	}
	for j := i + 1; !e.None() && j < lanes; j++ {
		if q.lanes[j].Load().hasWork() {
			q.passedOver[j]++
		}
	}
	return e
}

// Counts returns how many entries have ever entered and left the rings.
func (q *Queue) Counts() (pushed, popped uint64) {
	for l := range q.each {
		in, out := l.ring.Counts()
		pushed, popped = pushed+in, popped+out
	}
	return pushed, popped
}

// Len returns about how many entries are in the rings.
func (q *Queue) Len() int {
	pushed, popped := q.Counts()
	return int(pushed - popped)
}

// Tally returns how many tasks the queue has accepted, how many entries have left
// its rings, and how many submitters are waiting for room.
func (q *Queue) Tally() (accepted, popped uint64, blocked int) {
	q.stages.mu.Lock()
	defer q.stages.mu.Unlock()
	accepted, popped = q.Counts()
	for l := range q.each {
		blocked += l.line.Len()
	}
	return accepted + q.riders.Load() + q.stages.count(), popped, blocked
}
