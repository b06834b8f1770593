// Package group waits for a set of tasks, and lets the first failure stop the rest.
// Loops and recursion are built on it.
//
// A group's members are the subtasks of a scope: a task without a function,
// which finishes when they have. That gives them a context to be interrupted
// through, and gives Wait one task to help with. A group that falls idle gets a
// new scope with its next member, so it never keeps its maker from finishing.
package group

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/magpie/magpie/internal/admit"
	"github.com/magpie/magpie/internal/call"
	"github.com/magpie/magpie/internal/errs"
	"github.com/magpie/magpie/internal/inline"
	"github.com/magpie/magpie/internal/task"
	"github.com/magpie/magpie/internal/wait"
)

// A Scheduler is what groups, loops, streams and recursion see of a pool.
type Scheduler interface {
	inline.Pool
	wait.Pool
	// Parallelism returns how many tasks the pool may come to execute at once.
	Parallelism() int
	// Submit binds a task to ctx and admits it, as magpie.Submit does.
	Submit(ctx context.Context, t *task.Task, b task.Body) error
	// Refuse counts a refusal, unless err is nil, and returns it.
	Refuse(err error) error

	// FreeSeat returns the account of the seat that Sit is likely to take.
	FreeSeat() *task.Account
	// Idle reports that nothing is queued, except perhaps in stages.
	Idle() bool
	// Offer queues a member for a caller, which is nil outside, without blocking.
	// After ErrQueueFull, call Overflow.
	Offer(t, caller *task.Task) error
	// Overflow applies the pool's policy. If that does not accept t, it returns
	// what refuse makes of the reason.
	Overflow(ctx context.Context, t *task.Task, refuse func(error) error) error
	// Accept counts an inside member that is held, and Release later queues it.
	Accept(a *task.Account) error
	Release(t *task.Task, a *task.Account)
}

// A Group implements magpie.Group, whose documentation says what it promises.
type Group struct {
	ctx       context.Context
	scheduler Scheduler
	limit     int
	keepGoing bool
	links     uint32 // of ctx

	mu    sync.Mutex
	site  task.Site             // of ctx
	round atomic.Pointer[round] // nil after Wait; see current
	first round                 // saves most groups an allocation
}

// A round is a group's state from one Wait to the next. It is written under the
// group's lock.
type round struct {
	group  *Group
	slots  *slots                       // nil without a limit
	scope  atomic.Pointer[task.Task]    // the latest; nil before the first member
	ticket atomic.Pointer[admit.Ticket] // if it has a deadline, and its first member had to queue
	queued memberList                   // members that may not have started, so that nobody need search for them

	errs     []error
	refusal  error
	stopped  atomic.Bool // by errs[0]: members are interrupted, and new ones refused
	staged   atomic.Bool // a member may be in a stage, and so not in queued
	canceled bool        // errs includes the end of the group's context
}

// Init prepares a zero Group. A limit of zero is none.
func (g *Group) Init(ctx context.Context, s Scheduler, limit int, keepGoing bool) {
	if task.IsDetached(ctx) { // it adds nothing, and would keep a task alive
		ctx = context.Background()
	}
	g.ctx, g.scheduler, g.limit, g.keepGoing, g.site = ctx, s, limit, keepGoing, s.Host().Locate(ctx)
	g.links = g.site.Links()
	g.begin(&g.first)
}

// current returns the round that is under way.
func (g *Group) current() *round {
	if r := g.round.Load(); r != nil {
		return r
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.round.Load() == nil {
		g.begin(new(round))
	}
	return g.round.Load()
}

func (g *Group) begin(r *round) {
	if r.group = g; g.limit > 0 {
		r.slots = &slots{limit: int64(g.limit)}
	}
	g.round.Store(r)
}

// Refuse counts a refusal, keeps it for Wait, and returns it.
func (g *Group) Refuse(err error) error { return g.current().refuse(err) }

func (r *round) refuse(err error) error {
	invalid := errs.Is(err, errs.ErrInvalid)
	r.group.mu.Lock()
	defer r.group.mu.Unlock()
	if r.stopped.Load() && !invalid {
		err = r.errs[0]
	}
	r.refusal = cmp.Or(r.refusal, err)
	return r.group.scheduler.Refuse(err)
}

// Wait returns when every member has finished.
func (g *Group) Wait(ctx context.Context) error {
	r, caller := g.current(), g.scheduler.Host().Locate(ctx).Caller
	for {
		scope := r.scope.Load()
		if scope != nil && !scope.Ready() {
			if kin := task.LineageOf(scope); caller != nil && kin.Includes(caller) {
				return errs.ErrDeadlock
			}
			r.await(ctx, wait.Wait{Task: scope, Caller: caller, Members: r})
		}
		if g.mu.Lock(); r.scope.Load() == scope {
			break
		}
		g.mu.Unlock()
	}
	defer g.mu.Unlock()
	if ticket := r.ticket.Load(); g.round.CompareAndSwap(r, nil) && ticket != nil {
		ticket.Close()
	}
	r.queued.clear()
	switch len(r.errs) {
	case 0:
		return r.refusal
	case 1:
		return r.errs[0]
	}
	return errors.Join(r.errs...)
}

// await returns when the scope is ready. If that takes more than waiting, because
// ctx has ended or a member has exited this goroutine, it stops the round.
func (r *round) await(ctx context.Context, w wait.Wait) {
	err := errs.ErrGoexit
	defer func() {
		if err != nil {
			defer w.Join()
			r.fail(err, true)
		}
	}()
	if !endTogether(ctx, r.group.ctx) && ctx.Err() == nil { // the waiter may be busy with a member by then
		defer context.AfterFunc(ctx, func() { r.fail(errs.FromContext(ctx), true) })()
	}
	if w.Caller == nil && inline.Members(ctx, r.group.scheduler, w.Task) {
		w.Spin()
	}
	err = w.Until(ctx)
}

// endTogether reports whether the end of a is sure to be the end of b.
func endTogether(a, b context.Context) bool {
	if t := task.Of(a); t != nil && t == task.Of(b) {
		return true // without making channels
	}
	done := a.Done()
	return done == nil || done == b.Done()
}

// Fail stops a group that has not been waited for yet, and returns its first failure.
func (g *Group) Fail(err error) error {
	g.first.fail(err, true)
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.first.errs[0]
}

// fail records err, and then stops the round if stop is set.
func (r *round) fail(err error, stop bool) {
	g := r.group
	cancellation := errs.Is(err, context.Canceled) || errs.Is(err, context.DeadlineExceeded) || errs.Is(err, errs.ErrInterrupted)
	echo := cancellation && g.ctx.Err() != nil // of the end of the group's context

	g.mu.Lock()
	wasStopped, repeated := r.stopped.Load(), echo && r.canceled
	if !wasStopped && !repeated || g.keepGoing && !cancellation {
		r.errs = append(r.errs, err)
		r.canceled = r.canceled || echo
	}
	r.stopped.Store(wasStopped || stop)
	scope := r.scope.Load()
	g.mu.Unlock()

	if stop && !wasStopped {
		scope.Interrupt()
		defer wait.Interrupt(scope) // for what the members have submitted
		r.CancelQueued()
	}
}

func (r *round) unstage() {
	if r.staged.Load() {
		r.group.scheduler.Queue().Flush()
	}
}

// RunQueued runs the members that have not started, on top of the
// member that calls it. Like Fail, it is for a group that is waited for only once.
func (g *Group) RunQueued(caller *task.Task) {
	for t := g.first.ClaimQueued(caller.Account()); t != nil; t = g.first.ClaimQueued(caller.Account()) {
		caller.Share().Run(t)
	}
}

// ClaimQueued claims a member, wherever it is queued.
func (r *round) ClaimQueued(a *task.Account) *task.Task {
	r.unstage()
	r.group.mu.Lock()
	m := r.queued.pop()
	for m != nil && !m.task.Claim(a) {
		m = r.queued.pop()
	}
	if m == nil {
		r.group.mu.Unlock()
		return nil
	}
	unblock := m.unblock
	if r.group.mu.Unlock(); unblock != nil {
		unblock()
	}
	return &m.task
}

// CancelQueued skips the members that have not started, so that Wait is not held
// up by the unrelated work ahead of them. The submitters of those that are still
// waiting for room will withdraw them.
func (r *round) CancelQueued() {
	r.unstage()
	var queued []*member
	if r.slots != nil {
		queued = r.slots.line.Clear(errs.ErrRetry)
	}
	r.group.mu.Lock()
	for m := r.queued.pop(); m != nil; m = r.queued.pop() {
		if m.unblock == nil {
			queued = append(queued, m)
		}
	}
	r.group.mu.Unlock()
	call.Each(queued, func(m *member) { m.task.Cancel() })
}
