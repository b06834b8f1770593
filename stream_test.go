package magpie_test

import (
	"context"
	"errors"
	"iter"
	"math"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/magpie/magpie"
)

func counting(n int) iter.Seq[int] {
	return func(yield func(int) bool) {
		for i := 0; i < n && yield(i); i++ {
		}
	}
}

func identity(_ context.Context, i int) (int, error) { return i, nil }

func collect(seq iter.Seq2[int, error]) (values []int, errs []error) {
	values = []int{}
	for v, err := range seq {
		if err != nil {
			errs = append(errs, err)
		} else {
			values = append(values, v)
		}
	}
	return values, errs
}

func TestStreamKeepsOrderWithinItsWindow(t *testing.T) {
	for _, c := range []magpie.Config{tiny, {Workers: 8}} {
		insideAndOutside(t, c, func(t *testing.T, r *rig, ctx context.Context) {
			for _, size := range [][2]int{{0, 0}, {1, 0}, {300, 0}, {50, 1}, {50, 4}, {50, math.MaxInt}} {
				n, window := size[0], size[1]
				var inFlight peak
				in := func(yield func(int) bool) {
					for i := range n {
						inFlight.add(1)
						yield(i)
					}
				}
				got := []int{}
				for v, err := range magpie.Stream(ctx, r.Pool, in, window, func(ctx context.Context, i int) (int, error) {
					return i, magpie.Sleep(ctx, time.Duration(1+i*7%5))
				}) {
					assert.NoError(t, err)
					inFlight.add(-1)
					got = append(got, v)
				}
				assert.Equal(t, upTo(n), got)
				if window > 0 {
					assert.LessOrEqual(t, inFlight.most, window)
				}
			}
		})
	}
}

func TestStreamYieldsAFailureInItsPlace(t *testing.T) {
	insideAndOutside(t, magpie.Config{Workers: 2}, func(t *testing.T, r *rig, ctx context.Context) {
		for _, bad := range []int{0, 5, 9} {
			for _, fail := range []taskFunc{fails, panics} {
				i := 0
				for v, err := range magpie.Stream(ctx, r.Pool, counting(10), 4, func(ctx context.Context, i int) (int, error) {
					if i == bad {
						return 0, fail(ctx)
					}
					return i, magpie.Sleep(ctx, time.Second)
				}) {
					if i == bad {
						assert.ErrorIs(t, err, errBoom)
					} else if assert.NoError(t, err) {
						assert.Equal(t, i, v)
					}
					i++
				}
				assert.Equal(t, 10, i)
			}
		}
	})
}

func TestLeavingAStreamInterruptsAndJoinsTheRest(t *testing.T) {
	insideAndOutside(t, magpie.Config{Workers: 4}, func(t *testing.T, r *rig, ctx context.Context) {
		var running atomic.Int32
		seq := magpie.Stream(ctx, r.Pool, counting(1000), 10, func(ctx context.Context, i int) (int, error) {
			running.Add(1)
			defer running.Add(-1)
			defer time.Sleep(time.Second)
			if i > 0 {
				assertCanceledBy(t, untilInterrupted(ctx), magpie.ErrInterrupted)
			}
			return i, nil
		})
		for _, err := range seq {
			assert.NoError(t, err)
			break
		}
		assert.Zero(t, running.Load())
		assert.Panics(t, func() {
			for _, err := range seq {
				assert.NoError(t, err)
				panic(errBoom)
			}
		})
		assert.Zero(t, running.Load())
	})
}

func TestStreamYieldsAnEndedContextOnce(t *testing.T) {
	insideAndOutside(t, magpie.Config{Workers: 2}, func(t *testing.T, r *rig, ctx context.Context) {
		ctx, cancel := context.WithCancelCause(ctx)
		defer cancel(nil)
		for _, want := range [][2]int{{6, 6 + 7}, {0, 0}} { // the window may hold seven more that had succeeded
			var errs []error
			values := 0
			for v, err := range magpie.Stream(ctx, r.Pool, counting(100), 8, identity) {
				if err != nil {
					errs = append(errs, err)
				} else if values++; v == 5 {
					cancel(errWhy)
				}
			}
			assert.True(t, want[0] <= values && values <= want[1], "%d values", values)
			if assert.Len(t, errs, 1) {
				assertCanceledBy(t, errs[0], errWhy)
			}
		}
	})
}

func TestStreamYieldsARefusalAfterTheAcceptedItems(t *testing.T) {
	inBubbles(t, magpie.Config{Workers: 1, QueueSize: 3, WhenFull: magpie.Reject}, func(t *testing.T, r *rig) {
		time.AfterFunc(time.Second, r.occupy(1).open)
		values, errs := collect(magpie.Stream(r.ctx, r.Pool, counting(10), 5, identity))
		assert.Equal(t, upTo(3), values)
		assert.Equal(t, []error{magpie.ErrQueueFull}, errs)

		values, errs = collect(magpie.Stream(r.ctx, r.Pool, counting(100), 0, identity))
		assert.Equal(t, upTo(100), values, "the default window fits the queue")
		assert.Empty(t, errs)
	})
}

func TestStreamMemoryIsFlat(t *testing.T) {
	insideAndOutside(t, magpie.Config{Workers: 2}, func(t *testing.T, r *rig, ctx context.Context) {
		const n = 50_000
		before := liveHeap()
		for v, err := range magpie.Stream(ctx, r.Pool, counting(n), 0, identity) {
			if v == n-1 || err != nil {
				assert.NoError(t, err)
				assert.Less(t, liveHeap()-before, int64(1<<20))
			}
		}
	})
}

func TestStreamCutShortByItsSourceStillYieldsTheEndedContext(t *testing.T) {
	insideAndOutside(t, tiny, func(t *testing.T, r *rig, ctx context.Context) {
		ctx, cancel := context.WithCancelCause(ctx)
		defer cancel(nil)
		_, errs := collect(magpie.Stream(ctx, r.Pool, func(yield func(int) bool) {
			yield(0)
			cancel(errWhy)
		}, 1, identity))
		assertCanceledBy(t, errors.Join(errs...), errWhy)
	})
}

func TestStreamYieldsFinishedItemsBeforeAnEndedContext(t *testing.T) {
	inBubbles(t, magpie.Config{Workers: 12}, func(t *testing.T, r *rig) {
		ctx, cancel := context.WithTimeout(r.ctx, time.Hour)
		defer cancel()
		quiet := func(yield func(int) bool) {
			for i := 0; i < 12 && yield(i); i++ {
			}
			<-ctx.Done()
		}
		values, errs := collect(magpie.Stream(ctx, r.Pool, quiet, 20, func(ctx context.Context, i int) (int, error) {
			if i == 10 {
				return 0, untilInterrupted(ctx)
			}
			return i, aSecond(ctx)
		}))
		assert.Equal(t, upTo(10), values)
		assert.Equal(t, []error{context.DeadlineExceeded}, errs)
	})
}
