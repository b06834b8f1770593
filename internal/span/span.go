// Package span shares a range of indexes among the seats of a pool.
//
// A loop is a group of runners, each working through a span of indexes. A new
// or idle runner takes the far half of another's span. Every runner that starts
// while indexes are left queues one more, so there come to be as many as there
// are seats to take them.
//
// A loop keeps one seat and only borrows the rest. Between two items, a runner that
// is not the last returns if outside work of its priority or higher is waiting. It
// queues a spare runner in its stead, which widens the loop again afterwards.
//
// A runner claims one index at a time, with an atomic add on a cache line of
// its own. Claiming a chunk would save some nanoseconds, but would hide the rest
// of the chunk behind one slow item, and no chunk size suits every body.
package span

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/magpie/magpie/internal/admit"
	"github.com/magpie/magpie/internal/errs"
	"github.com/magpie/magpie/internal/group"
	"github.com/magpie/magpie/internal/park"
	"github.com/magpie/magpie/internal/racy"
	"github.com/magpie/magpie/internal/task"
)

// For implements magpie.For, for n above zero.
func For(ctx context.Context, s group.Scheduler, n int, fn func(context.Context, int) error) error {
	l := &loop{fn: fn, queue: s.Queue(), runners: 1}
	l.group.Init(ctx, s, 0, false)
	_ = l.group.Go(ctx, func(ctx context.Context) error { // Wait returns a refusal
		s := new(span)
		s.end.Store(uint64(n))
		l.offer(s)
		l.addSpare(ctx)
		return l.work(ctx, s)
	})
	return l.group.Wait(ctx)
}

type loop struct {
	group group.Group
	queue *admit.Queue
	fn    func(context.Context, int) error

	mu      sync.Mutex
	spans   []*span      // those that may have indexes left, the least recently split first
	left    []*span      // by runners that gave way
	spares  []*task.Task // runners that may still be queued, and have not been advertised
	runners int          // that have a span
}

// A span is the indexes from next up to end. Its runner raises next and then
// reads end; a thief lowers end and then reads next. So they cannot both miss
// that they want the same index, and the loop's lock settles it.
type span struct {
	next, end atomic.Uint64
	offered   bool // in loop.spans; guarded by the loop's lock
	_         park.Pad
}

// assist is the function of every runner but the first.
func (l *loop) assist(ctx context.Context) error {
	var s *span
	l.mu.Lock()
	if n := len(l.left); n > 0 {
		s, l.left = l.left[n-1], l.left[:n-1]
	}
	l.runners++
	l.mu.Unlock()
	if s == nil {
		if s = new(span); !l.refill(s) {
			return nil
		}
		l.addSpare(ctx)
	}
	return l.work(ctx, s)
}

func (l *loop) addSpare(ctx context.Context) {
	if spare := l.group.GoSpare(task.Of(ctx), l.assist); spare != nil { // else the loop is stopping
		l.mu.Lock()
		defer l.mu.Unlock()
		l.spares = append(slices.DeleteFunc(l.spares, (*task.Task).Claimed), spare)
	}
}

func (l *loop) work(ctx context.Context, s *span) error {
	runner, fn, arrivals := task.Of(ctx), l.fn, l.queue.Arrivals()
	for {
		if arrivals.Load() && l.giveWay(runner, s) {
			return nil
		}
		i := s.next.Add(1) - 1
		if i >= s.end.Load() && !l.stillOwns(s, i) {
			if !l.refill(s) {
				// The runners that are still queued will find nothing to do. Left in
				// their deques, they would make the loop wait for whatever is ahead of them.
				l.group.RunQueued(runner)
				return nil
			}
			continue
		}
		if !runner.Undisturbed() {
			if err := errs.FromContext(ctx); err != nil {
				return err
			}
		}
		if err := fn(ctx, int(i)); err != nil {
			return err
		}
	}
}

// giveWay reports whether a runner should return for the sake of outside work, and
// if so leaves its span to the others.
func (l *loop) giveWay(runner *task.Task, s *span) bool {
	if !l.queue.Crowded() {
		return false
	}
	priority := runner.Priority()
	leaves := runner.FreesASeat() && l.queue.HasWorkOf(priority) && l.leave(s)
	if leaves {
		l.addSpare(runner)
		defer l.dismissIfDone(runner)
	}
	if l.queue.HasWorkBelow(priority) { // which free workers would take before they steal
		l.mu.Lock()
		spares := l.spares
		l.spares = nil
		l.mu.Unlock()
		l.queue.Lane(priority).Advertise(spares)
	}
	return leaves
}

// leave gives up a span, unless it is empty or its runner is the last.
func (l *loop) leave(s *span) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.runners == 1 || s.next.Load() >= s.end.Load() {
		return false
	}
	l.runners--
	l.left = append(l.left, s)
	return true
}

// dismissIfDone deals with a spare runner that was queued after the last one had looked.
func (l *loop) dismissIfDone(runner *task.Task) {
	l.mu.Lock()
	done := l.runners == 0
	if l.mu.Unlock(); done {
		l.group.RunQueued(runner)
	}
}

func (l *loop) stillOwns(s *span, i uint64) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return i < s.end.Load()
}

// offer lets others split s. The caller holds the lock, or is the only runner.
func (l *loop) offer(s *span) {
	if !s.offered {
		s.offered = true
		l.spans = append(l.spans, s)
	}
}

// refill moves half of another span into the empty span s, if any has indexes
// left. If not, the runner is done.
func (l *loop) refill(s *span) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	for len(l.spans) > 0 {
		victim := l.spans[0]
		l.spans, victim.offered = l.spans[1:], false
		if from, end := victim.split(); from < end {
			s.next.Store(from)
			s.end.Store(end)
			l.offer(s)
			l.offer(victim)
			return true
		}
	}
	l.runners--
	l.left = nil // all empty by now
	return false
}

// split gives up the far half of s, rounded up, since its runner may be stuck
// in a slow call. The caller holds the loop's lock.
func (s *span) split() (from, end uint64) {
	next, end := s.next.Load(), s.end.Load()
	if next >= end {
		return end, end
	}
	from = next + (end-next)/2
	s.end.Store(from)
	racy.Point()
	if next = s.next.Load(); next > from { // the runner got there first
		from = min(next, end)
		s.end.Store(from)
	}
	return from, end
}
