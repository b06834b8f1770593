package magpie_test

import (
	"context"
	"runtime"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/magpie/magpie"
)

var policies = []magpie.FullPolicy{magpie.Block, magpie.Reject, magpie.DropOldest, magpie.CallerRuns}

func TestTryFormsRefuseAtExactlyQueueSize(t *testing.T) {
	for _, policy := range policies {
		inBubbles(t, magpie.Config{Workers: 1, QueueSize: 3, WhenFull: policy}, func(t *testing.T, r *rig) {
			r.occupy(1)
			for _, priority := range []magpie.Priority{magpie.Low, magpie.Normal, magpie.High} {
				for range 3 {
					require.NoError(t, r.TryGo(r.ctx, nothing, priority))
				}
				assert.ErrorIs(t, r.TryGo(r.ctx, r.mustNotRun, priority), magpie.ErrQueueFull)
				f, err := magpie.TrySubmit(r.ctx, r.Pool, one, priority)
				assert.Nil(t, f)
				assert.ErrorIs(t, err, magpie.ErrQueueFull)
			}
			assert.Equal(t, magpie.Stats{Workers: 1, Queued: 9, Accepted: 10, Rejected: 6}, r.Stats())
		})
	}
}

func TestInsideWorkIgnoresThePolicy(t *testing.T) {
	for _, policy := range policies {
		inBubbles(t, magpie.Config{Workers: 1, QueueSize: 1, WhenFull: policy}, func(t *testing.T, r *rig) {
			r.inside(func(ctx context.Context) {
				for range 100 {
					assert.NoError(t, r.TryGo(ctx, nothing))
					assert.False(t, r.submit(ctx, nothing).Ready())
				}
				assert.Equal(t, 200, r.Stats().Queued)
			})
		})
	}
}

func TestBlockedSubmittersAreAdmittedInOrder(t *testing.T) {
	inBubbles(t, tiny, func(t *testing.T, r *rig) {
		busy := r.occupy(1)
		var ran journal[int]
		impatient, leave := context.WithCancelCause(r.ctx)
		for i := range 50 {
			go func() { assert.NoError(t, r.Go(r.ctx, ran.adding(i))) }()
			synctest.Wait()
			if i%10 == 0 {
				go func() { assertCanceledBy(t, r.Go(impatient, r.mustNotRun), errWhy) }()
				synctest.Wait()
			}
		}
		assert.Equal(t, 54, r.Stats().Blocked)
		leave(errWhy)
		assertCanceledBy(t, r.Go(impatient, r.mustNotRun), errWhy)
		synctest.Wait()
		assert.Equal(t, 49, r.Stats().Blocked)
		busy.open()
		synctest.Wait()
		assert.Equal(t, upTo(50), ran.all())
	})
}

func TestProducersThroughOnePlaceAllReturn(t *testing.T) {
	inBubbles(t, tiny, func(t *testing.T, r *rig) {
		for round := range 200 {
			var wg sync.WaitGroup
			for range 1 + round%50 {
				wg.Go(func() { assert.NoError(t, r.Go(r.ctx, nothing)) })
			}
			wg.Wait()
		}
	})
}

func TestSubmitterThatGivesUpIsEitherRefusedOrRun(t *testing.T) {
	inBubbles(t, tiny, func(t *testing.T, r *rig) {
		for range 300 {
			busy := r.occupy(1)
			require.NoError(t, r.Go(r.ctx, nothing))
			ctx, cancel := context.WithCancel(r.ctx)
			var ran journal[int]
			result := make(chan error)
			go func() { result <- r.Go(ctx, ran.adding(1)) }()
			synctest.Wait()
			cancel()
			r.RunPending(r.ctx) // admits it, unless it has left
			busy.open()
			err := <-result
			synctest.Wait()
			require.Equal(t, err == nil, len(ran.all()) == 1)
		}
	})
}

func TestRejectRefuses(t *testing.T) {
	inBubbles(t, magpie.Config{Workers: 1, QueueSize: 1, WhenFull: magpie.Reject}, func(t *testing.T, r *rig) {
		r.occupy(1)
		require.NoError(t, r.Go(r.ctx, nothing))
		assert.ErrorIs(t, r.Go(r.ctx, r.mustNotRun), magpie.ErrQueueFull)
		assert.ErrorIs(t, errOf(r.ctx, r.submit(r.ctx, r.mustNotRun)), magpie.ErrQueueFull)
	})
}

func TestDropOldestEvictsWithinThePriority(t *testing.T) {
	inBubbles(t, magpie.Config{Workers: 1, QueueSize: 2, WhenFull: magpie.DropOldest}, func(t *testing.T, r *rig) {
		busy := r.occupy(1)
		var ran journal[int]
		r.submit(r.ctx, ran.adding(3), magpie.Low)
		oldest := r.submit(r.ctx, r.mustNotRun)
		require.NoError(t, r.Go(r.ctx, r.mustNotRun))
		r.submit(r.ctx, ran.adding(1))
		assert.ErrorIs(t, errOf(r.ctx, oldest), magpie.ErrDropped)
		assert.Empty(t, r.reported.all())
		r.submit(r.ctx, ran.adding(2))
		assert.Equal(t, []error{magpie.ErrDropped}, r.reported.all())
		busy.open()
		synctest.Wait()
		assert.Equal(t, []int{1, 2, 3}, ran.all())
		assert.EqualValues(t, 2, r.Stats().Dropped)
	})
}

func TestCallerRunsOnTheCaller(t *testing.T) {
	inBubbles(t, magpie.Config{Workers: 1, QueueSize: 1, WhenFull: magpie.CallerRuns}, func(t *testing.T, r *rig) {
		r.occupy(1)
		require.NoError(t, r.Go(r.ctx, nothing))
		f := magpie.Submit(r.ctx, r.Pool, func(ctx context.Context) (int, error) { return fib(ctx, r.Pool, 10) })
		require.True(t, f.Ready())
		got, err := f.Wait(r.ctx)
		assert.NoError(t, err)
		assert.Equal(t, 55, got)
		assert.NoError(t, r.Go(r.ctx, fails))
		assert.Equal(t, []error{errBoom}, r.reported.all())
		assert.Equal(t, 1, r.Stats().Queued)
	})
}

func TestExpiredTasksDoNotKeepALiveOneOut(t *testing.T) {
	for _, policy := range policies {
		inBubbles(t, magpie.Config{Workers: 1, QueueSize: 2, WhenFull: policy}, func(t *testing.T, r *rig) {
			r.occupy(1)
			ctx, cancel := context.WithCancelCause(r.ctx)
			expired := r.submit(ctx, r.mustNotRun)
			r.submit(r.ctx, r.mustNotRun).Interrupt()
			cancel(errWhy)
			assert.NoError(t, r.Go(r.ctx, nothing))
			assert.NoError(t, r.TryGo(r.ctx, nothing))
			assertCanceledBy(t, errOf(r.ctx, expired), errWhy)
			assert.Equal(t, magpie.Stats{Workers: 1, Queued: 2, Accepted: 5, Canceled: 2}, r.Stats())
		})
	}
}

func TestStalledPoolHoldsOnlyItsQueue(t *testing.T) {
	for _, policy := range []magpie.FullPolicy{magpie.Reject, magpie.DropOldest} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, magpie.Config{Workers: 1, WhenFull: policy})
			r.occupy(1)
			before := liveHeap()
			for range 100_000 {
				magpie.Submit(r.ctx, r.Pool, one)
			}
			assert.Less(t, liveHeap()-before, int64(1<<20))
			runtime.KeepAlive(r)
		})
	}
}

func TestHigherPriorityGoesFirst(t *testing.T) {
	inBubbles(t, magpie.Config{Workers: 1}, func(t *testing.T, r *rig) {
		for range 100 { // no earlier traffic may earn a lower one a turn
			busy := r.occupy(1)
			var ran journal[magpie.Priority]
			for _, priority := range []magpie.Priority{magpie.Low, magpie.Normal, magpie.High, magpie.Low, magpie.High} {
				require.NoError(t, r.Go(r.ctx, ran.adding(priority), magpie.Normal, priority))
			}
			busy.open()
			synctest.Wait()
			require.Equal(t, []magpie.Priority{magpie.High, magpie.High, magpie.Normal, magpie.Low, magpie.Low}, ran.all())
		}
	})
}

func TestLowerPrioritiesGetOneTurnIn64(t *testing.T) {
	inBubbles(t, magpie.Config{Workers: 1}, func(t *testing.T, r *rig) {
		busy := r.occupy(1)
		var ran journal[magpie.Priority]
		for i := range 3000 {
			priority := magpie.Low + magpie.Priority(i%3)
			require.NoError(t, r.Go(r.ctx, ran.adding(priority), priority))
		}
		busy.open()
		synctest.Wait()
		order := ran.all()
		for i := range 1900 {
			require.Contains(t, order[i:i+64], magpie.Low)
			require.Contains(t, order[i:i+64], magpie.Normal)
		}
		assert.NotContains(t, order[1100:], magpie.High)
	})
}
