package magpie

// A loop is a group of runners, each working through a span of indexes. A new
// or idle runner takes the far half of another's span. Every runner that starts
// while indexes are left queues one more, so there come to be as many as there
// are workers to take them.
//
// A runner claims one index at a time, with an atomic add on a cache line of
// its own. Claiming a chunk would save some nanoseconds, but would hide the rest
// of the chunk behind one slow item, and no chunk size suits every body.

import (
	"cmp"
	"context"
	"math"
	"sync"
	"sync/atomic"
)

// For calls fn for each i from 0 up to but excluding n, in parallel and in no
// particular order. It divides the work as it goes, so there is no grain size
// to tune, whether fn takes nanoseconds, varies wildly, or sleeps.
//
// The loop is admitted as one task, whole or not at all. When a call fails or
// ctx ends, running calls are interrupted and no more are made. For returns the
// first failure, and only once no call is still running.
func For(ctx context.Context, p *Pool, n int, fn func(ctx context.Context, i int) error) error {
	if err := cmp.Or(p.check(ctx), checkFunc(fn == nil), checkRange("n", n, 0, math.MaxInt)); err != nil || n == 0 {
		return p.refusal(err)
	}
	l := &loop{group: NewGroup(ctx, p, GroupConfig{}), fn: fn}
	_ = l.group.Go(ctx, func(ctx context.Context) error { // Wait returns a refusal
		s := new(span)
		s.end.Store(uint64(n))
		l.offer(s)
		return l.work(ctx, s)
	})
	return l.group.Wait(ctx)
}

// Map calls fn on every element of in, as [For] does, and returns the results
// in the same order. With an error it returns a nil slice.
func Map[In, Out any](ctx context.Context, p *Pool, in []In, fn func(context.Context, In) (Out, error)) ([]Out, error) {
	if err := checkFunc(fn == nil); err != nil {
		return nil, p.refusal(err)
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

type loop struct {
	group *Group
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
	_         cacheLinePad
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
	runner, fn := ctx.(*task), l.fn
	for {
		i := s.next.Add(1) - 1
		if i >= s.end.Load() && !l.stillOwns(s, i) {
			if !l.refill(s) {
				l.dismissSpare(runner.worker)
				return nil
			}
			continue
		}
		if !runner.undisturbed() {
			if err := contextError(ctx); err != nil {
				return err
			}
		}
		if err := fn(ctx, int(i)); err != nil {
			return err
		}
	}
}

// dismissSpare runs the runner that is still queued, if any, which will find
// nothing to do. Otherwise For would wait for whatever is queued ahead of it.
func (l *loop) dismissSpare(w *worker) {
	if spare := l.group.claimQueued(&l.group.first, w); spare != nil {
		w.runNested(spare)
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
	racy()
	if next = s.next.Load(); next > from { // the runner got there first
		from = min(next, end)
		s.end.Store(from)
	}
	return from, end
}
