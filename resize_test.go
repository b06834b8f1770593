package magpie_test

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/magpie/magpie"
)

func (r *rig) settled() magpie.Stats {
	synctest.Wait()
	return r.Stats()
}

func TestNewWorkersStartOnQueuedWork(t *testing.T) {
	inBubbles(t, magpie.Config{Workers: 1}, func(t *testing.T, r *rig) {
		r.occupy(4)
		assert.Equal(t, 3, r.Stats().Queued)
		require.NoError(t, r.Resize(4))
		assert.Equal(t, magpie.Stats{Workers: 4, Accepted: 4}, r.settled())
	})
}

func TestSurplusWorkersFinishAndLoseNothing(t *testing.T) {
	inBubbles(t, magpie.Config{Workers: 6}, func(t *testing.T, r *rig) {
		g := r.gate()
		var running peak
		for range 4 {
			r.do(r.ctx, func(ctx context.Context) {
				<-g.c
				got, err := fib(ctx, r.Pool, 5)
				assert.NoError(t, err)
				assert.Equal(t, 5, got)
				for range 10 {
					r.do(ctx, func(context.Context) { time.Sleep(time.Second) })
				}
			})
		}
		synctest.Wait()
		require.NoError(t, r.Resize(1))
		assert.Equal(t, 4, r.settled().Workers)
		g.open()
		time.Sleep(time.Hour)
		for range 5 {
			r.do(r.ctx, func(context.Context) { running.add(1); time.Sleep(time.Second); running.add(-1) })
		}
		time.Sleep(time.Hour)
		s := r.settled()
		assert.Equal(t, 1, s.Workers)
		assert.Equal(t, 1, running.most)
		assert.Equal(t, s.Accepted, s.Succeeded)
	})
}

func TestResizeUnderLoad(t *testing.T) {
	inBubbles(t, magpie.Config{Workers: 2, QueueSize: 2}, func(t *testing.T, r *rig) {
		var wg sync.WaitGroup
		for range 4 {
			wg.Go(func() {
				for range 200 {
					r.inside(func(ctx context.Context) { r.submit(ctx, nothing); r.submit(ctx, nothing) })
				}
			})
		}
		for i := range 500 {
			require.NoError(t, r.Resize(1+i*5%8))
			relax(10)
		}
		wg.Wait()
		require.NoError(t, r.Resize(3))
		assert.Equal(t, 3, r.settled().Workers)
	})
}

func TestPoolGrowsToMaxWorkersAndShrinksBack(t *testing.T) {
	inBubbles(t, magpie.Config{Workers: 2, MaxWorkers: 5}, func(t *testing.T, r *rig) {
		for range 2 {
			first := r.occupy(2)
			assert.Equal(t, 2, r.Stats().Workers, "it does not grow while a worker is free")
			second := r.occupy(4)
			assert.Equal(t, 5, r.Stats().Workers)
			assert.Equal(t, 1, r.Stats().Queued)
			first.open()
			second.open()
			time.Sleep(10*time.Second - 1)
			assert.Equal(t, 5, r.settled().Workers)
			time.Sleep(time.Nanosecond)
			assert.Equal(t, 2, r.settled().Workers)
		}
		assert.ErrorContains(t, r.Resize(6), "workers is 6, want 1 to 5")
	})
}

func TestATrickleDoesNotKeepExtraWorkers(t *testing.T) {
	inBubbles(t, magpie.Config{Workers: 1, MaxWorkers: 8, IdleTimeout: time.Second}, func(t *testing.T, r *rig) {
		r.occupy(8).open()
		for range 30 {
			time.Sleep(100 * time.Millisecond)
			require.NoError(t, r.Go(r.ctx, nothing))
		}
		assert.Equal(t, 1, r.settled().Workers)
	})
}
