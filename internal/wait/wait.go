// Package wait is how a goroutine waits for a task.
//
// An inside waiter runs the awaited task or its descendants, and nothing else.
// The awaited task cannot finish before they do, so whatever the waiter stacks
// on top of itself is something that it had to wait for anyway: helping adds no
// edge to the graph of waits, and so no cycle. And a waiter sleeps only while
// none of those tasks is queued, so no wait depends on a free worker.
package wait

import (
	"context"
	"errors"

	"github.com/magpie/magpie/internal/errs"
	"github.com/magpie/magpie/internal/park"
	"github.com/magpie/magpie/internal/racy"
	"github.com/magpie/magpie/internal/task"
)

// A Pool is what a waiter needs of a task's pool, which is the Owner of its Host.
type Pool interface {
	// Prompt reports whether a tiny task would be finished in a few microseconds.
	Prompt() bool
	// ClaimNewest claims the newest task in the deque of a's seat, if kin includes it.
	ClaimNewest(a *task.Account, kin *task.Lineage) *task.Task
	// Search returns queued tasks that kin includes: all of them, or some if there are any.
	Search(a *task.Account, kin *task.Lineage, all bool) []*task.Task
}

// Members are the subtasks of a scope, which need not be in any deque.
type Members interface {
	ClaimQueued(*task.Account) *task.Task
	CancelQueued()
}

// A Wait is one goroutine's wait for one task.
type Wait struct {
	Task    *task.Task
	Caller  *task.Task // nil outside
	Members Members    // nil unless Task is a scope
}

// For returns the wait for t of a goroutine that has ctx.
func For(ctx context.Context, t *task.Task) Wait {
	return Wait{Task: t, Caller: t.Host().Locate(ctx).Caller}
}

// Task is For and Until in one. The commonest wait of all is a task's for its own
// subtask, which needs no look at the context, since starting the subtask takes one.
func Task(ctx context.Context, t *task.Task) error {
	if t.EndsWith(ctx) && t.RunFor(t.Parent()) || t.Ready() {
		return nil
	}
	return For(ctx, t).Until(ctx)
}

// Until returns nil once the task is ready, or the reason for giving up.
func (w Wait) Until(ctx context.Context) error {
	if w.Caller == nil {
		return w.block(ctx, true)
	}
	if ctx.Err() == nil && w.Task.RunFor(w.Caller) { // most inside waits need no more
		return nil
	}
	return w.help(ctx, true)
}

// Join returns once the task is ready, come what may. It ignores the limit on the
// stack, so it is for tasks that will not start, or that stand for plain calls.
func (w Wait) Join() {
	if w.Caller == nil || w.help(context.Background(), false) != nil {
		_ = w.block(context.Background(), false)
	}
}

// Spin gives a task that is running elsewhere a few microseconds to finish.
// Sleeping would move the waiter to that processor, and leave its own idle.
func (w Wait) Spin() {
	for i := 0; i < 64 && !w.Task.Ready(); i++ {
		park.Pause(1)
	}
}

// block waits without helping, unless the caller turns out to be one of the pool's tasks.
func (w Wait) block(ctx context.Context, limited bool) error {
	t := w.Task
	// A task that has just been interrupted is likely waiting for this processor.
	if pool, ok := t.Host().Owner.(Pool); ok && !t.Ready() && pool.Prompt() && t.Undisturbed() {
		w.Spin()
	}
	if t.Ready() {
		return nil
	}
	caller, expiry := t.Host().Parkers().NewOutsider(), expiry{origin: t.Origin()}
	defer caller.Done()
	for !t.Ready() {
		if expiry.check(w) {
			continue
		}
		if err := errs.FromContext(ctx); err != nil {
			return err
		}
		if !caller.MayPark() {
			w.Caller = t.Host().Anonymous()
			return w.help(ctx, limited)
		}
		expiry.sleep(ctx, t, caller.Parker)
	}
	return nil
}

// A helper is the state of an inside wait.
type helper struct {
	Wait
	kin     task.Lineage
	found   []*task.Task // by the last search, and not yet tried
	parker  *park.Parker
	watcher task.Watcher
	expiry  expiry
}

// help runs the task, or its queued descendants, until it is ready.
func (w Wait) help(ctx context.Context, limited bool) error {
	t, h := w.Task, &helper{Wait: w, kin: task.LineageOf(w.Task), expiry: expiry{origin: w.Task.Origin()}}
	if h.kin.Includes(w.Caller) {
		return errs.ErrDeadlock
	}
	h.parker = t.Host().Parkers().Get()
	defer t.Host().Parkers().Put(h.parker)
	defer h.watcher.Stop(t)
	for !t.Ready() {
		if err := errs.FromContext(ctx); err != nil {
			return err
		}
		ran, err := h.runOne(ctx, limited)
		switch {
		case err != nil:
			return err
		case ran:
		case h.watcher.Watching(): // and that was the second look
			t.Sleep(h.parker, ctx.Done(), nil)
			h.watcher.Arm(h.kin, h.parker)
		default:
			if w.Spin(); !t.Ready() {
				h.watcher.Arm(h.kin, h.parker)
			}
		}
		racy.Point()
	}
	return nil
}

// runOne runs the task or a descendant, and reports whether it found one.
func (h *helper) runOne(ctx context.Context, limited bool) (bool, error) {
	t := h.Task
	if t.Claimed() && !t.HasSubtasks() {
		return false, nil
	}
	loan, ok := h.Caller.Borrow()
	if !ok {
		h.watcher.Stop(t) // others may be able to help meanwhile
		if loan, ok = h.awaitLoan(ctx); !ok {
			return true, nil // help finds out why
		}
	}
	if limited && loan.TooHigh() {
		loan.Return()
		return false, errs.ErrTooDeep
	}
	next := h.claim(loan.Account())
	if next == nil {
		loan.Return()
		return false, nil
	}
	h.watcher.Stop(t)
	loan.Run(next)
	return true, nil
}

var errOver = errors.New("the wait is over")

func (h *helper) awaitLoan(ctx context.Context) (task.Loan, bool) {
	if h.expiry.check(h.Wait) {
		return task.Loan{}, false
	}
	loan, err := h.Caller.AwaitLoan(h.parker, func() error {
		if h.expiry.sleep(ctx, h.Task, h.parker); h.Task.Ready() || ctx.Err() != nil || h.expiry.due() {
			return errOver
		}
		return nil
	})
	return loan, err == nil
}

// claim claims the task, or a queued descendant wherever it is.
func (h *helper) claim(a *task.Account) *task.Task {
	if h.Task.Claim(a) {
		return h.Task
	}
	pool := h.Task.Host().Owner.(Pool)
	if t := pool.ClaimNewest(a, &h.kin); t != nil {
		return t
	}
	if h.Members != nil {
		if t := h.Members.ClaimQueued(a); t != nil {
			return t
		}
	}
	for {
		if len(h.found) == 0 {
			if h.found = pool.Search(a, &h.kin, false); len(h.found) == 0 {
				return nil
			}
		}
		t := h.found[0]
		if h.found[0], h.found = nil, h.found[1:]; t.Claim(a) {
			return t
		}
	}
}
