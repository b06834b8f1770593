package magpie

import (
	"cmp"
	"context"

	"github.com/magpie/magpie/internal/admit"
	"github.com/magpie/magpie/internal/errs"
	"github.com/magpie/magpie/internal/inline"
	"github.com/magpie/magpie/internal/task"
)

// A mode is how a call wants its task admitted.
type mode int

const (
	queued     mode = iota // with Config.WhenFull if there is no room
	onlyIfRoom             // or else refused
	neverShed              // as queued, for the items of a stream
	onCaller               // if it can have a seat at once, and otherwise queued
)

// isPlain reports whether a submission is valid and has no options, which spares
// the usual kind a call of checkSubmission.
func (p *Pool) isPlain(ctx context.Context, nilFunc bool, opts []Option) bool {
	return p.valid() && ctx != nil && !nilFunc && len(opts) == 0
}

// checkSubmission checks the arguments, and returns the priority.
func (p *Pool) checkSubmission(ctx context.Context, nilFunc bool, opts []Option) (Priority, error) {
	if !p.valid() || ctx == nil || nilFunc {
		return 0, cmp.Or(p.check(ctx), errNilFunc)
	}
	return priorityOf(opts)
}

// spawn is Go and TryGo.
func (p *Pool) spawn(ctx context.Context, fn task.Func, opts []Option, m mode) (err error) {
	priority := Normal
	if !p.isPlain(ctx, fn == nil, opts) {
		if priority, err = p.checkSubmission(ctx, fn == nil, opts); err != nil {
			return p.refuse(err)
		}
	}
	e, at := admit.Entry{Ctx: ctx, Fn: fn}, p.host.Locate(ctx)
	if at.Links() > task.MaxDepth {
		return p.refuse(p.host.RefuseChain(ctx))
	} else if !at.Plain() || p.host.Timed() {
		e.Task = p.host.NewOutliving(ctx, at, fn)
		e.Task.StartClock()
	}
	if err = p.admit(e, at.Caller, priority, m); err != nil && err == errs.ErrRetry { // the test for nil is much the quicker
		err = p.admit(e, nil, priority, m)
	}
	return p.refuse(err)
}

// submit is Submit and TrySubmit, and the first half of Run.
func (p *Pool) submit(ctx context.Context, t *task.Task, nilFunc bool, opts []Option, m mode) (err error) {
	priority := Normal
	if !p.isPlain(ctx, nilFunc, opts) {
		if priority, err = p.checkSubmission(ctx, nilFunc, opts); err != nil {
			return p.refuse(err)
		}
	}
	t.StartClock()
	for at := p.host.Locate(ctx); ; at = at.Outside() {
		if ctx.Err() != nil {
			return p.refuse(errs.FromContext(ctx))
		}
		if at.Links() > task.MaxDepth && at.Parent() == nil { // a subtask has a limit on depth
			return p.refuse(p.host.RefuseChain(ctx))
		}
		t.Bind(ctx, at)
		if err = p.admit(admit.Entry{Ctx: ctx, Task: t}, at.Caller, priority, m); err == nil || err != errs.ErrRetry {
			return p.refuse(err)
		}
	}
}

// admit accepts or refuses an entry. It goes to the deque of the caller's seat or,
// if the caller is nil because the call is outside, to the shared queue.
func (p *Pool) admit(e admit.Entry, caller *task.Task, priority Priority, m mode) error {
	t := e.Task
	if caller != nil {
		t.Inherit(caller)
	} else if t != nil {
		t.SetPriority(int(priority))
	}
	if m == onCaller {
		if tried, err := inline.Task(p.scheduler(), t, caller); tried {
			return err
		}
	}
	if caller != nil {
		return p.admitInside(t, caller)
	}
	lane := p.queue.Lane(int(priority))
	if t != nil && m != neverShed {
		if deadline, ok := t.Deadline(); ok {
			t.SetTicket(lane.NewTicket(deadline, false))
		}
	}
	if err := lane.Push(e); err == nil || err != ErrQueueFull {
		return err
	}
	policy := p.config.WhenFull
	if m == onlyIfRoom {
		policy = Reject
	}
	return p.overflow(lane, e, policy, func(err error) error { return err })
}

// admitInside queues a task in the deque of the caller's seat.
func (p *Pool) admitInside(t, caller *task.Task) error {
	a := caller.Account()
	if t.IsMember() { // which its group has attached
		return dequeOf(a).accept(t)
	}
	err := t.Attach(caller, a)
	if err == nil {
		if err = dequeOf(a).accept(t); err != nil {
			t.Withdraw(func() {})
		}
	}
	return err
}

// refuse counts err, unless it is nil, and returns it.
func (p *Pool) refuse(err error) error {
	if err != nil && p.valid() {
		p.rejected.Add(1)
	}
	return err
}
