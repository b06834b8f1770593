package magpie_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/magpie/magpie"
)

type interval struct{ from, to int }

// shapes say where to split an interval of more than one leaf.
var shapes = map[string]func(interval) int{
	"balanced":   func(i interval) int { return (i.from + i.to) / 2 },
	"left comb":  func(i interval) int { return i.to - 1 },
	"right comb": func(i interval) int { return i.from + 1 },
}

// countLeaves recurses over n leaves, and checks that Join keeps its results apart.
func countLeaves(ctx context.Context, r *rig, n int, shape string, leaf func(context.Context, int) error) (int, error) {
	split := shapes[shape]
	all, err := magpie.Recurse(ctx, r.Pool, interval{0, n}, func(f *magpie.Fork[interval, interval], in interval) (interval, error) {
		if in.to-in.from == 1 {
			return in, leaf(f.Context(), in.from)
		}
		mid := split(in)
		left, right, err := f.Join(interval{in.from, mid}, interval{mid, in.to})
		if err == nil && left.to != right.from {
			r.t.Errorf("joined %v and %v", left, right)
		}
		return interval{left.from, right.to}, err
	})
	return all.to - all.from, err
}

func TestRecurseVisitsEachLeafOnce(t *testing.T) {
	for _, c := range []magpie.Config{tiny, {Workers: 4}} {
		insideAndOutside(t, c, func(t *testing.T, r *rig, ctx context.Context) {
			for shape := range shapes {
				for _, n := range []int{1, 2, 5000} {
					var visits atomic.Int32
					got, err := countLeaves(ctx, r, n, shape, func(context.Context, int) error { visits.Add(1); return nil })
					assert.NoError(t, err)
					assert.Equal(t, n, got)
					assert.EqualValues(t, n, visits.Load())
				}
			}
		})
	}
}

func TestRecurseSharesSlowLeavesOfAnyShape(t *testing.T) {
	insideAndOutside(t, magpie.Config{Workers: 8}, func(t *testing.T, r *rig, ctx context.Context) {
		if !r.stealing() {
			return
		}
		for shape := range shapes {
			start := time.Now()
			_, err := countLeaves(ctx, r, 128, shape, func(ctx context.Context, _ int) error { return magpie.Sleep(ctx, time.Second) })
			assert.NoError(t, err)
			assert.LessOrEqual(t, time.Since(start), 32*time.Second, shape) // 16 at best, 128 in series
		}
	})
}

func TestRecurseReturnsTheFailureOnceNothingRuns(t *testing.T) {
	insideAndOutside(t, magpie.Config{Workers: 4}, func(t *testing.T, r *rig, ctx context.Context) {
		for shape := range shapes {
			for _, bad := range []int{0, 31, 63} {
				for _, fail := range []taskFunc{fails, panics} {
					var running atomic.Int32
					got, err := countLeaves(ctx, r, 64, shape, func(ctx context.Context, i int) error {
						running.Add(1)
						defer running.Add(-1)
						if i == bad {
							return fail(ctx)
						}
						defer time.Sleep(time.Second)
						return magpie.Sleep(ctx, time.Second)
					})
					assert.Zero(t, got)
					assert.ErrorIs(t, err, errBoom)
					assert.Zero(t, running.Load())
				}
			}
		}
	})
}

func TestRecurseKeepsAFailureThatIsSwallowed(t *testing.T) {
	r := newRig(t, magpie.Config{})
	_, err := magpie.Recurse(r.ctx, r.Pool, 1, func(f *magpie.Fork[int, int], n int) (int, error) {
		if n == 0 {
			return 0, errBoom
		}
		for range 2 {
			_, _, err := f.Join(0, 0)
			assert.Equal(t, errBoom, err)
		}
		return 1, nil
	})
	assert.Equal(t, errBoom, err)
}

// The leaves are quick at first, so that polls are far apart when they turn slow.
func TestRecurseStopsMidway(t *testing.T) {
	insideAndOutside(t, tiny, func(t *testing.T, r *rig, outer context.Context) {
		for _, pause := range []time.Duration{0, time.Second} {
			ctx, cancel := context.WithCancelCause(outer)
			late := 0
			_, err := countLeaves(ctx, r, 1<<30, "balanced", func(_ context.Context, i int) error {
				if i == 10_000 {
					cancel(errWhy)
				}
				if i >= 10_000 {
					late++
					time.Sleep(pause)
				}
				return nil
			})
			cancel(nil)
			assertCanceledBy(t, err, errWhy)
			assert.LessOrEqual(t, late, map[time.Duration]int{0: 256, time.Second: 1}[pause])
		}
	})
}

func TestJoinsMostlyAllocateNothing(t *testing.T) {
	r := newRig(t, magpie.Config{Workers: 2})
	const joins = 1_346_268
	assert.Less(t, testing.AllocsPerRun(1, func() {
		got, err := magpie.Recurse(r.ctx, r.Pool, 30, fibFork)
		require.NoError(t, err)
		require.Equal(t, 832_040, got)
	})/joins, 0.01)
}

func TestJoinHasNoLimitOnDepth(t *testing.T) {
	r := newRig(t, magpie.Config{Workers: 2})
	for _, shape := range []string{"left comb", "right comb"} {
		got, err := countLeaves(r.ctx, r, 150_000, shape, func(context.Context, int) error { return nil })
		assert.NoError(t, err)
		assert.Equal(t, 150_000, got)
	}
}

// Time stands still in a bubble, so the cheap leaves use up the forks allowed.
func TestRecurseSharesSlowLeavesThatFollowCheapOnes(t *testing.T) {
	inBubbles(t, magpie.Config{Workers: 4}, func(t *testing.T, r *rig) {
		for from := 0; r.stealing() && from < 1024; from += 16 {
			var running peak
			_, err := countLeaves(r.ctx, r, 1024, "balanced", func(_ context.Context, i int) error {
				if from <= i && i < from+16 {
					running.add(1)
					time.Sleep(time.Second)
					running.add(-1)
				}
				return nil
			})
			assert.NoError(t, err)
			assert.Greater(t, running.most, 1, "from leaf %d", from)
		}
	})
}

func TestJoinWaitsForAHalfThatARecoveredPanicLeftBehind(t *testing.T) {
	const root, recovers, panicking, slow, quick = 0, 1, 2, 3, 4
	inBubbles(t, magpie.Config{Workers: 4}, func(t *testing.T, r *rig) {
		var running atomic.Int32
		_, err := magpie.Recurse(r.ctx, r.Pool, root, func(f *magpie.Fork[int, int], n int) (_ int, err error) {
			switch n {
			case root:
				_, _, err = f.Join(recovers, quick)
				assert.Zero(t, running.Load())
			case recovers:
				defer func() { _ = recover() }()
				time.Sleep(time.Second)
				_, _, err = f.Join(panicking, slow)
			case panicking:
				time.Sleep(time.Second)
				panic(errBoom)
			case slow:
				running.Add(1)
				time.Sleep(time.Minute)
				running.Add(-1)
			}
			return 0, err
		})
		assert.NoError(t, err)
	})
}

func TestPanicOrExitLeavesJoinOnlyOnceTheOtherHalfHasStopped(t *testing.T) {
	for shape, split := range shapes {
		for _, crash := range []taskFunc{panics, exits} {
			inBubbles(t, magpie.Config{Workers: 4}, func(t *testing.T, r *rig) {
				var running [64]atomic.Bool
				start := time.Now()
				err := errOf(r.ctx, r.submit(r.ctx, func(ctx context.Context) error {
					_, err := magpie.Recurse(ctx, r.Pool, interval{0, len(running)}, func(f *magpie.Fork[interval, int], in interval) (int, error) {
						defer func() {
							for i := in.from; i < in.to; i++ {
								assert.False(t, running[i].Load(), "%s: %v was released under leaf %d", shape, in, i)
							}
						}()
						if in.to-in.from > 1 {
							_, _, err := f.Join(interval{in.from, split(in)}, interval{split(in), in.to})
							return 0, err
						}
						running[in.from].Store(true)
						defer running[in.from].Store(false)
						if time.Sleep(time.Second); in.from == 0 {
							return 0, crash(f.Context())
						}
						defer time.Sleep(time.Second)
						return 0, untilInterrupted(f.Context())
					})
					return err
				}))
				assert.True(t, errors.Is(err, errBoom) || errors.Is(err, magpie.ErrGoexit), "%v", err)
				assert.Less(t, time.Since(start), time.Minute)
			})
		}
	}
}

func TestRecoveredPanicDoesNotFailTheRecursion(t *testing.T) {
	inBubbles(t, magpie.Config{Workers: 4}, func(t *testing.T, r *rig) {
		const root, panicking = -1, -2
		got, err := magpie.Recurse(r.ctx, r.Pool, root, func(f *magpie.Fork[int, int], n int) (int, error) {
			switch n {
			case root:
				assert.Panics(t, func() { _, _, _ = f.Join(panicking, 20) })
				a, b, err := f.Join(0, 1)
				return a + b, err
			case panicking:
				time.Sleep(10 * time.Second)
				panic(errBoom)
			case 0, 1:
				return 1, aSecond(f.Context())
			}
			a, b, err := f.Join(n-1, n-2)
			return a + b, err
		})
		assert.NoError(t, err)
		assert.Equal(t, 2, got)
	})
}
