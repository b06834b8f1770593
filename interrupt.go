package magpie

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/magpie/magpie/internal/errs"
	"github.com/magpie/magpie/internal/racy"
	"github.com/magpie/magpie/internal/task"
)

// noPool is the host of the tasks that have no pool: those of Start, and those
// refused for want of one. It has no workers and is never shut down.
var noPool = task.NewPoolless(Config{}.hooks())

// Start calls fn on a goroutine of its own and returns its future.
// [Future.Interrupt] followed by [Future.Wait] stops and joins it.
//
// The function's context ends with ctx, on Interrupt, and when the function
// returns. It is outside every pool, even if ctx is not. A panic becomes the
// future's error and is logged with slog.Default. If ctx has already ended, fn
// is not called and the future is ready with the context's error.
func Start[T any](ctx context.Context, fn func(context.Context) (T, error)) *Future[T] {
	f := newFuture(nil, fn)
	err := cmp.Or(Checkpoint(ctx), checkFunc(fn == nil))
	if err == nil {
		err = f.task.Spawn(ctx)
	}
	if err != nil {
		return f.refuse(ctx, err)
	}
	return f
}

// Checkpoint returns nil while ctx is live. Once ctx has ended, it returns an
// error that matches both ctx.Err and [context.Cause]. Call it now and then in
// a long computation to let that be interrupted.
func Checkpoint(ctx context.Context) error {
	if ctx == nil {
		return errNilContext
	}
	return errs.FromContext(ctx)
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
		return errs.FromContext(ctx)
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
		return errs.Invalid("the Cond and its lock must not be nil")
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
	racy.Point()
	c.Wait()
	if stop() {
		return nil
	}
	return errs.FromContext(ctx)
}

// Detach returns a context with the values of ctx that never ends and has no
// deadline. If ctx is inside a pool, so is the result, for as long as its task
// is unfinished; but what is submitted with it is not that task's subtask, and
// may outlive it.
//
// Detach(nil) is nil, which the call it is passed to refuses with [ErrInvalid].
func Detach(ctx context.Context) context.Context {
	if ctx == nil {
		return nil
	}
	return task.Detach(ctx)
}
