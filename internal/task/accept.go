package task

// This file is a task's way into its pool, and out again if it is refused.

import (
	"context"

	"github.com/magpie/magpie/internal/errs"
	"github.com/magpie/magpie/internal/racy"
)

// Attach makes a bound task's parent wait for it or, if it is a root, makes it
// hold the pool open. The caller is the unfinished task that submits it, or nil.
// If Attach returns an error it has done nothing.
func (t *Task) Attach(caller *Task, a *Account) error {
	racy.Point()
	if t.parent != nil {
		if t.TooDeep(MaxDepth) {
			return errs.ErrTooDeep
		}
		if !t.parent.Adopt() {
			return errs.ErrRetry
		}
		return nil
	}
	return t.host.hold(caller, a)
}

func (h *Host) hold(caller *Task, a *Account) error {
	a.held.Add(1)
	racy.Point()
	err := errs.ErrShutdown
	if caller != nil {
		if err = errs.ErrRetry; !caller.load().finished() {
			return nil
		}
	} else if !h.Closed() {
		return nil
	}
	h.release(a)
	return err
}

// Withdraw undoes Attach for a task that no queue has taken, having first called
// onWithdrawn. It is too late for both if somebody has claimed the task behind the
// submitter's back. The task then counts as accepted.
func (t *Task) Withdraw(onWithdrawn func()) {
	a := t.host.Common()
	if !t.claim() {
		t.ClaimUnqueued(a)
		return
	}
	t.work = nil
	onWithdrawn()
	t.unattach(a).finish(a)
}

// Moot reports whether a task that is waiting for room no longer needs any,
// because it has been claimed or its scope has been interrupted.
func (t *Task) Moot() bool { return t.Claimed() || t.parent != nil && t.parent.is(isInterrupted) }

// ClaimUnqueued accepts and claims an attached task that will enter no queue.
func (t *Task) ClaimUnqueued(a *Account) bool {
	a.unqueued.Add(1)
	return t.claimUncounted(a)
}

// ClaimPopped claims a task that was just popped from a ring.
func (t *Task) ClaimPopped(a *Account) bool {
	won := t.claimUncounted(a)
	if t.parent != nil {
		t.host.release(a) // the ring's hold, which only a root keeps
	}
	return won
}

// claimUncounted claims a task that no longer counts as queued. If somebody else
// was first, it takes back what their Claim counted.
func (t *Task) claimUncounted(a *Account) bool {
	won := t.claim()
	if !won {
		a.claimed.Add(-1)
	}
	return won
}

// Refuse makes a task that nobody else has seen ready with err.
func (t *Task) Refuse(ctx context.Context, err error) {
	t.bindValues(ctx, Site{})
	t.work = err
	t.state.Store(uint64(isClaimed | isEnded | isReady))
}

// OpenScope makes t, fresh from Init, a scope with one subtask, and attaches it.
// Its Body is not its own, but that of members which start with a light context.
func (t *Task) OpenScope(ctx context.Context, at Site, caller *Task, a *Account) error {
	t.account = a
	t.state.Store(uint64(isClaimed | isEnded | isCounted | oneSubtask))
	t.bind(ctx, at, generation/2)
	return t.Attach(caller, a)
}
