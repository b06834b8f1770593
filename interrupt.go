package magpie

import (
	"cmp"
	"context"
	"sync"
	"time"
)

// errNeverStarted is the outcome of a task that was interrupted in its queue.
var errNeverStarted = contextError(interruptedContext)

// cancel passes over t if it has not been claimed, and reports whether it did.
func (t *task) cancel() bool {
	if !t.claim() {
		return false
	}
	t.pool.unpopped.Add(1)
	t.passOver(canceled, cmp.Or(t.inheritedError(), errNeverStarted))
	return true
}

// interrupt ends t's context, and t itself if it has not started.
func (t *task) interrupt() {
	if t.is(isReady) || t.cancel() {
		return
	}
	if t.pool.aborted.Load() || t.source().Err() != nil {
		return // the first cause stands
	}
	// The count goes up first, so that no subtask finds itself undisturbed
	// after t's context is seen to have ended. closeContext takes it down.
	tree := t.needTree()
	tree.interrupted.Add(1)
	if !t.addUnless(func(s state) bool { return s&isInterrupted != 0 || s.finished() }, isInterrupted) {
		tree.interrupted.Add(-1)
	}
	racy()
	if t.is(isInterrupted) {
		t.cancelReal(ErrInterrupted)
	}
}

// noPool is the pool of the tasks that have none: those of Start, and those
// refused for want of a pool. It has no workers and is never shut down.
var noPool = &Pool{common: new(worker)}

// Start calls fn on a goroutine of its own and returns its future.
// [Future.Interrupt] followed by [Future.Wait] stops and joins it.
//
// The function's context ends with ctx, on Interrupt, and when the function
// returns. It is outside every pool, even if ctx is not. A panic becomes the
// future's error and is logged with slog.Default. If ctx has already ended, fn
// is not called and the future is ready with the context's error.
func Start[T any](ctx context.Context, fn func(context.Context) (T, error)) *Future[T] {
	f := newFuture(noPool, fn)
	err := cmp.Or(Checkpoint(ctx), checkFunc(fn == nil))
	if err != nil {
		return f.refuse(ctx, err)
	}
	t := &f.task
	t.bind(ctx, nil, generation)
	t.worker = noPool.common
	t.claim()
	go t.call()
	return f
}

// Checkpoint returns nil while ctx is live. Once ctx has ended, it returns an
// error that matches both ctx.Err and [context.Cause]. Call it now and then in
// a long computation to let that be interrupted.
func Checkpoint(ctx context.Context) error {
	if ctx == nil {
		return errNilContext
	}
	return contextError(ctx)
}

// Sleep pauses for d and returns nil. If ctx ends first, or has already ended,
// it returns the error of [Checkpoint] at once. A sleeping task holds its worker.
func Sleep(ctx context.Context, d time.Duration) error {
	if err := Checkpoint(ctx); err != nil || d <= 0 {
		return err
	}
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return nil
	case <-ctx.Done():
		return contextError(ctx)
	}
}

// WaitCond is c.Wait, except that it also wakes when ctx ends, and then returns
// the error of [Checkpoint]. The caller must hold c.L, which must be an
// exclusive lock, and holds it again on return whatever the result.
//
// WaitCond may wake for no reason, so call it in a loop. A waiter that returns
// an error has not used up a Signal: it wakes all the others in its place.
func WaitCond(ctx context.Context, c *sync.Cond) error {
	if c == nil || c.L == nil {
		return invalid("the Cond and its lock must not be nil")
	}
	if err := Checkpoint(ctx); err != nil {
		return err
	}
	stop := context.AfterFunc(ctx, func() {
		// The waiter holds the lock until Wait has put it on the list, so
		// taking the lock keeps the broadcast from coming too early.
		c.L.Lock()
		defer c.L.Unlock()
		c.Broadcast()
	})
	racy()
	c.Wait()
	if stop() {
		return nil
	}
	return contextError(ctx)
}
