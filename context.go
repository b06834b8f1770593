package magpie

// A task is its own context. It ends when its source does (the context that it
// was submitted with), on Interrupt, on ShutdownNow, and when it finishes.
//
// Most tasks only ever ask whether that has happened, which a few loads can
// answer at any depth: a subtask submitted with its parent's own context copies
// the parent's ctx and origin, so it need not ask its ancestors one by one. The
// only news that this shortcut would miss is an ancestor's Interrupt, which the
// tree counts for that reason.
//
// Anything more (Done, Cause, a derived context, an error to report) makes a
// real context with context.WithCancelCause, and from then on that has the
// only say. So Err, Done and Cause cannot disagree, and the standard library
// hangs derived contexts on the real one without starting a goroutine.

import (
	"context"
	"errors"
	"time"
)

var errFinished = errors.New("magpie: task finished")

// The real contexts of tasks that had ended before anyone asked.
var (
	finishedContext    = endedContext(errFinished)
	interruptedContext = endedContext(ErrInterrupted)
)

func endedContext(cause error) context.Context {
	ctx, cancel := context.WithCancelCause(context.Background())
	cancel(cause)
	return ctx
}

// cancelKey is the private key with which package context asks a context for
// the real one behind it. Knowing it lets every other key skip the chain of
// real contexts, which is as long as the task is deep.
var cancelKey = func() any {
	spy := keySpy{Context: finishedContext}
	_ = context.Cause(&spy)
	return spy.key
}()

type keySpy struct {
	context.Context
	key any
}

func (s *keySpy) Value(key any) any {
	s.key = key
	return nil
}

// realDepth is the depth below which a wrapped task context is made real.
// Otherwise Err would pass through every wrapper up to the top.
const realDepth = 16 * generation

// bind places t, with the context ctx, step levels below parent, which may be nil.
func (t *task) bind(ctx context.Context, parent *task, step uint32) {
	if parent != nil && asTask(ctx) == parent {
		t.bindUnder(parent, parent.ctx, step)
		return
	}
	t.ctx, t.origin, t.parent, t.top, t.depth = ctx, t, parent, t, step
	if parent != nil {
		t.top, t.depth = parent.top, parent.depth+step
		if parent.depth > realDepth {
			parent.real()
		}
	} else if d, ok := ctx.(*detached); ok && t.pool.owns(d.ctx) {
		t.bindValues(ctx, step)
	}
}

// bindUnder gives t the cancellation of its parent and the values of values.
func (t *task) bindUnder(parent *task, values context.Context, step uint32) {
	t.ctx, t.origin, t.parent, t.top, t.depth = values, parent.origin, parent, parent.top, parent.depth+step
}

// bindValues gives t the values of ctx and nothing else.
func (t *task) bindValues(ctx context.Context, depth uint32) {
	t.ctx, t.origin, t.parent, t.top, t.depth = valuesOf(ctx), nil, nil, t, depth
}

// valuesOf strips from ctx the layers that add no values, so that tasks which
// start one another for ever do not keep their forerunners alive.
func valuesOf(ctx context.Context) context.Context {
	for {
		switch layer := ctx.(type) {
		case *task:
			ctx = layer.ctx
		case *light:
			ctx = layer.values
		case *detached:
			ctx = layer.ctx
		default:
			return ctx
		}
	}
}

// source returns the context whose end is also t's.
func (t *task) source() context.Context {
	switch {
	case t.origin == t:
		return t.ctx
	case t.parent != nil:
		return t.parent
	}
	return context.Background()
}

// inheritedError is the contextError of t's source. It asks the origin as well,
// whose end may be known before it has been passed down to a real parent.
func (t *task) inheritedError() error {
	if t.undisturbed() {
		return nil
	}
	if err := contextError(t.source()); err != nil || t.origin == nil {
		return err
	}
	return contextError(t.origin.ctx)
}

// undisturbed reports whether nothing above t can have ended its context.
func (t *task) undisturbed() bool {
	if tree := t.tree(); tree != nil && tree.interrupted.Load() > 0 {
		return false
	}
	return !t.pool.aborted.Load() && (t.origin == nil || t.origin.ctx.Err() == nil)
}

func (t *task) Err() error {
	if s := t.load(); s&isReal == 0 && !s.finished() && t.undisturbed() {
		return nil
	}
	return t.real().Err()
}

func (t *task) Done() <-chan struct{} { return t.real().Done() }

func (t *task) Deadline() (time.Time, bool) {
	if t.origin == nil {
		return time.Time{}, false
	}
	return t.origin.ctx.Deadline()
}

func (t *task) Value(key any) any {
	if key, ok := key.(callerKey); ok {
		switch {
		case key.pool == t.pool:
			return t
		case key.pool == noPool, t.pool == noPool, t.origin == nil:
			// Start's goroutine is outside every pool, and work that
			// outlives its caller does not speak for it.
			return nil
		}
	}
	if key == cancelKey {
		return t.real().Value(key)
	}
	return t.ctx.Value(key)
}

// String keeps package fmt from reading fields that other goroutines write.
func (t *task) String() string { return "magpie.task" }

type realContext struct {
	ctx       context.Context
	canceller // with a nil function if ctx had ended from the start
}

// real returns t's real context, which it makes on first use.
func (t *task) real() context.Context {
	if !t.is(isReal) {
		t.makeReal()
	}
	return t.extra.Load().real.ctx
}

// makeReal makes t.extra and then reads the state; whoever ends the context
// changes the state and then looks for t.extra. So one of them sees the other.
func (t *task) makeReal() {
	x := t.needExtra()
	x.mu.Lock()
	defer x.mu.Unlock()
	r := &x.real
	switch s := t.load(); {
	case s&isReal != 0:
		return
	case s&isInterrupted != 0:
		r.ctx = interruptedContext
	case s.finished():
		r.ctx = finishedContext
	default:
		r.ctx, r.cancel = context.WithCancelCause(t.source())
		if t.origin == t || t.parent == nil { // else ShutdownNow comes by way of the parent
			t.worker.cancellers.add(&r.canceller)
		}
		if t.pool.aborted.Load() {
			r.cancel(ErrShutdown)
		}
	}
	t.add(isReal)
}

// cancelReal ends t's real context, and returns it if that had ever been live.
func (t *task) cancelReal(cause error) *realContext {
	x := t.extra.Load()
	if x == nil {
		return nil
	}
	if !t.is(isReal) {
		x.mu.Lock() // makeReal may have read the state too early
		defer x.mu.Unlock()
	}
	if x.real.cancel == nil {
		return nil
	}
	x.real.cancel(cause)
	return &x.real
}

// keepCause makes sure that a context which ended while its function ran does
// not later claim, to someone who kept it, that it ended by finishing.
func (t *task) keepCause() {
	if t.pool.aborted.Load() || t.source().Err() != nil {
		t.real()
	}
}

// closeContext ends the context of a task that has finished in state s.
func (t *task) closeContext(s state) {
	cause := errFinished
	if s&isInterrupted != 0 {
		cause = ErrInterrupted // the interrupter may not have got that far
		t.tree().interrupted.Add(-1)
	}
	if r := t.cancelReal(cause); r != nil && r.listed {
		t.worker.cancellers.remove(&r.canceller)
	}
}
