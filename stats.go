package magpie

import (
	"context"
	"time"
)

// Stats describes a pool. While tasks are moving, its fields are read at
// slightly different moments. On a pool at rest,
//
//	Accepted = Succeeded + Failed + Canceled + Dropped
//
// Groups, loops and streams count as the tasks that they are made of.
type Stats struct {
	Workers int // workers now
	Idle    int // workers without a task
	Queued  int // accepted tasks that have not started, inside work included
	Blocked int // submitters waiting for room in the queue

	Accepted  uint64 // tasks that were not refused
	Rejected  uint64 // refusals, for whatever reason
	Succeeded uint64 // returned nil
	Failed    uint64 // returned an error, panicked or called runtime.Goexit
	Panicked  uint64 // the part of Failed that panicked
	Canceled  uint64 // never started, because their context had ended
	Dropped   uint64 // never started, because of DropOldest or ShutdownNow
	Stolen    uint64 // taken by a free worker from another's deque
}

// Stats returns the pool's gauges and counters. A task is counted before its
// future is ready. The cost grows with the number of workers, not of tasks.
func (p *Pool) Stats() Stats {
	if !p.valid() {
		return Stats{}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.tally()
}

// tally adds up the counters. The caller holds the lock.
//
// It reads outcomes, then acceptances, then pops. So it never shows more outcomes
// than tasks or a ring fuller than it can be, and if the first two are equal
// there was a moment between them when no task was unfinished.
func (p *Pool) tally() Stats {
	s := Stats{Workers: p.live, Idle: len(p.sleepers) + int(p.searching.Load()), Rejected: p.rejected.Load()}
	for _, w := range p.workers {
		panics := w.outcomes[panicked].Load()
		s.Panicked += panics
		s.Failed += panics + w.outcomes[failed].Load() + w.outcomes[exited].Load()
		s.Succeeded += w.outcomes[succeeded].Load() + w.lightsDone.Load()&^hasTask
		s.Canceled += w.outcomes[canceled].Load()
		s.Dropped += w.outcomes[evicted].Load() + w.outcomes[discarded].Load()
		s.Stolen += w.stolen.Load()
	}
	s.Accepted = p.unqueued.Load()
	for l := range p.queue.each {
		s.Accepted += l.ring.pushed()
		s.Blocked += int(l.blocked.Load())
	}
	left := p.unpopped.Load() // tasks that are no longer queued, modulo 1<<32
	for _, w := range p.workers {
		w.mu.Lock()
		s.Accepted += w.accepted
		left += w.deque.taken + uint32(uint64(w.nested.Load())/oneClaimed)
		w.mu.Unlock()
	}
	for l := range p.queue.each {
		left += uint32(l.ring.popped())
	}
	s.Queued = max(int(int32(uint32(s.Accepted)-left)), 0)
	return s
}

// TaskInfo describes a finished task to [Config.OnFinish].
type TaskInfo struct {
	Queued time.Duration // from submission until the task started, or was passed over
	Ran    time.Duration // in the task's function, its waits included; zero if it never started
	Err    error         // the outcome
}

// timed wraps the body of a task in a pool with OnFinish.
type timed struct {
	body
	pool                    *Pool
	submitted, started, end time.Duration // values of Pool.now
}

const notStarted time.Duration = -1

// startClock times t, if anyone is listening.
func (t *task) startClock() {
	if t.pool.config.OnFinish != nil {
		t.body = newTimed(t)
	}
}

//go:noinline // so that startClock can be inlined
func newTimed(t *task) body {
	return &timed{body: t.body, pool: t.pool, submitted: t.pool.now(), started: notStarted}
}

func (b *timed) run(ctx context.Context) error {
	b.started = b.pool.now()
	return b.body.run(ctx)
}

func (b *timed) ended(t *task, o outcome) {
	b.end = b.pool.now()
	if b.started == notStarted {
		b.started = b.end
	}
	b.body.ended(t, o)
}

func (b *timed) reportAndPublish(t *task) {
	defer t.publish()
	info := TaskInfo{Queued: b.started - b.submitted, Ran: b.end - b.started, Err: t.err}
	callHook(func() { b.pool.config.OnFinish(t, info) })
}
