package wait

import (
	"context"

	"github.com/magpie/magpie/internal/call"
	"github.com/magpie/magpie/internal/park"
	"github.com/magpie/magpie/internal/task"
)

// A queued task whose context has ended will be skipped by the worker that finds it.
// Whoever waits for it must not have to wait for that worker, so waiters and
// interrupters skip such tasks themselves. Nothing is registered with the context
// of a task that nobody waits for.

// Interrupt interrupts t, and skips its queued descendants.
func Interrupt(t *task.Task) {
	t.Interrupt()
	sweep(t)
}

// Expect is called for a task whose waiter is a channel or a callback. It has the
// task, or its queued descendants, skipped as soon as its context ends.
func Expect(t *task.Task) { t.OnExpiry(sweep) }

// sweep skips t, or else its queued descendants, if their contexts have ended.
func sweep(t *task.Task) {
	if t.Expired() != nil && t.Cancel() || !t.HasSubtasks() {
		return
	}
	kin := task.LineageOf(t)
	call.Each(t.Host().Owner.(Pool).Search(t.Host().Common(), &kin, true), func(d *task.Task) {
		if d.Expired() != nil {
			d.Cancel()
		} else { // its context is its own, or the end has not reached it yet
			Expect(d)
		}
	})
}

// An expiry lets a waiter sweep the awaited task, once, when that task's origin ends.
type expiry struct{ origin context.Context }

func (e *expiry) due() bool { return e.origin.Err() != nil }

// check sweeps if that is due, and reports whether it did.
func (e *expiry) check(w Wait) bool {
	if !e.due() {
		return false
	}
	if e.origin = context.Background(); w.Members != nil {
		w.Members.CancelQueued()
	}
	sweep(w.Task)
	return true
}

// sleep parks once, until t is ready, ctx ends or a sweep is due.
func (e *expiry) sleep(ctx context.Context, t *task.Task, parker *park.Parker) {
	done, expired := ctx.Done(), e.origin.Done()
	if expired == done {
		expired = nil // each channel makes the select dearer
	}
	t.Sleep(parker, done, expired)
}
