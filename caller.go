package magpie

import (
	"context"

	"github.com/magpie/magpie/internal/task"
	"github.com/magpie/magpie/internal/wait"
)

// This file is the ways in which a caller, rather than a worker, runs a task.

// runLight is Run for the usual outside call on a pool with a free seat, which
// needs no Task. It reports whether it ran fn.
func (p *Pool) runLight(ctx context.Context, fn task.Func) (ran bool, err error) {
	if p.host.Timed() || !p.host.Locate(ctx).Plain() || ctx.Err() != nil {
		return false, nil
	}
	l := p.seatForCaller()
	if l == nil {
		return false, nil
	}
	light := task.NewLight(ctx, &l.account)
	if light == nil {
		p.leave(l)
		return false, nil
	}
	exited, done := true, false
	defer func() {
		if p.leave(l); !done {
			t := task.Of(light)
			finishRun(ctx, t, exited)
			err = t.Result()
		}
	}()
	done, exited = light.Run(fn), false
	return true, nil
}

// finishRun returns once the task of a call of Run is ready. With stop, as when the
// task or a subtask has exited the goroutine, it interrupts what is left.
func finishRun(ctx context.Context, t *task.Task, stop bool) {
	defer wait.For(ctx, t).Join()
	if stop {
		wait.Interrupt(t)
	}
}

// run is Run. Unless it returns an error, t is ready.
func (p *Pool) run(ctx context.Context, t *task.Task, nilFunc bool, opts []Option) error {
	exited := true
	defer func() {
		if exited && t.Claimed() {
			finishRun(ctx, t, true)
		}
	}()
	err := p.submit(ctx, t, nilFunc, opts, onCaller)
	if err == nil && !t.Ready() {
		if wait.Task(ctx, t) == ErrTooDeep {
			err = ErrTooDeep
		}
		finishRun(ctx, t, err != nil)
	}
	exited = false
	return err
}

// seatForCaller takes a seat, if one is free and nothing is queued.
func (p *Pool) seatForCaller() *local {
	if p.queue.Flush(); p.hasWork() {
		return nil
	}
	return p.takeSeat()
}

// runOnCaller accepts and runs t, if the caller can have a seat for it without going
// ahead of anyone. It reports whether it tried, and if so any refusal.
func (p *Pool) runOnCaller(t, caller *task.Task) (tried bool, err error) {
	if caller != nil {
		loan, ok := caller.Borrow()
		if !ok {
			return false, nil
		}
		if tried = !loan.TooHigh() && !p.host.Aborted(); tried {
			err = t.Attach(caller, loan.Account())
		}
		if tried && err == nil && t.ClaimUnqueued(loan.Account()) {
			loan.Run(t)
		} else {
			loan.Return()
		}
		return tried, err
	}
	l := p.seatForCaller()
	if l == nil {
		return false, nil
	}
	defer p.leave(l)
	if err = t.Attach(nil, &l.account); err == nil && t.ClaimUnqueued(&l.account) {
		t.Start(&l.account)
	}
	return true, err
}

// RunMembers implements group.Scheduler.
func (s *scheduler) RunMembers(ctx context.Context, scope *task.Task) (ran bool) {
	p, stage := s.pool(), &localOf(scope.Account()).stage
	l := p.takeSeat()
	if l == nil {
		return false
	}
	defer p.leave(l)
	var lights task.Lights
	for a := &l.account; !scope.Ready() && ctx.Err() == nil && !p.seats.Shrinking(); ran = true {
		if m, n := stage.Take(scope); n > 0 {
			lights.RunMember(m.Ctx, m.Fn, scope, a, n)
		} else if p.hasInsideWork(l) {
			break
		} else if t := p.queue.TakeMember(scope, a); t != nil {
			t.Start(a)
		} else {
			break
		}
	}
	return ran
}

// runPending is RunPending. An outside caller is a volunteer, and needs no seat.
func (p *Pool) runPending(ctx context.Context) bool {
	var loan task.Loan
	var ok bool
	if caller := p.host.Locate(ctx).Caller; caller == nil {
		loan = p.host.Anonymous().Share()
	} else if loan, ok = caller.Borrow(); !ok {
		return false
	}
	if l := localOf(loan.Account()); !loan.TooHigh() {
		if e := l.find(l.turns.Load(), true); !e.None() {
			l.turns.Add(1)
			loan.Run(e.NeedTask(&p.host))
			return true
		}
	}
	loan.Return()
	return false
}
