// Package span shares a range of indexes among the seats of a pool.
//
// A loop is a group of runners, each working through a span of indexes. A new
// or idle runner takes the far half of another's span. Every runner that starts
// while indexes are left queues one more, so there come to be as many as there
// are seats to take them.
//
// A runner claims one index at a time, with an atomic add on a cache line of
// its own. Claiming a chunk would save some nanoseconds, but would hide the rest
// of the chunk behind one slow item, and no chunk size suits every body.
package span

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/magpie/magpie/internal/errs"
	"github.com/magpie/magpie/internal/group"
	"github.com/magpie/magpie/internal/park"
	"github.com/magpie/magpie/internal/racy"
	"github.com/magpie/magpie/internal/task"
)

// For implements magpie.For, for n above zero.
func For(ctx context.Context, s group.Scheduler, n int, fn func(context.Context, int) error) error {
	l := &loop{fn: fn}
	l.group.Init(ctx, s, 0, false)
	_ = l.group.Go(ctx, func(ctx context.Context) error { // Wait returns a refusal
		s := new(span)
		s.end.Store(uint64(n))
		l.offer(s)
		return l.work(ctx, s)
	})
	return l.group.Wait(ctx)
}

type loop struct {
	group group.Group
	fn    func(context.Context, int) error

	mu    sync.Mutex
	spans []*span // those that may have indexes left, the least recently split first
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
	if s := new(span); l.refill(s) {
		return l.work(ctx, s)
	}
	return nil
}

func (l *loop) work(ctx context.Context, s *span) error {
	_ = l.group.Go(ctx, l.assist) // refused only if ctx has ended too
	runner, fn := task.Of(ctx), l.fn
	for {
		i := s.next.Add(1) - 1
		if i >= s.end.Load() && !l.stillOwns(s, i) {
			if !l.refill(s) {
				// The runner that is still queued will find nothing to do. Left in
				// its deque, it would make the loop wait for whatever is ahead of it.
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

// refill moves half of another span into the empty span s, if any has indexes left.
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
