// Package inline runs a call's own work on the calling goroutine: in a free seat if
// the caller is outside, and in its task's seat if it is inside.
package inline

import (
	"context"

	"github.com/magpie/magpie/internal/admit"
	"github.com/magpie/magpie/internal/errs"
	"github.com/magpie/magpie/internal/task"
	"github.com/magpie/magpie/internal/wait"
)

// A Pool is what a caller needs of the scheduler.
type Pool interface {
	Host() *task.Host
	Queue() *admit.Queue
	// Sit takes a free seat, or returns nil. With ifIdle, it does so only if nothing is queued.
	Sit(ifIdle bool) *task.Account
	Leave(*task.Account)
	// Shrinking reports whether seats are to be left, so that they can be retired.
	Shrinking() bool
	// HasInsideWork reports whether a worker in a's seat would find a task in some deque.
	HasInsideWork(a *task.Account) bool
	// StageOf returns the stage beside a seat.
	StageOf(*task.Account) *admit.Stage
}

// Light is magpie.Run for the usual outside call on a pool with a free seat, which
// needs no Task. It reports whether it ran fn.
func Light(ctx context.Context, p Pool, fn task.Func) (ran bool, err error) {
	if h := p.Host(); h.Timed() || !h.Locate(ctx).Plain() || ctx.Err() != nil {
		return false, nil
	}
	a := p.Sit(true)
	if a == nil {
		return false, nil
	}
	light := task.NewLight(ctx, a)
	if light == nil {
		p.Leave(a)
		return false, nil
	}
	exited, done := true, false
	defer func() {
		if p.Leave(a); !done {
			t := task.Of(light)
			join(ctx, t, exited)
			err = t.Result()
		}
	}()
	done, exited = light.Run(fn), false
	return true, nil
}

// Run is magpie.Run for any other call, which submit admits. Unless it returns an
// error, t is ready.
func Run(ctx context.Context, t *task.Task, submit func() error) error {
	exited := true
	defer func() {
		if exited && t.Claimed() {
			join(ctx, t, true)
		}
	}()
	err := submit()
	if err == nil && !t.Ready() {
		if wait.Task(ctx, t) == errs.ErrTooDeep {
			err = errs.ErrTooDeep
		}
		join(ctx, t, err != nil)
	}
	exited = false
	return err
}

// join returns once t is ready. With stop, as when t or a subtask has exited the
// goroutine, it interrupts what is left.
func join(ctx context.Context, t *task.Task, stop bool) {
	defer wait.For(ctx, t).Join()
	if stop {
		wait.Interrupt(t)
	}
}

// Task accepts and runs a bound task, if the caller can have a seat for it without
// going ahead of anyone. It reports whether it tried, and if so any refusal.
func Task(p Pool, t, caller *task.Task) (tried bool, err error) {
	if caller != nil {
		loan, ok := caller.Borrow()
		if !ok {
			return false, nil
		}
		if tried = !loan.TooHigh() && !p.Host().Aborted(); tried {
			err = t.Attach(caller, loan.Account())
		}
		if tried && err == nil && t.ClaimUnqueued(loan.Account()) {
			loan.Run(t)
		} else {
			loan.Return()
		}
		return tried, err
	}
	a := p.Sit(true)
	if a == nil {
		return false, nil
	}
	defer p.Leave(a)
	if err = t.Attach(nil, a); err == nil && t.ClaimUnqueued(a) {
		t.Start(a)
	}
	return true, err
}

// Members runs a scope's members on an outside caller, for as long as it has a seat
// and they are next in the queue. It reports whether it ran any.
func Members(ctx context.Context, p Pool, scope *task.Task) (ran bool) {
	a := p.Sit(false)
	if a == nil {
		return false
	}
	defer p.Leave(a)
	var lights task.Lights
	for stage := p.StageOf(scope.Account()); !scope.Ready() && ctx.Err() == nil && !p.Shrinking(); ran = true {
		if m, n := stage.Take(scope); n > 0 {
			lights.RunMember(m.Ctx, m.Fn, scope, a, n)
		} else if p.HasInsideWork(a) {
			break
		} else if t := p.Queue().TakeMember(scope, a); t != nil {
			t.Start(a)
		} else {
			break
		}
	}
	return ran
}

// Pending runs one task that find claims, as magpie.RunPending does. An outside
// caller is a volunteer, and needs no seat.
func Pending(ctx context.Context, h *task.Host, find func(*task.Account) admit.Entry) bool {
	var loan task.Loan
	var ok bool
	if caller := h.Locate(ctx).Caller; caller == nil {
		loan = h.Anonymous().Share()
	} else if loan, ok = caller.Borrow(); !ok {
		return false
	}
	if !loan.TooHigh() {
		if e := find(loan.Account()); !e.None() {
			loan.Run(e.NeedTask(h))
			return true
		}
	}
	loan.Return()
	return false
}
