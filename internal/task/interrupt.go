package task

import (
	"cmp"
	"context"

	"github.com/magpie/magpie/internal/racy"
)

// Cancel skips t if it has not been claimed, and reports whether it did.
func (t *Task) Cancel() bool {
	a := t.host.Common()
	if !t.Claim(a) {
		return false
	}
	t.Skip(a, Canceled, cmp.Or(t.Expired(), causeInterrupted))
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
		t.extra.Load().real.end(causeInterrupted)
	}
}

// Origin returns the user's context whose end is also t's. Only an Interrupt above
// t, or an abort, ends t's source without it.
func (t *Task) Origin() context.Context {
	if t.origin == nil || t.host.Owner == nil { // a task of no pool is never queued
		return context.Background()
	}
	return t.origin.ctx
}

// OnExpiry has f called, on a goroutine of its own, if t's origin ends before t is
// ready. Only the first call for a task counts.
func (t *Task) OnExpiry(f func(*Task)) {
	if origin := t.Origin(); !t.Ready() && !ensure(&t.extra).expires.Swap(true) && origin.Done() != nil {
		stop := context.AfterFunc(origin, func() { f(t) })
		t.OnReady(func() { stop() })
	}
}
