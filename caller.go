package magpie

import (
	"context"

	"github.com/magpie/magpie/internal/task"
	"github.com/magpie/magpie/internal/wait"
)

// This file is the ways in which a caller, rather than a worker, runs a task.

// waitFor returns the wait of ctx's goroutine for t.
func waitFor(ctx context.Context, t *task.Task) wait.Wait {
	deques, _ := t.Host().Owner.(*scheduler) // nil for a task of no pool, which has no subtasks
	return wait.Wait{Task: t, Caller: t.Host().Locate(ctx).Caller, Deques: deques}
}

// run is Run. Unless it returns an error, t is ready.
func (p *Pool) run(ctx context.Context, t *task.Task, nilFunc bool, opts []Option) (err error) {
	returned := false
	defer func() {
		if !returned && t.Claimed() { // t or a subtask exited the goroutine
			defer waitFor(ctx, t).Join()
			t.Interrupt()
		}
	}()
	if err = p.submit(ctx, t, nilFunc, opts, onCaller); err == nil && !t.Ready() {
		w := waitFor(ctx, t)
		if w.Until(ctx) == ErrTooDeep {
			err = ErrTooDeep
			t.Interrupt()
		}
		if t.Expired() != nil {
			t.Cancel()
		}
		w.Join()
	}
	returned = true
	return err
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
	if p.queue.Flush(); p.hasWork() {
		return false, nil
	}
	l := p.takeSeat()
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
	for ; ctx.Err() == nil && !p.seats.Shrinking(); ran = true {
		t := stage.TakeStaged(scope, &l.account)
		if t == nil && !p.canSteal() {
			t = p.queue.TakeMember(scope, &l.account)
		}
		if t == nil {
			break
		}
		t.Start(&l.account)
	}
	return ran
}

// runPending is RunPending. An outside caller is a volunteer, and needs no seat.
func (p *Pool) runPending(ctx context.Context) bool {
	loan, ok := task.Loan{}, true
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
