package task

// A pool that is shutting down stops once nothing holds it open. Every root
// holds it, from its acceptance until its callbacks have returned, and so stands
// for its subtasks. Every entry in a ring holds it too: the ring counts that
// hold, and a root that is popped keeps it.
//
// Holds are counted in the Account of whichever seat is at hand, and added up
// only after Close. From then on, only an unfinished task can add a hold. So once
// as many have been released as were taken, that is for ever.

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/magpie/magpie/internal/call"
	"github.com/magpie/magpie/internal/park"
)

// Hooks are how tasks reach the layers above.
type Hooks struct {
	Panic    func(value any, stack []byte) error // makes the error of a task that panicked
	OnError  func(context.Context, error)
	OnFinish func(ctx context.Context, queued, ran time.Duration, err error) // may be nil
	Released func()                                                          // a hold, after Close
}

// A Host is what the tasks of one pool share.
type Host struct {
	Owner any // the pool

	hooks                    Hooks
	mark                     call.Mark
	parkers                  *park.Cache // nil without a pool
	created                  time.Time
	closing                  chan struct{}
	closed, aborted, stopped atomic.Bool
	_                        park.Pad

	anonymous Task // see Anonymous
	discarded atomic.Int64
}

// Init prepares the host of a pool. Tasks that run in no seat use the common
// account.
func (h *Host) Init(owner any, common *Account, hooks Hooks) {
	h.Owner, h.hooks, h.mark = owner, hooks, call.NoPool
	h.anonymous.host, h.anonymous.account, h.anonymous.work = h, common, quiet{}
	h.anonymous.bindValues(context.Background(), Site{})
	if owner != nil {
		h.parkers, h.mark, h.created, h.closing = park.NewCache(h.Running), call.NewMark(), time.Now(), make(chan struct{})
	}
}

// NewPoolless returns a host for tasks that belong to no pool.
func NewPoolless(hooks Hooks) *Host {
	h := new(Host)
	h.Init(nil, &Account{host: h}, hooks)
	return h
}

// Anonymous returns a task that never runs or finishes. It is the caller of a
// goroutine that may run tasks although its context speaks for none.
func (h *Host) Anonymous() *Task { return &h.anonymous }

// Common returns the account that belongs to no seat.
func (h *Host) Common() *Account { return h.anonymous.account }

// Running reports whether the calling goroutine is running one of h's tasks.
func (h *Host) Running() bool { return h.mark.OnStack(1) > 0 }

// Parkers returns the cache for goroutines that wait for h's tasks.
func (h *Host) Parkers() *park.Cache { return h.parkers }

// Now reads the monotonic clock.
func (h *Host) Now() time.Duration { return time.Since(h.created) }

// At returns what Now will be at a time.
func (h *Host) At(t time.Time) time.Duration { return t.Sub(h.created) }

// Close refuses new roots from outside.
func (h *Host) Close() {
	if !h.closed.Swap(true) {
		close(h.closing)
	}
}

// Abort makes whoever claims a task from now on discard it.
func (h *Host) Abort() { h.aborted.Store(true) }

// Stop is called once, when no task is or will be left.
func (h *Host) Stop() { h.stopped.Store(true); h.mark.Free() }

func (h *Host) Closed() bool             { return h.closed.Load() }
func (h *Host) Closing() <-chan struct{} { return h.closing }
func (h *Host) Aborted() bool            { return h.aborted.Load() }

// TakeDiscarded returns how many tasks Abort has discarded since the last call.
func (h *Host) TakeDiscarded() int { return int(h.discarded.Swap(0)) }

// An Account is the counters of one seat. Only sums over all accounts mean
// anything. Any goroutine may use any account.
type Account struct {
	Owner any // the seat's queues
	host  *Host

	held, released atomic.Uint64
	unqueued       atomic.Uint64 // accepted tasks that no queue has counted
	claimed        atomic.Int64  // tasks that left a queue, less those that a ring has counted
	outcomes       [outcomes]atomic.Uint64
	lightMembers   atomic.Uint64 // claimed from a stage, each with a hold for lightsDone to release
	lightsDone     atomic.Uint64 // see hasTask
	woke           atomic.Bool

	mu         sync.Mutex
	cancellers *canceller // the newest; guarded by mu
}

// Init prepares an account of h.
func (a *Account) Init(h *Host, owner any) { a.host, a.Owner = h, owner }

// Held and Released count holds. To see that none is left, read Released of
// every account first.
func (a *Account) Held() uint64     { return a.held.Load() + a.lightMembers.Load() }
func (a *Account) Released() uint64 { return a.released.Load() + a.lightsDone.Load()&^hasTask }

// A Tally is the number of tasks that have finished with each Outcome.
type Tally [outcomes]uint64

// Add adds the counts of an account.
func (n *Tally) Add(a *Account) {
	for o := range n {
		n[o] += a.outcomes[o].Load()
	}
	n[Succeeded] += a.lightsDone.Load() &^ hasTask
}

// Unqueued returns the number of tasks that were accepted without entering a queue.
func (a *Account) Unqueued() uint64 { return a.unqueued.Load() }

// Claimed returns what to subtract from the tasks that are in rings, or ever
// entered another queue, to get those that are queued.
func (a *Account) Claimed() int64 { return a.claimed.Load() + int64(a.lightMembers.Load()) }

// NoteWake records that a goroutine has been woken from the seat.
func (a *Account) NoteWake() {
	if !a.woke.Load() {
		a.woke.Store(true)
	}
}

// Woke reports whether NoteWake has been called since the last call.
func (a *Account) Woke() bool { return a.woke.Load() && a.woke.Swap(false) }

func (h *Host) release(a *Account) {
	if a.released.Add(1); h.Closed() {
		h.hooks.Released()
	}
}
