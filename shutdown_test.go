package magpie_test

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/magpie/magpie"
)

func underBothShutdowns(t *testing.T, c magpie.Config, test func(*testing.T, *rig, func(context.Context) error)) {
	t.Run("Shutdown", func(t *testing.T) {
		inBubbles(t, c, func(t *testing.T, r *rig) { test(t, r, r.Shutdown) })
	})
	t.Run("ShutdownNow", func(t *testing.T) {
		inBubbles(t, c, func(t *testing.T, r *rig) {
			test(t, r, func(ctx context.Context) error { _, err := r.ShutdownNow(ctx); return err })
		})
	})
}

func TestShutdownRefusesAndReleases(t *testing.T) {
	underBothShutdowns(t, tiny, func(t *testing.T, r *rig, shutdown func(context.Context) error) {
		busy := r.occupy(2)
		var wg sync.WaitGroup
		for range 10 {
			wg.Go(func() { assert.ErrorIs(t, r.Go(r.ctx, r.mustNotRun), magpie.ErrShutdown) })
		}
		synctest.Wait()
		ctx, cancel := context.WithTimeout(r.ctx, time.Second)
		defer cancel()
		assert.ErrorIs(t, shutdown(ctx), context.DeadlineExceeded)
		wg.Wait()
		<-r.Closing()
		assert.ErrorIs(t, r.Go(r.ctx, r.mustNotRun, magpie.Low), magpie.ErrShutdown)
		assert.ErrorIs(t, errOf(r.ctx, r.submit(r.ctx, r.mustNotRun)), magpie.ErrShutdown)
		assert.ErrorIs(t, r.Resize(2), magpie.ErrShutdown)
		assert.NotErrorIs(t, r.Go(r.ctx, r.mustNotRun), context.Canceled)

		busy.open()
		assert.Zero(t, r.settled().Workers, "the drain goes on")
		assert.NoError(t, shutdown(ctx))
	})
}

func TestShutdownLetsAGrowingTreeFinish(t *testing.T) {
	inBubbles(t, magpie.Config{Workers: 3}, func(t *testing.T, r *rig) {
		var leaves atomic.Int32
		var grow func(depth int) taskFunc
		grow = func(depth int) taskFunc {
			return func(ctx context.Context) error {
				if <-r.Closing(); depth == 0 {
					leaves.Add(1)
					return nil
				}
				r.submit(ctx, grow(depth-1))
				return r.Go(ctx, grow(depth-1))
			}
		}
		require.NoError(t, r.Go(r.ctx, grow(10)))
		require.NoError(t, r.Shutdown(r.ctx))
		assert.EqualValues(t, 1024, leaves.Load())
	})
}

func TestShutdownNowDropsTheQueuedAndInterruptsTheRunning(t *testing.T) {
	inBubbles(t, magpie.Config{Workers: 2}, func(t *testing.T, r *rig) {
		var queued []*magpie.Future[int]
		require.NoError(t, r.Go(r.ctx, func(ctx context.Context) error {
			assertCanceledBy(t, untilInterrupted(ctx), magpie.ErrShutdown)
			return nil
		}))
		running := r.submit(r.ctx, func(ctx context.Context) error {
			queued = append(queued, r.submit(ctx, r.mustNotRun))
			assert.NoError(t, r.Go(ctx, r.mustNotRun))
			<-ctx.Done()
			assert.ErrorIs(t, r.Go(ctx, r.mustNotRun), magpie.ErrShutdown)
			assert.ErrorIs(t, errOf(r.ctx, r.submit(magpie.Detach(ctx), r.mustNotRun)), magpie.ErrShutdown)
			return errBoom
		})
		synctest.Wait()
		var told journal[error]
		var wg sync.WaitGroup
		for i := range 10 {
			f := r.submit(r.ctx, r.mustNotRun, magpie.Low+magpie.Priority(i%3))
			queued = append(queued, f)
			f.OnDone(func(_ int, err error) { told.add(err) })
			wg.Go(func() { told.add(errOf(r.ctx, f)) })
			wg.Go(func() { <-f.Done() })
		}
		require.NoError(t, r.Go(r.ctx, r.mustNotRun))

		dropped, err := r.ShutdownNow(r.ctx)
		assert.NoError(t, err)
		assert.Equal(t, 13, dropped)
		wg.Wait()
		for _, f := range queued {
			told.add(errOf(r.ctx, f))
		}
		assert.Len(t, told.all(), 31)
		for _, err := range told.all() {
			assert.Equal(t, magpie.ErrShutdown, err)
		}
		assert.Equal(t, errBoom, errOf(r.ctx, running))
		assert.Empty(t, r.reported.all())
		assert.EqualValues(t, 13, r.Stats().Dropped)
	})
}

func TestShutdownNowReachesAGoTaskThatOnlyPolls(t *testing.T) {
	inBubbles(t, magpie.Config{Workers: 1}, func(t *testing.T, r *rig) {
		require.NoError(t, r.Go(r.ctx, func(ctx context.Context) error {
			for ctx.Err() == nil {
				time.Sleep(time.Second)
			}
			return context.Cause(ctx)
		}))
		synctest.Wait()
		_, err := r.ShutdownNow(r.ctx)
		assert.NoError(t, err)
		require.Len(t, r.reported.all(), 1)
		assertCanceledBy(t, r.reported.all()[0], magpie.ErrShutdown)
	})
}

func TestShutdownInsideTakesEffectWithoutWaiting(t *testing.T) {
	underBothShutdowns(t, tiny, func(t *testing.T, r *rig, shutdown func(context.Context) error) {
		assert.ErrorIs(t, errOf(r.ctx, r.submit(r.ctx, shutdown)), magpie.ErrDeadlock)
		assert.Zero(t, r.settled().Workers)
	})
}

func TestShutdownWaitsForVolunteersAndCallbacks(t *testing.T) {
	for _, finish := range []func(*rig, *magpie.Future[int]){
		func(r *rig, _ *magpie.Future[int]) { r.RunPending(r.ctx) },
		func(_ *rig, f *magpie.Future[int]) { f.Interrupt() },
	} {
		underBothShutdowns(t, tiny, func(t *testing.T, r *rig, shutdown func(context.Context) error) {
			busy, slow := r.occupy(1), r.gate()
			f := r.submit(r.ctx, nothing)
			f.OnDone(func(int, error) { <-slow.c })
			go finish(r, f)
			synctest.Wait()
			busy.open()
			stopped := started(r.ctx, shutdown)
			synctest.Wait()
			assert.False(t, stopped.Ready())
			slow.open()
			assert.NoError(t, errOf(r.ctx, stopped))
		})
	}
}

func TestConcurrentShutdownsAccountForEveryTask(t *testing.T) {
	for round := range 40 {
		inBubbles(t, magpie.Config{Workers: 2, QueueSize: 4, WhenFull: policies[round%4]}, func(t *testing.T, r *rig) {
			var accepted, ran, dropped atomic.Int64
			var wg sync.WaitGroup
			for range 32 {
				wg.Go(func() {
					for range 20 {
						if r.Go(r.ctx, func(context.Context) error { ran.Add(1); return nil }) == nil {
							accepted.Add(1)
						}
					}
				})
			}
			for i := range 1 + round%3 {
				wg.Go(func() {
					if relax(20 * round); i == 0 {
						assert.NoError(t, r.Shutdown(r.ctx))
						return
					}
					n, err := r.ShutdownNow(r.ctx)
					assert.NoError(t, err)
					dropped.Add(int64(n))
				})
			}
			wg.Wait()
			assert.Equal(t, accepted.Load(), ran.Load()+dropped.Load()+int64(len(r.reported.all())))
			assert.EqualValues(t, 32*20-accepted.Load(), r.Stats().Rejected)
		})
	}
}

// A stallingContext holds up the first look at a task's context until the task has finished.
type stallingContext struct {
	context.Context
	resume chan struct{}
}

func (c stallingContext) Done() <-chan struct{} { <-c.resume; return nil }

func TestShutdownNowMeetsTheFirstLookAtAFinishedContext(t *testing.T) {
	for range 50 {
		synctest.Test(t, func(t *testing.T) {
			r, late := newRig(t, tiny), stallingContext{t.Context(), make(chan struct{})}
			var wg sync.WaitGroup
			for range 50 {
				assert.NoError(t, r.run(late, func(ctx context.Context) error {
					wg.Go(func() { <-ctx.Done() })
					synctest.Wait()
					return nil
				}))
			}
			close(late.resume)
			for range 50 {
				must(r.ShutdownNow(r.ctx))
			}
			wg.Wait()
		})
	}
}
