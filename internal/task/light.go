package task

// Most functions never use their context for more than its values and Err. So one
// that starts straight from its arguments, with no Task to be waited for, gets a
// light context, a third the size. A Task is put behind that only if the function
// asks for more, or fails.

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/magpie/magpie/internal/call"
	"github.com/magpie/magpie/internal/racy"
)

// lightsAtOnce is how many light contexts are allocated together. One that is kept
// keeps its neighbours' values alive too, so the number is small.
const lightsAtOnce = 8

// Lights are one goroutine's supply of light contexts. The zero value is empty.
type Lights struct {
	unused []Light
	batch  int // how many were allocated last
}

// A Light is the context of one call, made by whoever is in a seat.
type Light struct {
	ctx     context.Context
	scope   *Task // for a member; Host.anonymous for a root that ends with ctx; else nil
	account *Account
	ticket  uint64               // account.lightsDone when the function started
	task    atomic.Pointer[Task] // written under the account's lock
}

// An account's lightsDone counts the light contexts that finished without a Task.
// So one compare-and-swap counts a success, ends its context and releases its
// hold. Giving the running one a Task sets this bit, which makes that swap fail.
const hasTask = 1 << 63

// next returns an unused light. If it has to allocate, it allocates up to n.
func (ls *Lights) next(n int) *Light {
	if len(ls.unused) == 0 {
		ls.batch = min(n, lightsAtOnce)
		ls.unused = make([]Light, ls.batch)
	}
	l := &ls.unused[0]
	ls.unused = ls.unused[1:]
	return l
}

// Outliving returns the context for an entry from a ring; see NewOutliving.
func (ls *Lights) Outliving(ctx context.Context, a *Account) *Light {
	l := ls.next(2*ls.batch + 1)
	l.ctx, l.account = ctx, a
	return l
}

// RunMember runs a member that scope has adopted and a stage has accepted. The
// scope's Body is told how it ended, unless it succeeded.
func (ls *Lights) RunMember(ctx context.Context, fn Func, scope *Task, a *Account, n int) {
	l := ls.next(n)
	l.ctx, l.scope, l.account = ctx, scope, a
	if a.lightMembers.Add(1); l.Run(fn) && scope.sub(oneSubtask).finished() {
		scope.finish(a)
	}
}

// NewLight accepts a root that ends with ctx, unless the pool is closed.
func NewLight(ctx context.Context, a *Account) *Light {
	if a.host.hold(nil, a) != nil {
		return nil
	}
	a.unqueued.Add(1)
	return &Light{ctx: ctx, scope: &a.host.anonymous, account: a}
}

// Run calls fn, and reports whether it succeeded without a Task. If not, the
// outcome is that of Of(l), which may have subtasks to wait for.
func (l *Light) Run(fn Func) bool {
	a := l.account
	if l.ticket = a.lightsDone.Load(); !l.undisturbed() {
		if t := l.needTask(); t.Expired() != nil || a.host.Aborted() {
			l.handOver().Skip(a, Canceled, t.Expired())
			return false
		}
	}
	returned, err := call.Func(l, a.host.mark, fn)
	if returned && err == nil && l.undisturbed() && a.lightsDone.CompareAndSwap(l.ticket, l.ticket+1) {
		return true
	}
	if returned {
		l.handOver().end(outcomeOf(err), err)
	}
	return false
}

func (l *Light) isMember() bool { return l.scope != nil && l.scope != &l.account.host.anonymous }

func (l *Light) undisturbed() bool {
	return !l.account.host.aborted.Load() && (l.scope == nil || l.sourceIsLive())
}

func (l *Light) sourceIsLive() bool {
	if l.isMember() {
		return l.scope.Undisturbed()
	}
	return l.ctx.Err() == nil
}

// handOver returns the Task that is to end in l's stead, and frees the account.
func (l *Light) handOver() *Task {
	t := l.needTask()
	if l.account.lightsDone.Store(l.ticket); l.scope != nil {
		t.work = l.scope.work
	}
	if l.isMember() {
		t.host.release(l.account) // lightMembers counted a hold, which a subtask does not keep
	}
	return t
}

func (l *Light) needTask() *Task {
	if t := l.task.Load(); t != nil {
		return t
	}
	a := l.account
	t := a.host.NewOutliving(l.ctx, Site{}, nil) // it has started, so it needs no function
	if l.isMember() {
		t.BindMember(l.ctx, Site{}, l.scope)
	} else if l.scope != nil {
		t.Bind(l.ctx, Site{})
	}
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

func (l *Light) Deadline() (time.Time, bool) {
	switch {
	case l.scope == nil:
		return time.Time{}, false
	case l.isMember():
		return l.scope.Deadline()
	}
	return l.ctx.Deadline()
}

func (l *Light) Done() <-chan struct{} { return l.needTask().Done() }
func (l *Light) String() string        { return "magpie.task" }

func (l *Light) Err() error {
	// The ticket is read first: handOver restores it, but only after task is set.
	if l.account.lightsDone.Load() == l.ticket && l.task.Load() == nil && l.undisturbed() {
		return nil
	}
	return l.needTask().Err()
}

func (l *Light) Value(key any) any {
	if _, ok := key.(callerKey); ok || isCancelKey(key) {
		return l.needTask().Value(key)
	}
	return l.ctx.Value(key)
}

// Of returns the task that ctx itself is, or nil.
func Of(ctx context.Context) *Task {
	switch ctx := ctx.(type) {
	case *Task:
		return ctx
	case *Light:
		return ctx.needTask()
	}
	return nil
}
