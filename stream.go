package magpie

import (
	"cmp"
	"context"
	"iter"
	"math"
)

// Stream returns a sequence of fn's results for the items of in, computed in
// parallel and yielded in input order. At most window items are in flight:
// pulled from in and not yet yielded. Zero means four for each worker and at
// least 256, but no more than [Config.QueueSize].
//
// An item's error is yielded in its place and interrupts nothing. The error of
// an ended context, or of a refusal after the items accepted before it, is
// yielded once and ends the stream. Breaking out of the loop interrupts the
// items in flight. However the loop ends, no call of fn is still running.
//
// Stream pulls in on the consumer's goroutine, so it yields nothing while in
// blocks, not even results that are ready.
func Stream[In, Out any](ctx context.Context, p *Pool, in iter.Seq[In], window int, fn func(context.Context, In) (Out, error)) iter.Seq2[Out, error] {
	return func(yield func(Out, error) bool) {
		err := cmp.Or(p.check(ctx), checkFunc(fn == nil), checkRange("window", window, 0, math.MaxInt))
		if err == nil && in == nil {
			err = invalid("in must not be nil")
		}
		s := stream[In, Out]{ctx: ctx, pool: p, fn: fn, yield: yield}
		if err != nil {
			s.end(p.refusal(err))
			return
		}
		defer s.abandon()
		s.run(in, cmp.Or(window, min(max(4*p.capacity(), 256), p.config.QueueSize)))
	}
}

type stream[In, Out any] struct {
	ctx   context.Context
	pool  *Pool
	fn    func(context.Context, In) (Out, error)
	yield func(Out, error) bool

	oldest, newest *item[In, Out]
	inFlight       int
}

// An item is a future with its argument, in one allocation.
type item[In, Out any] struct {
	task task
	fn   func(context.Context, In) (Out, error)
	in   In
	out  Out
	next *item[In, Out]
}

func (it *item[In, Out]) run(ctx context.Context) (err error) {
	it.out, err = it.fn(ctx, it.in)
	return err
}

func (it *item[In, Out]) ended(*task, outcome) {
	var zero In
	it.fn, it.in = nil, zero
}

func (s *stream[In, Out]) run(in iter.Seq[In], window int) {
	refusal := contextError(s.ctx)
	if refusal == nil {
		for value := range in {
			if refusal = s.submit(value); refusal != nil {
				break
			}
			for s.inFlight == window || s.inFlight > 0 && s.oldest.task.is(isReady) {
				if !s.deliver() {
					return
				}
			}
		}
	}
	for s.inFlight > 0 {
		if !s.deliver() {
			return
		}
	}
	// The end of ctx may be why in stopped, and that must not pass for success.
	if err := cmp.Or(refusal, contextError(s.ctx)); err != nil {
		s.end(err)
	}
}

func (s *stream[In, Out]) submit(value In) error {
	it := &item[In, Out]{fn: s.fn, in: value}
	if err := s.pool.submitBody(s.ctx, &it.task, it); err != nil {
		return err
	}
	if s.inFlight++; s.inFlight == 1 {
		s.oldest = it
	} else {
		s.newest.next = it
	}
	s.newest = it
	return nil
}

// deliver yields the oldest item, and reports whether the stream goes on.
func (s *stream[In, Out]) deliver() bool {
	it := s.oldest
	err := it.task.wait(s.ctx)
	if err == nil {
		err = contextError(s.ctx)
	}
	if err != nil {
		s.end(err)
		return false
	}
	s.oldest, it.next = it.next, nil
	s.inFlight--
	return s.yield(it.out, it.task.err)
}

// end yields the error that ends the stream.
func (s *stream[In, Out]) end(err error) {
	s.abandon()
	var zero Out
	s.yield(zero, err)
}

// abandon interrupts the items in flight and waits for them. It goes newest
// first, so that a running item's worker does not move on to a queued one.
func (s *stream[In, Out]) abandon() {
	if s.inFlight == 0 {
		return
	}
	tasks := make([]*task, s.inFlight)
	for ; s.inFlight > 0; s.oldest = s.oldest.next {
		s.inFlight--
		tasks[s.inFlight] = &s.oldest.task
	}
	each(tasks, (*task).interrupt)
	caller, _ := s.pool.caller(s.ctx)
	each(tasks, func(t *task) { t.join(caller) })
}
