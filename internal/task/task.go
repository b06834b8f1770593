// Package task is the life of one function call: its state, its context and its
// family. It knows nothing of queues or workers.
//
// A task goes through four steps, each of them a change to its state word:
//
//	claim    one goroutine wins the right to run the task, or to skip it
//	end      its function has returned, or will never be called
//	finish   it has ended, and so have all its subtasks
//	publish  it has been counted, and its future is ready
//
// Queues only suggest tasks; the claim decides. So a waiter or an interrupter
// takes a task without finding it in its queue, and whoever later meets the
// stale entry throws it away.
//
// The same word counts unfinished subtasks. Exactly one change makes it read
// "ended, and no subtasks", no subtask is adopted after that, and the goroutine
// that made the change finishes the task.
package task

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/magpie/magpie/internal/gate"
	"github.com/magpie/magpie/internal/park"
)

// MaxDepth limits the generations of subtasks, and the tasks on one stack.
const MaxDepth = 100_000

// A Task is the record of one function call, and also that call's context.
//
// A scope is a task that has no function, and finishes when its subtasks have.
// A root is a task or scope that has no parent.
type Task struct {
	state atomic.Uint64

	// Fixed before the task is queued.
	host   *Host
	parent *Task           // nil for a root
	root   *Task           // the eldest ancestor, or the task itself
	origin *Task           // the task whose ctx is the source of cancellation; may be nil
	ctx    context.Context // the source of values
	depth  uint32          // see generation
	traits uint32          // see isolates

	// Owned by whoever claims the task.
	account *Account // of the seat that it runs in
	work    any      // its Body until it ends, and then its error; one field keeps a future within 128 bytes
	height  uint32   // the tasks beneath it on its goroutine's stack; see Loan

	unwatchedIn atomic.Uint32               // see AlertWatchers
	sleeper     atomic.Pointer[park.Parker] // see Sleep
	extra       atomic.Pointer[extra]
}

// A Body is what differs between futures, group members and other kinds of task.
type Body interface {
	// Run calls the user's function.
	Run(ctx context.Context) error
	// Ended is called once, whether or not Run was.
	Ended(t *Task, o Outcome, err error)
}

// extra holds what most tasks never need. It is made on first use.
type extra struct {
	mu        sync.Mutex
	done      chan struct{} // guarded by mu
	callbacks []func()      // guarded by mu
	real      realContext   // guarded by mu until the state says isReal

	ticket    atomic.Pointer[Ticket] // only on a root
	expires   atomic.Bool            // see OnExpiry
	borrowers atomic.Pointer[gate.Line[*Task]]
	tree      atomic.Pointer[tree] // only on a root
}

// A state is, from low bits to high: flags, an Outcome, the number of loans of the
// task's seat, and the number of unfinished subtasks. Zero is a queued task.
type state uint64

const (
	isClaimed state = 1 << iota
	isEnded
	isCounted // its outcome is in an Account, or it needs none
	isReady
	isInterrupted
	isReal // extra.real is set

	oneOutcome state = 1 << 8
	oneLoan    state = 1 << 12
	oneSubtask state = 1 << 32
)

func (s state) outcome() Outcome  { return Outcome(s % oneLoan / oneOutcome) }
func (s state) loans() uint32     { return uint32(s % oneSubtask / oneLoan) }
func (s state) claimed() bool     { return s&isClaimed != 0 }
func (s state) hasSubtasks() bool { return s >= oneSubtask }
func (s state) finished() bool    { return s&isEnded != 0 && !s.hasSubtasks() }

// An Outcome says how a task ended.
type Outcome uint8

const (
	Succeeded Outcome = iota
	Failed
	Panicked
	Exited    // by runtime.Goexit
	Canceled  // skipped because its context had ended
	Evicted   // skipped to make room
	Shed      // skipped because of its Ticket
	Discarded // skipped because of Abort
	outcomes
)

// Init prepares a zero Task. Bind comes next, or Refuse.
func (t *Task) Init(h *Host, b Body) { t.host, t.work = h, b }

func (t *Task) Host() *Host       { return t.host }
func (t *Task) Parent() *Task     { return t.parent }
func (t *Task) Account() *Account { return t.account }
func (t *Task) Claimed() bool     { return t.is(isClaimed) }
func (t *Task) HasSubtasks() bool { return t.load().hasSubtasks() }
func (t *Task) Ready() bool       { return t.is(isReady) }

// Result returns the error of a task that is ready.
func (t *Task) Result() error {
	err, _ := t.work.(error)
	return err
}

// Claim reports whether the caller won the right, and the duty, to start or skip
// t. The account counts that t has left its queue.
func (t *Task) Claim(a *Account) bool {
	won := t.claim()
	if won {
		a.claimed.Add(1)
	}
	return won
}

func (t *Task) claim() bool { return t.addUnless(state.claimed, isClaimed) }

// Adopt counts one more subtask, unless t has finished.
func (t *Task) Adopt() bool { return t.addUnless(state.finished, oneSubtask) }

func (t *Task) load() state       { return state(t.state.Load()) }
func (t *Task) add(s state) state { return state(t.state.Add(uint64(s))) }
func (t *Task) sub(s state) state { return t.add(-s) }
func (t *Task) is(s state) bool   { return t.load()&s != 0 }

// addUnless adds delta to the state unless stop is true of it.
func (t *Task) addUnless(stop func(state) bool, delta state) bool {
	for {
		s := t.load()
		if stop(s) {
			return false
		}
		if t.state.CompareAndSwap(uint64(s), uint64(s+delta)) {
			return true
		}
	}
}

// ensure returns what p points to, which it first makes if p is nil.
func ensure[T any](p *atomic.Pointer[T]) *T {
	if p.Load() == nil {
		p.CompareAndSwap(nil, new(T))
	}
	return p.Load()
}
