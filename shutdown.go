package magpie

// Shutdown goes in these steps.
//
//  1. Close. Each ring is closed in the word that producers compete for, so an
//     outside task is either counted as accepted by now, or refused. Blocked
//     submitters are turned away.
//  2. Abort, for ShutdownNow only. Inside work is refused, under the lock of
//     the deque, so a task is either queued before the sweep gets there, or
//     refused. Whoever claims a task from now on discards it. Then the contexts
//     of running tasks are ended.
//  3. Drain. Workers carry on as usual. Only an unfinished task can add work
//     now, so once as many have finished as were accepted, that is for ever.
//     The last worker to sleep, or the last volunteer to leave, notices.
//  4. Stop. All workers are told to leave, and the last one closes pool.stopped.

import (
	"context"
	"runtime"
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
	return int(p.discarded.Swap(0)), err
}

// Closing returns a channel that is closed when either shutdown begins. A task
// that loops or resubmits itself should watch it, or Shutdown will wait for ever.
func (p *Pool) Closing() <-chan struct{} {
	if !p.valid() {
		return closedChannel
	}
	return p.closing
}

func (p *Pool) close() {
	p.mu.Lock()
	if !p.closed.Load() {
		for l := range p.queue.each {
			l.ring.close()
		}
		p.closed.Store(true)
		close(p.closing)
	}
	p.mu.Unlock()
	for l := range p.queue.each {
		l.admit()
	}
	p.checkDrained()
}

func (p *Pool) abort() {
	p.visitors.Add(1)
	defer p.endVisit()
	p.close()
	p.aborted.Store(true)

	// Claim everything first: an interrupted task would free its worker.
	var queued []*task
	for l := range p.queue.each {
		for !l.ring.empty() {
			if e := l.take(); !e.none() {
				queued = append(queued, p.taskOf(e))
			} else {
				runtime.Gosched() // a producer is still writing
			}
		}
	}
	p.mu.Lock()
	workers := p.workers
	p.mu.Unlock()
	for _, w := range workers {
		for t := w.takeOldest(); t != nil; t = w.takeOldest() {
			queued = append(queued, t)
		}
	}
	var cancellers []*canceller
	for _, w := range workers {
		cancellers = w.cancellers.appendTo(cancellers)
	}
	defer each(queued, p.common.runNested) // which now discards them
	each(cancellers, func(c *canceller) { c.cancel(ErrShutdown) })
}

func (p *Pool) awaitStop(ctx context.Context) error {
	if caller, _ := p.caller(ctx); caller != nil {
		return ErrDeadlock
	}
	select {
	case <-p.stopped:
	case <-ctx.Done():
		select {
		case <-p.stopped:
		default:
			return contextError(ctx)
		}
	}
	return nil
}

// beginVisit adds a visitor and returns true, unless the pool is closed.
func (p *Pool) beginVisit() bool {
	if p.visitors.Add(1); p.closed.Load() {
		p.endVisit()
		return false
	}
	return true
}

// endVisit undoes p.visitors.Add(1). A task is counted as finished before its
// hook and callbacks run, so a goroutine that is neither a worker nor counted in
// a worker's height must be a visitor while it ends one, or shutdown could return
// before they have.
func (p *Pool) endVisit() {
	if p.visitors.Add(-1) == 0 {
		p.checkDrained()
	}
}

// checkDrained tells the workers to leave if the pool is closed and at rest.
func (p *Pool) checkDrained() {
	if p.closed.Load() {
		p.stopIfAtRest()
	}
}

func (p *Pool) stopIfAtRest() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.drained || len(p.sleepers) < p.live || p.visitors.Load() > 0 {
		return
	}
	if s := p.tally(); s.Accepted != s.Succeeded+s.Failed+s.Canceled+s.Dropped {
		return
	}
	for _, w := range p.workers {
		if w.height() > 0 {
			return
		}
	}
	if p.visitors.Load() > 0 { // came since the first look, and ended the last task
		return
	}
	p.drained = true
	for len(p.sleepers) > 0 {
		w := p.sleepers[0]
		p.removeSleeper(w)
		w.alarm <- false
	}
}

// leave is the last act of a worker of a drained pool. It returns false.
func (w *worker) leave() bool {
	p := w.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.live--; p.live == 0 {
		close(p.stopped)
	}
	return false
}
