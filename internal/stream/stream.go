// Package stream runs a function over a sequence, as a list of tasks that are
// delivered in order.
package stream

import (
	"cmp"
	"context"
	"iter"

	"github.com/magpie/magpie/internal/call"
	"github.com/magpie/magpie/internal/errs"
	"github.com/magpie/magpie/internal/group"
	"github.com/magpie/magpie/internal/task"
	"github.com/magpie/magpie/internal/wait"
)

// Run implements one pass over the sequence that magpie.Stream returns.
func Run[In, Out any](ctx context.Context, scheduler group.Scheduler, in iter.Seq[In], window int, fn func(context.Context, In) (Out, error), yield func(Out, error) bool) {
	s := stream[In, Out]{ctx: ctx, scheduler: scheduler, fn: fn, yield: yield}
	defer s.abandon()
	s.run(in, window)
}

type stream[In, Out any] struct {
	ctx       context.Context
	scheduler group.Scheduler
	fn        func(context.Context, In) (Out, error)
	yield     func(Out, error) bool

	oldest, newest *item[In, Out]
	inFlight       int
}

// An item is a future with its argument, in one allocation.
type item[In, Out any] struct {
	task task.Task
	fn   func(context.Context, In) (Out, error)
	in   In
	out  Out
	next *item[In, Out]
}

func (it *item[In, Out]) Run(ctx context.Context) (err error) {
	it.out, err = it.fn(ctx, it.in)
	return err
}

func (it *item[In, Out]) Ended(*task.Task, task.Outcome, error) {
	var zero In
	it.fn, it.in = nil, zero
}

func (s *stream[In, Out]) run(in iter.Seq[In], window int) {
	refusal := errs.FromContext(s.ctx)
	if refusal == nil {
		for value := range in {
			if refusal = s.submit(value); refusal != nil {
				break
			}
			for s.inFlight == window || s.inFlight > 0 && s.oldest.task.Ready() {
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
	if err := cmp.Or(refusal, errs.FromContext(s.ctx)); err != nil {
		s.end(err)
	}
}

func (s *stream[In, Out]) submit(value In) error {
	it := &item[In, Out]{fn: s.fn, in: value}
	if err := s.scheduler.Submit(s.ctx, &it.task, it); err != nil {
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
	err := wait.Task(s.ctx, &it.task)
	if err == nil && it.task.Result() != nil { // a success is yielded even after the end of the context
		err = errs.FromContext(s.ctx)
	}
	if err != nil {
		s.end(err)
		return false
	}
	s.oldest, it.next = it.next, nil
	s.inFlight--
	return s.yield(it.out, it.task.Result())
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
	tasks := make([]*task.Task, s.inFlight)
	for ; s.inFlight > 0; s.oldest = s.oldest.next {
		s.inFlight--
		tasks[s.inFlight] = &s.oldest.task
	}
	call.Each(tasks, wait.Interrupt)
	call.Each(tasks, func(t *task.Task) { wait.For(s.ctx, t).Join() })
}
