package task

import (
	"cmp"

	"github.com/magpie/magpie/internal/errs"
	"github.com/magpie/magpie/internal/racy"
)

// errNeverStarted is the outcome of a task that was interrupted in its queue.
var errNeverStarted = errs.FromContext(interruptedContext)

// Cancel skips t if it has not been claimed, and reports whether it did.
func (t *Task) Cancel() bool {
	a := t.host.Common()
	if !t.Claim(a) {
		return false
	}
	t.Skip(a, Canceled, cmp.Or(t.Expired(), errNeverStarted))
	return true
}

// Interrupt ends t's context, and t itself if it has not started.
func (t *Task) Interrupt() {
	if t.Ready() || t.Cancel() {
		return
	}
	if t.host.Aborted() || t.Source().Err() != nil {
		return // the first cause stands
	}
	// The count goes up first, so that no subtask finds itself undisturbed
	// after t's context is seen to have ended. closeContext takes it down.
	tree := t.needTree()
	tree.interrupted.Add(1)
	if !t.addUnless(func(s state) bool { return s&isInterrupted != 0 || s.finished() }, isInterrupted) {
		tree.interrupted.Add(-1)
	}
	racy.Point()
	if s := t.load(); s&isInterrupted != 0 && s&isReal != 0 {
		t.extra.Load().real.end(errs.ErrInterrupted)
	}
}
