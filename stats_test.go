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

func TestEveryCounterMatchesAKnownMix(t *testing.T) {
	inBubbles(t, magpie.Config{Workers: 1, QueueSize: 28, WhenFull: magpie.DropOldest}, func(t *testing.T, r *rig) {
		busy := r.occupy(1)
		ctx, cancel := context.WithCancel(r.ctx)
		for _, kind := range []struct {
			n   int
			ctx context.Context
			fn  taskFunc
		}{
			{8, r.ctx, r.mustNotRun}, // evicted
			{2, r.ctx, nothing}, {3, r.ctx, fails}, {5, r.ctx, panics}, {7, r.ctx, exits},
			{11, ctx, r.mustNotRun}, {13, endedWithCause(ctx), r.mustNotRun},
		} {
			for range kind.n {
				r.submit(kind.ctx, kind.fn)
			}
		}
		cancel()
		busy.open()
		assert.Equal(t, magpie.Stats{
			Workers: 1, Idle: 1, Accepted: 37, Rejected: 13,
			Succeeded: 3, Failed: 15, Panicked: 5, Canceled: 11, Dropped: 8,
		}, r.settled())
	})
}

func TestOnFinishTimesEachTaskBeforeItIsReady(t *testing.T) {
	underEveryStrategy(t, magpie.Config{Workers: 1}, func(t *testing.T, c magpie.Config) {
		synctest.Test(t, func(t *testing.T) {
			var r *rig
			var f *magpie.Future[int]
			var mu sync.Mutex
			infos := map[any]magpie.TaskInfo{}
			c.OnFinish = func(ctx context.Context, info magpie.TaskInfo) {
				mu.Lock()
				defer mu.Unlock()
				name := ctx.Value(testKey{})
				assert.NotContains(t, infos, name)
				if infos[name] = info; name == "failed" {
					assert.False(t, f.Ready())
					assert.EqualValues(t, 1, r.Stats().Failed)
				}
			}
			r = newRig(t, c)
			named := func(name string) context.Context { return context.WithValue(r.ctx, testKey{}, name) }

			require.NoError(t, r.Go(named("Go"), func(ctx context.Context) error { return magpie.Sleep(ctx, 3*time.Second) }))
			f = r.submit(named("failed"), func(context.Context) error { time.Sleep(2 * time.Second); return errBoom })
			interrupted := r.submit(named("interrupted"), r.mustNotRun)
			g := magpie.NewGroup(r.ctx, r.Pool, magpie.GroupConfig{})
			require.NoError(t, g.Go(named("member"), nothing))
			r.submit(endedWithCause(named("refused")), r.mustNotRun)
			time.Sleep(time.Second)
			synctest.Wait()
			interrupted.Interrupt()
			synctest.Wait()
			require.NoError(t, g.Wait(r.ctx))
			assert.Equal(t, map[any]magpie.TaskInfo{
				"Go":          {Ran: 3 * time.Second},
				"failed":      {Queued: 3 * time.Second, Ran: 2 * time.Second, Err: errBoom},
				"interrupted": {Queued: time.Second, Err: errOf(r.ctx, interrupted)},
				"member":      {Queued: 5 * time.Second},
			}, infos)
		})
	})
}
