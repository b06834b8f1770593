package magpie

import (
	"context"

	"github.com/magpie/magpie/internal/call"
	"github.com/magpie/magpie/internal/task"
)

// Shutdown stops the pool gracefully. It closes [Pool.Closing], refuses outside
// work with [ErrShutdown], and releases blocked submitters with the same. Inside
// work is still accepted, so what has begun can be completed.
//
// It returns nil once every accepted task has finished and every worker has
// left. If ctx ends first, it returns the error of [Checkpoint] and the drain
// goes on; follow it with [Pool.ShutdownNow] to cut that short. Inside, it takes
// effect and returns [ErrDeadlock] in place of waiting.
//
// Both shutdowns may be called many times, at once, and in either order.
func (p *Pool) Shutdown(ctx context.Context) error {
	if err := p.check(ctx); err != nil {
		return err
	}
	p.close()
	return p.awaitStop(ctx)
}

// ShutdownNow stops the pool as soon as its running tasks return. It closes
// [Pool.Closing], refuses all work, gives every queued task the outcome
// [ErrShutdown], and ends the contexts of running ones with that cause. Then it
// waits as [Pool.Shutdown] does.
//
// It returns the number of tasks dropped, which are not reported to
// [Config.OnError]. No task is counted by two calls. If the error is not nil,
// a task that a worker was just picking up may be left for a later call to count.
func (p *Pool) ShutdownNow(ctx context.Context) (dropped int, err error) {
	if err := p.check(ctx); err != nil {
		return 0, err
	}
	p.abort()
	err = p.awaitStop(ctx)
	return p.host.TakeDiscarded(), err
}

// Closing returns a channel that is closed when either shutdown begins. A task
// that loops or resubmits itself should watch it, or Shutdown will wait for ever.
func (p *Pool) Closing() <-chan struct{} {
	if !p.valid() {
		return task.Closed
	}
	return p.host.Closing()
}

func (p *Pool) close() {
	p.queue.Close() // first, so that no ring can add a hold once the host is closed
	p.host.Close()
	p.stopIfDrained()
}

func (p *Pool) abort() {
	p.close()
	p.host.Abort() // inside work is refused under the deque's lock, so the sweep below misses none

	// Claim everything first: an interrupted task would free its worker.
	a, locals := p.host.Common(), p.locals.All()
	queued := p.queue.TakeAll(a)
	for _, l := range locals {
		for t := l.takeOldest(a); t != nil; t = l.takeOldest(a) {
			queued = append(queued, t)
		}
	}
	defer call.Each(queued, func(t *task.Task) { t.Skip(a, task.Discarded, ErrShutdown) })
	call.Each(locals, func(l *local) { l.account.CancelAll() })
}

func (p *Pool) awaitStop(ctx context.Context) error {
	if p.host.Locate(ctx).Caller != nil || p.host.Running() {
		return ErrDeadlock
	}
	return p.seats.AwaitStop(ctx)
}

// stopIfDrained sends the workers home if the pool is closed and nothing holds it open.
func (p *Pool) stopIfDrained() {
	if !p.host.Closed() || p.seats.Busy() {
		return
	}
	var holds uint64
	for _, l := range p.locals.All() {
		holds -= l.account.Released()
	}
	for _, l := range p.locals.All() {
		holds += l.account.Held()
	}
	if pushed, _ := p.queue.Counts(); holds+pushed == 0 && p.seats.Stop() {
		p.host.Stop()
	}
}
