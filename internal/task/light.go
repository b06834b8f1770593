package task

// Most tasks that outlive their caller never use their context for more than its
// values. So a worker runs one with a light context, a third the size of a Task,
// and puts a Task behind that only if it asks for more or fails.

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/magpie/magpie/internal/racy"
)

// lightsAtOnce is how many light contexts a busy worker allocates together. One
// that is kept keeps its neighbours' values alive too, so the number is small.
const lightsAtOnce = 8

// Lights are a worker's supply of light contexts. The zero value is empty.
type Lights struct {
	unused []light
	batch  int // how many were allocated last
}

type light struct {
	values  context.Context
	account *Account
	ticket  uint64               // account.lightsDone when the function started
	task    atomic.Pointer[Task] // written under the account's lock
}

// An account's lightsDone counts the light contexts that finished without a Task.
// So one compare-and-swap counts a success, ends its context and releases its
// hold. Giving the running one a Task sets this bit, which makes that swap fail.
const hasTask = 1 << 63

// Run runs a root that came from a ring. The caller must be the worker in a's seat.
func (ls *Lights) Run(ctx context.Context, fn Func, a *Account) {
	if a.host.Aborted() {
		a.host.NewOutliving(ctx, fn).Start(a)
		return
	}
	if len(ls.unused) == 0 {
		ls.batch = min(2*ls.batch+1, lightsAtOnce)
		ls.unused = make([]light, ls.batch)
	}
	l := &ls.unused[0]
	ls.unused = ls.unused[1:]
	l.values, l.account, l.ticket = valuesOf(ctx), a, a.lightsDone.Load()
	returned, err := call(a.host.mark, fn, l)
	if returned && (err != nil || !a.lightsDone.CompareAndSwap(l.ticket, l.ticket+1)) {
		l.handOver().end(outcomeOf(err), err)
	}
}

// handOver returns the Task that is to end in l's stead, and frees the account.
func (l *light) handOver() *Task {
	t := l.needTask()
	l.account.lightsDone.Store(l.ticket)
	return t
}

func (l *light) needTask() *Task {
	if t := l.task.Load(); t != nil {
		return t
	}
	a := l.account
	t := a.host.NewOutliving(l.values, nil) // it has started, so it needs no function
	t.account = a
	t.state.Store(uint64(isClaimed))
	a.mu.Lock()
	defer a.mu.Unlock()
	if l.task.Load() == nil {
		if !a.lightsDone.CompareAndSwap(l.ticket, l.ticket|hasTask) {
			t.add(isEnded)
		}
		racy.Point()
		l.task.Store(t)
	}
	return l.task.Load()
}

func (l *light) Deadline() (time.Time, bool) { return time.Time{}, false }
func (l *light) Done() <-chan struct{}       { return l.needTask().Done() }
func (l *light) String() string              { return "magpie.task" }

func (l *light) Err() error {
	// The ticket is read first: handOver restores it, but only after task is set.
	if l.account.lightsDone.Load() == l.ticket && l.task.Load() == nil && !l.account.host.Aborted() {
		return nil
	}
	return l.needTask().Err()
}

func (l *light) Value(key any) any {
	if _, ok := key.(callerKey); ok || isCancelKey(key) {
		return l.needTask().Value(key)
	}
	return l.values.Value(key)
}

// Of returns the task that ctx itself is, or nil.
func Of(ctx context.Context) *Task {
	switch ctx := ctx.(type) {
	case *Task:
		return ctx
	case *light:
		return ctx.needTask()
	}
	return nil
}
