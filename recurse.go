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
	return fork.Run(ctx, p.scheduler(), in, func(s fork.Stack[In, Out], in In) (Out, error) {
		return fn(&Fork[In, Out]{fn: fn, stack: s}, in)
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
// A panic passes through Join without waiting for the other half, since a defer
// would make every Join half as dear again. So release what both halves use
// after Recurse returns, not in a deferred call of the function.
func (f *Fork[In, Out]) Join(a, b In) (Out, Out, error) {
	n, ok := f.stack.Push(b)
	if !ok {
		if err := f.stack.PushAndPoll(b); err != nil {
			return f.stack.Fail(n, err)
		}
	}
	x, err := f.fn(f, a)
	if err != nil {
		return f.stack.Fail(n, err)
	}
	if f.stack.Promoted(n) {
		return f.stack.Await(n, x)
	}
	if b, ok = f.stack.Pop(n); !ok {
		if err := f.stack.Poll(); err != nil {
			return f.stack.Fail(n, err)
		}
	}
	y, err := f.fn(f, b)
	if err != nil {
		return f.stack.Fail(n, err)
	}
	return x, y, nil
}
