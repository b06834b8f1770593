package magpie

import (
	"cmp"
	"context"

	"github.com/magpie/magpie/internal/fork"
	"github.com/magpie/magpie/internal/park"
)

// Recurse evaluates a divide-and-conquer function on the pool: fn handles a
// small argument itself, and passes the halves of a large one to [Fork.Join].
// There is no cut-off to tune, since most joins cost a few nanoseconds.
//
// The recursion is admitted as one task. When a call fails or ctx ends, running
// calls are interrupted and, within microseconds, no more are made. Recurse
// returns the first failure, with a zero value, once no call is still running.
// Calls may run on the calling goroutine, as with [Run].
func Recurse[In, Out any](ctx context.Context, p *Pool, in In, fn func(*Fork[In, Out], In) (Out, error)) (Out, error) {
	if err := cmp.Or(p.check(ctx), checkFunc(fn == nil)); err != nil {
		var zero Out
		return zero, p.refuse(err)
	}
	return fork.Run(ctx, p.scheduler(), in, func() (*fork.Stack[In, Out], func(In) (Out, error)) {
		f := &Fork[In, Out]{fn: fn}
		return &f.stack, func(in In) (Out, error) { return fn(f, in) }
	})
}

// A Fork lets the function of [Recurse] call itself. It is valid only during the
// call that it was passed to, and only on that goroutine.
type Fork[In, Out any] struct {
	fn    func(*Fork[In, Out], In) (Out, error)
	stack fork.Stack[In, Out]
	_     park.Pad // every Join writes the stack
}

// Context returns the context of the task that the current call runs in. Pass
// it on to anything that blocks, or that uses the pool.
func (f *Fork[In, Out]) Context() context.Context { return f.stack.Context() }

// Join evaluates the function on a and on b, in parallel if a worker is free and
// the work is long enough, and returns when neither is running. If either fails,
// or the recursion has been stopped, it returns zero values and the first
// failure, which the caller should return.
//
// Work is shared only from within Join, and only so often. So the halves must
// not wait for each other, and a slow call that follows a burst of quick ones may
// keep the rest to itself until it returns or joins. Like a plain call, Join has
// no limit on depth but the goroutine's stack.
//
// A panic or runtime.Goexit leaves Join only once the other half has been
// interrupted and has stopped, so the function may defer the release of what both
// halves use.
func (f *Fork[In, Out]) Join(a, b In) (Out, Out, error) {
	depth, plain := f.stack.Push()
	if !plain {
		return f.stack.JoinGuarded(a, b)
	}
	x, err := f.fn(f, a)
	if quiet := f.stack.Pop(depth); err != nil || !quiet {
		if err = f.stack.Check(err); err != nil {
			return f.stack.Fail(err)
		}
	}
	y, err := f.fn(f, b)
	if err != nil {
		return f.stack.Fail(err)
	}
	return x, y, nil
}
