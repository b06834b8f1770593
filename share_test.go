package magpie_test

// This file tests how loops and inside work make way for other work.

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

// longLoop starts a For of one-second items, inside a task of some priority or, with
// none, outside. It returns the loop, and a gauge of the calls that are running.
func (r *rig) longLoop(n int, opts ...magpie.Option) (*magpie.Future[int], *atomic.Int32) {
	running, visits := new(atomic.Int32), make([]atomic.Int32, n)
	loop := func(ctx context.Context) error {
		defer func() {
			for i := range visits {
				assert.EqualValues(r.t, 1, visits[i].Load(), "item %d", i)
			}
		}()
		return magpie.For(ctx, r.Pool, n, func(ctx context.Context, i int) error {
			visits[i].Add(1)
			running.Add(1)
			defer running.Add(-1)
			return aSecond(ctx)
		})
	}
	defer time.Sleep(time.Second / 2)
	if opts == nil {
		return started(r.ctx, loop), running
	}
	return r.submit(r.ctx, loop, opts...), running
}

func TestLoopGivesWayBetweenItemsAndWidensAgain(t *testing.T) {
	for _, c := range []struct {
		loop     []magpie.Option
		newcomer magpie.Priority
	}{
		{nil, magpie.High}, {nil, magpie.Normal}, {[]magpie.Option{magpie.Normal}, magpie.Normal},
		{[]magpie.Option{magpie.High}, magpie.High}, {[]magpie.Option{magpie.Low}, magpie.Low}, {[]magpie.Option{magpie.Low}, magpie.Normal},
	} {
		inBubbles(t, magpie.Config{Workers: 4}, func(t *testing.T, r *rig) {
			loop, running := r.longLoop(200, c.loop...)
			wide := running.Load()
			for range 3 {
				start := time.Now()
				assert.NoError(t, r.run(r.ctx, nothing, c.newcomer))
				assert.LessOrEqual(t, time.Since(start), time.Second/2, "%+v", c)
				time.Sleep(time.Until(start.Add(time.Second))) // half-way through an item again
				assert.Equal(t, wide, running.Load(), "%+v", c)
			}

			hold := r.gate()
			for range 10 {
				require.NoError(t, r.Go(r.ctx, hold.task, c.newcomer))
			}
			time.Sleep(3 * time.Second)
			assert.EqualValues(t, 1, running.Load(), "the loop keeps one worker")
			hold.open()
			synctest.Wait()
			assert.Equal(t, wide, running.Load())
			assert.NoError(t, errOf(r.ctx, loop))
		})
	}
}

func TestLoopKeepsAndRegainsItsWorkersFromLowerPriorities(t *testing.T) {
	for _, loopAt := range []magpie.Priority{magpie.High, magpie.Normal} {
		inBubbles(t, magpie.Config{Workers: 4}, func(t *testing.T, r *rig) {
			if !r.stealing() {
				return
			}
			loop, running := r.longLoop(100, loopAt)
			for range 20 {
				require.NoError(t, r.Go(r.ctx, sleeper(time.Hour), loopAt-1))
			}
			time.Sleep(2 * time.Second)
			assert.EqualValues(t, 4, running.Load())
			for range 3 {
				require.NoError(t, r.Go(r.ctx, sleeper(2*time.Second), loopAt))
			}
			time.Sleep(time.Second)
			assert.EqualValues(t, 1, running.Load())
			time.Sleep(2 * time.Second)
			assert.EqualValues(t, 4, running.Load())
			assert.NoError(t, errOf(r.ctx, loop))
		})
	}
}

func TestLoopBeginsWideAheadOfLowerPriorities(t *testing.T) {
	inBubbles(t, magpie.Config{Workers: 4}, func(t *testing.T, r *rig) {
		for range 100 {
			require.NoError(t, r.Go(r.ctx, aSecond, magpie.Low))
		}
		synctest.Wait()
		loop, running := r.longLoop(100)
		time.Sleep(5 * time.Second)
		assert.EqualValues(t, 4, running.Load())
		assert.NoError(t, errOf(r.ctx, loop))
	})
}

func TestWaiterInALoopNeverRunsTheNewcomer(t *testing.T) {
	inBubbles(t, magpie.Config{Workers: 2}, func(t *testing.T, r *rig) {
		var mu sync.Mutex
		loop, _ := r.longLoop(20, magpie.Normal)
		time.Sleep(time.Second)
		waiter := r.submit(r.ctx, func(ctx context.Context) error {
			mu.Lock()
			defer mu.Unlock()
			return errOf(ctx, loop)
		})
		time.Sleep(2 * time.Second)
		assert.NoError(t, r.run(r.ctx, func(context.Context) error {
			assert.True(t, loop.Ready())
			return nil
		}, magpie.High))
		assert.NoError(t, errOf(r.ctx, waiter))
	})
}

func TestLoopThatGivesWayOftenKeepsAFlatHeap(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, magpie.Config{Workers: 4})
		ctx, cancel := context.WithCancel(r.ctx)
		loop := started(ctx, func(ctx context.Context) error { return loopRequest(r, ctx, 1<<30, aSecond) })
		before := liveHeap()
		for range 5000 {
			time.Sleep(time.Second / 2)
			assert.NoError(t, r.run(r.ctx, nothing))
		}
		assert.Less(t, liveHeap()-before, int64(256<<10))
		cancel()
		assert.ErrorIs(t, errOf(r.ctx, loop), context.Canceled)
	})
}

func TestInsideWorkHasThePriorityOfItsOutsideTask(t *testing.T) {
	for name, spawn := range map[string]func(r *rig, ctx context.Context, fn taskFunc){
		"Submit": func(r *rig, ctx context.Context, fn taskFunc) { r.submit(ctx, fn, magpie.High) },
		"Go":     func(r *rig, ctx context.Context, fn taskFunc) { _ = r.Go(ctx, fn) },
		"Detach": func(r *rig, ctx context.Context, fn taskFunc) { r.submit(magpie.Detach(ctx), fn) },
		"member": func(r *rig, ctx context.Context, fn taskFunc) { _ = r.group(ctx).Go(ctx, fn) },
	} {
		for inside := magpie.Low; inside <= magpie.High; inside++ {
			for outside := magpie.Low; outside <= magpie.High; outside++ {
				synctest.Test(t, func(t *testing.T) {
					r := newRig(t, magpie.Config{Workers: 1})
					var ran journal[string]
					require.NoError(t, r.Go(r.ctx, func(ctx context.Context) error {
						spawn(r, ctx, func(ctx context.Context) error {
							spawn(r, ctx, ran.adding("inside"))
							return r.Go(r.ctx, ran.adding("outside"), outside)
						})
						return nil
					}, inside))
					synctest.Wait()
					assert.Equal(t, map[bool][]string{true: {"outside", "inside"}, false: {"inside", "outside"}}[outside > inside], ran.all(), "%s: %d, %d", name, inside, outside)
				})
			}
		}
	}
}

func TestHigherPriorityDoesNotStarveADeque(t *testing.T) {
	inBubbles(t, magpie.Config{Workers: 1}, func(t *testing.T, r *rig) {
		var ran journal[string]
		r.do(r.ctx, func(ctx context.Context) {
			r.submit(ctx, ran.adding("inside"))
			for range 200 {
				assert.NoError(t, r.Go(r.ctx, ran.adding("outside"), magpie.High))
			}
		})
		synctest.Wait()
		assert.Contains(t, ran.all()[1:65], "inside")
	})
}

func TestTaskThatItsCallerRunsPassesOnItsPriority(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, magpie.Config{Workers: 1, QueueSize: 1, WhenFull: magpie.CallerRuns, Strategy: magpie.SharedQueue})
		var ran journal[string]
		busy := r.occupy(1)
		require.NoError(t, r.Go(r.ctx, nothing, magpie.Low))
		require.NoError(t, r.Go(r.ctx, ran.adding("normal")))
		require.NoError(t, r.Go(r.ctx, func(ctx context.Context) error { return r.Go(ctx, ran.adding("low")) }, magpie.Low))
		busy.open()
		synctest.Wait()
		assert.Equal(t, []string{"normal", "low"}, ran.all())
	})
}
