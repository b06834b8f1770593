package magpie

// A task's life is four steps, each of them one change to its state word:
//
//	claim    one goroutine wins the right to run the task, or to pass it over
//	end      its function has returned, or will never be called
//	finish   it has ended and so have all its subtasks
//	publish  it has been counted, and its future is ready
//
// Queues only suggest tasks; the claim decides. So a waiter or an interrupter
// takes a task without finding it in its queue, and whoever later meets the
// stale entry throws it away.
//
// The same word counts unfinished subtasks. Exactly one change makes it read
// "ended, and no subtasks", no subtask is adopted after that, and the goroutine
// that made the change finishes the task.

import (
	"context"
	"sync"
	"sync/atomic"
)

// A task is the record of one function call, and also that call's context.
type task struct {
	state atomic.Uint64

	// Fixed before the task is queued.
	pool   *Pool
	parent *task           // nil unless this is a subtask
	top    *task           // the eldest ancestor, or the task itself
	ctx    context.Context // the source of values
	origin *task           // the task whose ctx is the source of cancellation; may be nil
	depth  uint32          // see generation

	quiet atomic.Uint32 // see task.alertHelpers
	extra atomic.Pointer[extra]

	// Owned by whoever claims the task.
	body   body    // nil for a scope, and once the task has finished
	worker *worker // the worker that it runs for
	err    error
}

// A body is what differs between futures, group members and the tasks of Go.
type body interface {
	// run calls the user's function.
	run(ctx context.Context) error
	// ended is called once, whether or not run was.
	ended(t *task, o outcome)
}

// extra holds what most tasks never need. It is made on first use.
type extra struct {
	mu        sync.Mutex
	done      chan struct{} // guarded by mu
	callbacks []func()      // guarded by mu
	real      realContext   // guarded by mu until the state says isReal

	tree atomic.Pointer[tree] // only on a top task
}

// A state is flags in the low byte, an outcome in the next, and above them the
// number of unfinished subtasks. The zero state is a queued task.
type state uint64

const (
	isClaimed state = 1 << iota
	isEnded
	isReady
	isInterrupted
	isReal // extra.real is set

	outcomeShift       = 8
	oneSubtask   state = 1 << 16
)

func (s state) outcome() outcome  { return outcome(s >> outcomeShift) }
func (s state) hasSubtasks() bool { return s >= oneSubtask }
func (s state) finished() bool    { return s&isEnded != 0 && !s.hasSubtasks() }

// An outcome says how a task ended.
type outcome uint8

const (
	succeeded outcome = iota
	failed
	panicked
	exited    // by runtime.Goexit
	canceled  // passed over because its context had ended
	evicted   // by DropOldest
	discarded // by ShutdownNow
	noOutcome // a scope, which is not counted
)

// generation is the difference in depth between a task and its subtask. It
// leaves room for the scope between a task and the members of its group.
const generation = 2

// tooDeep reports whether t has more than maxDepth generations above it.
func (t *task) tooDeep() bool { return t.depth > (maxDepth+1)*generation }

func (t *task) load() state       { return state(t.state.Load()) }
func (t *task) add(s state) state { return state(t.state.Add(uint64(s))) }
func (t *task) is(s state) bool   { return t.load()&s != 0 }

// addUnless adds delta to the state unless stop is true of it.
func (t *task) addUnless(stop func(state) bool, delta state) bool {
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

// claim reports whether the caller won the right, and the duty, to end t.
func (t *task) claim() bool {
	return t.addUnless(func(s state) bool { return s&isClaimed != 0 }, isClaimed)
}

// adopt counts one more subtask, unless t has finished.
func (t *task) adopt() bool {
	return t.addUnless(state.finished, oneSubtask)
}

// release counts one subtask less. It returns t if that was the last thing t
// waited for, and the caller must then finish it. The receiver may be nil.
func (t *task) release() *task {
	if t != nil && t.add(^(oneSubtask - 1)).finished() {
		return t
	}
	return nil
}

func (t *task) needExtra() *extra { return ensure(&t.extra) }

// ensure returns what p points to, which it first makes if p is nil.
func ensure[T any](p *atomic.Pointer[T]) *T {
	if p.Load() == nil {
		p.CompareAndSwap(nil, new(T))
	}
	return p.Load()
}
