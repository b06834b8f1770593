package magpie

import (
	"time"

	"github.com/magpie/magpie/internal/task"
)

// Stats describes a pool. While tasks are moving, its fields are read at
// slightly different moments. On a pool at rest,
//
//	Accepted = Succeeded + Failed + Canceled + Dropped
//
// Groups, loops and streams count as the tasks that they are made of.
type Stats struct {
	Workers int // workers now
	Idle    int // tasks that could start at once: Workers, less those executing
	Queued  int // accepted tasks that have not started, inside work included
	Blocked int // submitters waiting for room in the queue

	Accepted  uint64 // tasks that were not refused
	Rejected  uint64 // refusals, for whatever reason
	Succeeded uint64 // returned nil
	Failed    uint64 // returned an error, panicked or called runtime.Goexit
	Panicked  uint64 // the part of Failed that panicked
	Canceled  uint64 // never started, because their context had ended
	Dropped   uint64 // never started, because of DropOldest, shedding or ShutdownNow
	Stolen    uint64 // taken by a free worker from another's deque
	Shed      uint64 // the part of Dropped that was too late for its deadline; see ErrDropped
}

// Stats returns the pool's gauges and counters. A task is counted before its
// future is ready. The cost grows with the number of workers, not of tasks.
func (p *Pool) Stats() Stats {
	if !p.valid() {
		return Stats{}
	}
	// Outcomes are read before acceptances, so there are never more of them.
	s := Stats{Rejected: p.rejected.Load()}
	var n task.Tally
	for _, l := range p.locals.All() {
		n.Add(&l.account)
		s.Stolen += l.stolen.Load()
	}
	s.Succeeded, s.Canceled, s.Panicked, s.Shed = n[task.Succeeded], n[task.Canceled], n[task.Panicked], n[task.Shed]
	s.Failed, s.Dropped = n[task.Failed]+s.Panicked+n[task.Exited], n[task.Evicted]+s.Shed+n[task.Discarded]
	var popped uint64
	s.Accepted, popped, s.Blocked = p.queue.Tally()
	queued := int64(s.Accepted - popped)
	for _, l := range p.locals.All() {
		l.mu.Lock()
		inside := l.accepted
		l.mu.Unlock()
		s.Accepted += inside + l.account.Unqueued()
		queued += int64(inside) - l.account.Claimed()
	}
	s.Queued = int(max(queued, 0))
	s.Workers, s.Idle = p.seats.Count()
	return s
}

// TaskInfo describes a finished task to [Config.OnFinish].
type TaskInfo struct {
	Queued time.Duration // from submission until the task started, or was passed over
	Ran    time.Duration // in the task's function, its waits included; zero if it never started
	Err    error         // the outcome
}
