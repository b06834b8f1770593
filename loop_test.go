package magpie_test

import (
	"context"
	"math"
	"runtime"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/magpie/magpie"
)

func TestForVisitsEachIndexOnce(t *testing.T) {
	for _, c := range []magpie.Config{tiny, {Workers: 5}} {
		insideAndOutside(t, c, func(t *testing.T, r *rig, ctx context.Context) {
			for _, n := range append(upTo(100), 10_000) {
				visits := make([]atomic.Int32, n)
				assert.NoError(t, magpie.For(ctx, r.Pool, n, func(_ context.Context, i int) error {
					if visits[i].Add(1); i%7 == 0 {
						runtime.Gosched()
					}
					return nil
				}))
				for i := range visits {
					require.EqualValues(t, 1, visits[i].Load(), "%d of %d", i, n)
				}
			}
		})
	}
}

func TestMapKeepsOrder(t *testing.T) {
	insideAndOutside(t, magpie.Config{Workers: 3}, func(t *testing.T, r *rig, ctx context.Context) {
		for _, n := range []int{0, 1, 1000} {
			got, err := magpie.Map(ctx, r.Pool, upTo(n), identity)
			assert.NoError(t, err)
			assert.Equal(t, upTo(n), got)
		}
	})
}

func TestForUsesEveryWorkerWhereverTheCostIs(t *testing.T) {
	insideAndOutside(t, magpie.Config{Workers: 100}, func(t *testing.T, r *rig, ctx context.Context) {
		if !r.stealing() {
			return
		}
		for _, shape := range [][2]int{{100, 0}, {20_000, 0}, {20_000, 7000}, {20_000, 19_900}} {
			n, first := shape[0], shape[1]
			start := time.Now()
			assert.NoError(t, magpie.For(ctx, r.Pool, n, func(_ context.Context, i int) error {
				if i >= first && i < first+100 {
					time.Sleep(time.Second)
				}
				return nil
			}))
			assert.Equal(t, time.Second, time.Since(start), "%v", shape)
		}
	})
}

func TestLoopReturnsTheFailureOnceNothingRuns(t *testing.T) {
	insideAndOutside(t, magpie.Config{Workers: 4}, func(t *testing.T, r *rig, ctx context.Context) {
		for _, bad := range []int{0, 50, 99} {
			for _, fail := range []taskFunc{fails, panics} {
				var running atomic.Int32
				out, err := magpie.Map(ctx, r.Pool, upTo(100), func(ctx context.Context, i int) (int, error) {
					running.Add(1)
					defer running.Add(-1)
					if i == bad {
						return 0, fail(ctx)
					}
					defer time.Sleep(time.Second)
					return i, magpie.Sleep(ctx, time.Second)
				})
				assert.Nil(t, out)
				assert.ErrorIs(t, err, errBoom)
				assert.Zero(t, running.Load())
			}
		}
	})
}

func TestHugeLoopStopsMidway(t *testing.T) {
	insideAndOutside(t, magpie.Config{Workers: 3}, func(t *testing.T, r *rig, outer context.Context) {
		ctx, cancel := context.WithCancelCause(outer)
		defer cancel(nil)
		assertCanceledBy(t, magpie.For(ctx, r.Pool, math.MaxInt, func(_ context.Context, i int) error {
			if i == 1000 {
				cancel(errWhy)
			}
			return nil
		}), errWhy)
		assert.Equal(t, errBoom, magpie.For(outer, r.Pool, math.MaxInt, func(_ context.Context, i int) error {
			if i == 1000 {
				return errBoom
			}
			return nil
		}))
		assert.Less(t, r.Stats().Accepted, uint64(20), "tasks go with workers, not items")
	})
}

func TestLoopIsAdmittedWholeOrNotAtAll(t *testing.T) {
	inBubbles(t, magpie.Config{Workers: 1, QueueSize: 1, WhenFull: magpie.Reject}, func(t *testing.T, r *rig) {
		var calls atomic.Int32
		count := func(context.Context, int) error { calls.Add(1); return nil }
		assert.NoError(t, magpie.For(r.ctx, r.Pool, 100, count))
		r.settled()
		r.occupy(2)
		assert.ErrorIs(t, magpie.For(r.ctx, r.Pool, 100, count), magpie.ErrQueueFull)
		assert.EqualValues(t, 100, calls.Load())
	})
}

func TestEverythingNestsInEverything(t *testing.T) {
	for _, c := range []magpie.Config{tiny, {Workers: 4}} {
		insideAndOutside(t, c, func(t *testing.T, r *rig, ctx context.Context) {
			var leaves atomic.Int32
			var nest func(ctx context.Context, depth int) error
			nest = func(ctx context.Context, depth int) error {
				if depth == 0 {
					leaves.Add(1)
					return nil
				}
				next := func(ctx context.Context) error { return nest(ctx, depth-1) }
				item := func(ctx context.Context, _ int) (int, error) { return 0, next(ctx) }

				g := magpie.NewGroup(ctx, r.Pool, magpie.GroupConfig{Limit: 1})
				_, _ = g.Go(ctx, next), g.Go(ctx, next)
				assert.NoError(t, g.Wait(ctx))
				_, err := magpie.Map(ctx, r.Pool, upTo(2), item)
				assert.NoError(t, err)
				_, errs := collect(magpie.Stream(ctx, r.Pool, counting(2), 2, item))
				assert.Empty(t, errs)
				_, err = magpie.Recurse(ctx, r.Pool, 1, func(f *magpie.Fork[int, int], n int) (int, error) {
					if n == 0 {
						return item(f.Context(), 0)
					}
					_, _, err := f.Join(0, 0)
					return 0, err
				})
				assert.NoError(t, err)
				return errOf(ctx, r.submit(ctx, next))
			}
			assert.NoError(t, nest(ctx, 3))
			assert.EqualValues(t, 9*9*9, leaves.Load())
		})
	}
}

func TestFinishedLoopIsNotHeldUpByLaterWork(t *testing.T) {
	inBubbles(t, magpie.Config{Workers: 1}, func(t *testing.T, r *rig) {
		for i := range 200 { // enough for the shared queue to have its turn first
			later := r.gate()
			assert.NoError(t, magpie.For(r.ctx, r.Pool, 2, func(ctx context.Context, _ int) error {
				return r.Go([]context.Context{r.ctx, ctx}[i%3/2], later.task)
			}))
			later.open()
			synctest.Wait()
		}
	})
}

func TestGoexitPassesThroughALoopOnlyOnceNothingRuns(t *testing.T) {
	inBubbles(t, magpie.Config{Workers: 2}, func(t *testing.T, r *rig) {
		var running atomic.Int32
		assert.ErrorIs(t, errOf(r.ctx, r.submit(r.ctx, func(ctx context.Context) error {
			defer func() { assert.Zero(t, running.Load()) }()
			return magpie.For(ctx, r.Pool, 2, func(ctx context.Context, i int) error {
				running.Add(1)
				defer running.Add(-1)
				time.Sleep(time.Duration(1+i) * time.Second)
				return exits(ctx)
			})
		})), magpie.ErrGoexit)
	})
}
