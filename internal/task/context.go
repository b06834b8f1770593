package task

// A task is its own context. It ends when its source does (the context that it
// was submitted with), on Interrupt, on Abort, and when it finishes.
//
// Most tasks only ever ask whether that has happened, which a few loads can
// answer at any depth: a subtask submitted with its parent's own context copies
// the parent's ctx and origin, so it need not ask its ancestors one by one. All
// that this shortcut would miss is an ancestor's Interrupt, which the tree counts
// for that reason.
//
// Anything more (Done, Cause, a derived context, an error to report) makes a
// real context with context.WithCancelCause, and from then on that has the
// only say. So Err, Done and Cause cannot disagree, and the standard library
// hangs derived contexts on the real one without starting a goroutine.

import (
	"context"
	"errors"
	"time"

	"github.com/magpie/magpie/internal/errs"
	"github.com/magpie/magpie/internal/racy"
)

// The causes with which a pool ends a context. They match context.Canceled because
// some libraries, net/http among them, return a bare cause.
var (
	causeInterrupted = errs.Both(context.Canceled, errs.ErrInterrupted)
	causeShutdown    = errs.Both(context.Canceled, errs.ErrShutdown)
	causeFinished    = errs.Both(context.Canceled, errors.New(
		"magpie: task finished; read a response body before returning, or use Detach for what must outlive the task"))
)

// The real contexts of tasks that had ended before anyone asked.
var (
	interruptedContext = endedContext(causeInterrupted)
	shutdownContext    = endedContext(causeShutdown)
	finishedContext    = endedContext(causeFinished)
)

func endedContext(cause error) context.Context {
	ctx, cancel := context.WithCancelCause(context.Background())
	cancel(cause)
	return ctx
}

// isCancelKey reports whether key is one that a cancellable context answers by
// itself. Only those go to the real context, so that every other key skips the
// chain of real contexts, which is as long as the task is deep.
func isCancelKey(key any) bool { return finishedContext.Value(key) != nil }

// Source returns the context whose end is also t's.
func (t *Task) Source() context.Context {
	switch {
	case t.origin == t:
		return t.ctx
	case t.parent != nil:
		return t.parent
	}
	return context.Background()
}

// EndsWith reports, cheaply, that ctx is the parent whose context t shares.
func (t *Task) EndsWith(ctx context.Context) bool {
	return t.origin != t && ctx == context.Context(t.parent)
}

// Expired returns the error of t's source, if that has ended. It asks the origin
// as well, whose end may be known before it has been passed down to a real parent.
func (t *Task) Expired() error {
	if t.Undisturbed() {
		return nil
	}
	if err := errs.FromContext(t.Source()); err != nil || t.origin == nil {
		return err
	}
	return errs.FromContext(t.origin.ctx)
}

// Undisturbed reports, cheaply, that nothing above t can have ended its context.
func (t *Task) Undisturbed() bool {
	if tree := t.tree(); tree != nil && tree.interrupted.Load() > 0 {
		return false
	}
	return !t.host.Aborted() && (t.origin == nil || t.origin.ctx.Err() == nil)
}

func (t *Task) Err() error {
	if s := t.load(); s&isReal == 0 && !s.finished() && t.Undisturbed() {
		return nil
	}
	return t.real().Err()
}

func (t *Task) Done() <-chan struct{} { return t.real().Done() }

func (t *Task) Deadline() (time.Time, bool) {
	if t.origin == nil {
		return time.Time{}, false
	}
	return t.origin.ctx.Deadline()
}

func (t *Task) Value(key any) any {
	if key, ok := key.(callerKey); ok {
		return t.speakFor(key)
	}
	if isCancelKey(key) {
		return t.real().Value(key)
	}
	return t.ctx.Value(key)
}

// String keeps package fmt from reading fields that other goroutines write.
func (t *Task) String() string { return "magpie.task" }

type realContext struct {
	ctx       context.Context
	canceller // with a nil function if ctx had ended from the start
}

func (r *realContext) end(cause error) {
	if r.cancel != nil {
		r.cancel(cause)
	}
}

// real returns t's real context, which it makes on first use.
func (t *Task) real() context.Context {
	if !t.is(isReal) {
		t.makeReal(finishedContext)
	}
	return t.extra.Load().real.ctx
}

// makeReal sets isReal only in a state that its context agrees with. So whoever
// interrupts or finishes t either sees the flag and ends the context, or makes
// makeReal choose one that has ended. The source may be a user's type, so nothing
// that can call its methods happens under the lock.
func (t *Task) makeReal(ifFinished context.Context) {
	live := func(s state) bool { return s&isInterrupted == 0 && !s.finished() }
	var ctx context.Context
	var cancel context.CancelCauseFunc
	if live(t.load()) {
		if ctx, cancel = context.WithCancelCause(t.Source()); t.host.Aborted() {
			cancel(causeShutdown)
		}
	}
	racy.Point()
	x := ensure(&t.extra)
	r, used := &x.real, false
	x.mu.Lock()
	if !t.is(isReal) {
		r.ctx, r.cancel = ctx, cancel
		if cancel != nil && (t.origin == t || t.parent == nil) { // else an abort comes by way of the parent
			r.list(t.account)
		}
		racy.Point()
		if used = t.addUnless(func(s state) bool { return !live(s) }, isReal); !used {
			r.unlist()
			if *r = (realContext{ctx: ifFinished}); t.is(isInterrupted) {
				r.ctx = interruptedContext
			}
			t.add(isReal)
		}
	}
	x.mu.Unlock()
	if cancel != nil && (!used || t.host.Aborted()) {
		cancel(causeShutdown)
	}
}

// keepCause makes sure that a context which ended while its function ran does
// not later claim, to someone who kept it, that it ended by finishing.
func (t *Task) keepCause() {
	if t.host.Aborted() || t.Source().Err() != nil {
		t.real()
	}
}

// closeContext ends the context of a task that has finished in state s.
func (t *Task) closeContext(s state) {
	cause := causeFinished
	if s&isInterrupted != 0 {
		cause = causeInterrupted // the interrupter may not have got that far
		t.tree().interrupted.Add(-1)
	} else if t.host.Aborted() && s.outcome() <= Exited { // perhaps while t waited for its subtasks
		cause = causeShutdown
		t.makeReal(shutdownContext)
	}
	if s&isReal != 0 {
		r := &t.extra.Load().real
		r.end(cause)
		r.unlist()
	}
}
