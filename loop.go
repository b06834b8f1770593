package magpie

import (
	"cmp"
	"context"
	"iter"
	"math"

	"github.com/magpie/magpie/internal/errs"
	"github.com/magpie/magpie/internal/span"
	"github.com/magpie/magpie/internal/stream"
)

// For calls fn for each i from 0 up to but excluding n, in parallel and in no
// particular order. It divides the work as it goes, so there is no grain size
// to tune, whether fn takes nanoseconds, varies wildly, or sleeps.
//
// The loop is admitted as one task, whole or not at all. When a call fails or
// ctx ends, running calls are interrupted and no more are made. For returns the
// first failure, and only once no call is still running. Calls may run on the
// calling goroutine, as with [Run].
//
// The loop keeps one worker and only borrows the others. Between two calls, each
// of those goes to queued work of the loop's priority or higher, and comes back after.
func For(ctx context.Context, p *Pool, n int, fn func(ctx context.Context, i int) error) error {
	if err := cmp.Or(p.check(ctx), checkFunc(fn == nil), errs.CheckRange("n", n, 0, math.MaxInt)); err != nil || n == 0 {
		return p.refuse(err)
	}
	return span.For(ctx, p.scheduler(), n, fn)
}

// Map calls fn on every element of in, as [For] does, and returns the results
// in the same order. With an error it returns a nil slice.
func Map[In, Out any](ctx context.Context, p *Pool, in []In, fn func(context.Context, In) (Out, error)) ([]Out, error) {
	if err := checkFunc(fn == nil); err != nil {
		return nil, p.refuse(err)
	}
	out := make([]Out, len(in))
	err := For(ctx, p, len(in), func(ctx context.Context, i int) (err error) {
		out[i], err = fn(ctx, in[i])
		return err
	})
	if err != nil {
		return nil, err
	}
	return out, nil
}

// Stream returns a sequence of fn's results for the items of in, computed in
// parallel and yielded in input order. At most window items are in flight:
// pulled from in and not yet yielded. Zero means four for each worker and at
// least 256, but no more than [Config.QueueSize].
//
// An item's error is yielded in its place and interrupts nothing. The error of
// an ended context is yielded once, after the items at the front that had
// succeeded, and ends the stream. So does a refusal, after all the items accepted
// before it. Breaking out of the loop interrupts the items in flight. However the
// loop ends, no call of fn is still running.
//
// Stream pulls in on the consumer's goroutine, so it yields nothing while in
// blocks, not even results that are ready.
func Stream[In, Out any](ctx context.Context, p *Pool, in iter.Seq[In], window int, fn func(context.Context, In) (Out, error)) iter.Seq2[Out, error] {
	return func(yield func(Out, error) bool) {
		err := cmp.Or(p.check(ctx), checkFunc(fn == nil), errs.CheckRange("window", window, 0, math.MaxInt))
		if err == nil && in == nil {
			err = errs.Invalid("in must not be nil")
		}
		if err != nil {
			var zero Out
			yield(zero, p.refuse(err))
			return
		}
		s := p.scheduler()
		stream.Run(ctx, s, in, cmp.Or(window, min(max(4*s.Parallelism(), 256), p.config.QueueSize)), fn, yield)
	}
}
