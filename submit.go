package magpie

import (
	"cmp"
	"context"

	"github.com/magpie/magpie/internal/admit"
	"github.com/magpie/magpie/internal/errs"
	"github.com/magpie/magpie/internal/task"
)

// This file is the path by which a task is admitted: to the deque of the caller's
// seat if the call is inside, and to the shared queue if it is not.

// A mode is how a call wants its task admitted.
type mode int

const (
	queued     mode = iota // with Config.WhenFull if there is no room
	onlyIfRoom             // or else refused
	onCaller               // if it can have a seat at once, and otherwise queued
)

// checkSubmission checks the arguments, and returns the priority.
func (p *Pool) checkSubmission(ctx context.Context, nilFunc bool, opts []Option) (Priority, error) {
	if !p.valid() || ctx == nil || nilFunc {
		return 0, cmp.Or(p.check(ctx), errNilFunc)
	}
	return priorityOf(opts)
}

// spawn is Go and TryGo.
func (p *Pool) spawn(ctx context.Context, fn task.Func, opts []Option, m mode) error {
	priority, err := p.checkSubmission(ctx, fn == nil, opts)
	for retry := err == nil; retry; retry = err == errs.ErrRetry {
		e, caller := admit.Entry{Ctx: ctx, Fn: fn}, p.host.Locate(ctx).Caller
		if caller != nil || p.host.Timed() {
			e = admit.Entry{Task: p.host.NewOutliving(ctx, fn)}
			e.Task.StartClock()
		}
		err = p.admit(ctx, e, caller, priority, m)
	}
	return p.refuse(err)
}

// submit is Submit and TrySubmit, and the first half of Run.
func (p *Pool) submit(ctx context.Context, t *task.Task, nilFunc bool, opts []Option, m mode) error {
	priority, err := p.checkSubmission(ctx, nilFunc, opts)
	t.StartClock()
	for retry := err == nil; retry; retry = err == errs.ErrRetry {
		at := p.host.Locate(ctx)
		if ctx.Err() != nil {
			return p.refuse(errs.FromContext(ctx))
		}
		t.Bind(at)
		err = p.admit(ctx, admit.Entry{Task: t}, at.Caller, priority, m)
	}
	return p.refuse(err)
}

// admit accepts or refuses a bound task. The caller is nil outside.
func (p *Pool) admit(ctx context.Context, e admit.Entry, caller *task.Task, priority Priority, m mode) error {
	if m == onCaller {
		if tried, err := p.runOnCaller(e.Task, caller); tried {
			return err
		}
	}
	if caller != nil {
		err := e.Task.Attach(caller, caller.Account())
		if err == nil {
			if err = p.offer(e, caller, priority); err != nil {
				e.Task.Withdraw(func() {})
			}
		}
		return err
	}
	if err := p.offer(e, nil, priority); err != ErrQueueFull {
		return err
	}
	policy := p.config.WhenFull
	if m == onlyIfRoom {
		policy = Reject
	}
	return p.overflow(ctx, p.lane(priority), e, policy, func(err error) error { return err })
}

// offer is the step of admit that queues a task, if there is room.
func (p *Pool) offer(e admit.Entry, caller *task.Task, priority Priority) error {
	if caller != nil {
		return localOf(caller.Account()).home.accept(e.Task)
	}
	return p.lane(priority).Push(e)
}

func (p *Pool) lane(priority Priority) *admit.Lane { return p.queue.Lane(admit.Normal - int(priority)) }

// refuse counts err, unless it is nil, and returns it.
func (p *Pool) refuse(err error) error {
	if err != nil && p.valid() {
		p.rejected.Add(1)
	}
	return err
}
