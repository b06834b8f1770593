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

func (r *rig) group(ctx context.Context) *magpie.Group {
	return magpie.NewGroup(ctx, r.Pool, magpie.GroupConfig{})
}

func TestMembersMayAddMembers(t *testing.T) {
	for _, limit := range []int{0, 1, 3} {
		insideAndOutside(t, tiny, func(t *testing.T, r *rig, ctx context.Context) {
			g := magpie.NewGroup(ctx, r.Pool, magpie.GroupConfig{Limit: limit})
			assert.NoError(t, g.Wait(ctx))
			var leaves atomic.Int32
			var grow func(depth int) taskFunc
			grow = func(depth int) taskFunc {
				return func(ctx context.Context) error {
					if depth == 0 {
						leaves.Add(1)
						return nil
					}
					_ = g.Go(ctx, grow(depth-1))
					return g.Go(ctx, grow(depth-1))
				}
			}
			assert.NoError(t, g.Go(ctx, grow(7)))
			assert.NoError(t, g.Wait(ctx))
			assert.EqualValues(t, 128, leaves.Load())
		})
	}
}

func TestGroupWaitsForAllAndReturnsTheRealFailure(t *testing.T) {
	for _, fail := range []taskFunc{fails, panics} {
		inBubbles(t, magpie.Config{Workers: 3}, func(t *testing.T, r *rig) {
			g, gated, trigger := r.group(r.ctx), r.gate(), r.gate()
			_ = g.Go(r.ctx, gated.task)
			_ = g.Go(r.ctx, func(ctx context.Context) error {
				assertCanceledBy(t, untilInterrupted(ctx), magpie.ErrInterrupted)
				return ctx.Err()
			})
			_ = g.Go(r.ctx, func(ctx context.Context) error { <-trigger.c; return fail(ctx) })
			_ = g.Go(r.ctx, r.mustNotRun)
			synctest.Wait()
			trigger.open()
			synctest.Wait()
			assert.ErrorIs(t, g.Go(r.ctx, r.mustNotRun), errBoom, "a failed group refuses")
			waiters := []*magpie.Future[int]{started(r.ctx, g.Wait), started(r.ctx, g.Wait)}
			synctest.Wait()
			assert.False(t, waiters[0].Ready())
			gated.open()
			for _, w := range waiters {
				assert.ErrorIs(t, errOf(r.ctx, w), errBoom)
				assert.NotErrorIs(t, errOf(r.ctx, w), context.Canceled)
			}

			assert.NoError(t, g.Go(r.ctx, magpie.Checkpoint))
			assert.NoError(t, g.Wait(r.ctx), "no stale error")
		})
	}
}

func TestKeepGoingJoinsAllFailures(t *testing.T) {
	insideAndOutside(t, magpie.Config{Workers: 2}, func(t *testing.T, r *rig, ctx context.Context) {
		g := magpie.NewGroup(ctx, r.Pool, magpie.GroupConfig{KeepGoing: true})
		for _, fn := range []taskFunc{fails, func(ctx context.Context) error { return magpie.Sleep(ctx, time.Hour) }, func(context.Context) error { panic(errWhy) }} {
			assert.NoError(t, g.Go(ctx, fn))
			time.Sleep(time.Second)
		}
		err := g.Wait(ctx)
		assert.ErrorIs(t, err, errBoom)
		assert.ErrorIs(t, err, errWhy)
		assert.NotErrorIs(t, err, context.Canceled)
	})
}

func TestMembersGetValuesFromGoAndCancellationFromTheGroup(t *testing.T) {
	for _, keepGoing := range []bool{false, true} {
		inBubbles(t, magpie.Config{Workers: 1}, func(t *testing.T, r *rig) {
			ctx, cancel := context.WithTimeoutCause(context.WithValue(r.ctx, testKey{}, "group"), time.Hour, errWhy)
			defer cancel()
			g, start := magpie.NewGroup(ctx, r.Pool, magpie.GroupConfig{KeepGoing: keepGoing}), time.Now()
			assert.NoError(t, g.Go(endedWithCause(context.WithValue(r.ctx, testKey{}, "Go")), func(ctx context.Context) error {
				assert.Equal(t, "Go", ctx.Value(testKey{}))
				return untilInterrupted(ctx)
			}))
			for range 5 {
				assert.NoError(t, g.Go(r.ctx, r.mustNotRun))
			}
			assert.EqualError(t, g.Wait(r.ctx), "context deadline exceeded: why")
			assert.Equal(t, time.Hour, time.Since(start))
			assert.ErrorIs(t, g.Go(r.ctx, r.mustNotRun), errWhy)
		})
	}
}

func TestEndOfWaitsContextInterruptsAndJoins(t *testing.T) {
	for _, keepGoing := range []bool{false, true} {
		inBubbles(t, magpie.Config{Workers: 2}, func(t *testing.T, r *rig) {
			for _, wait := range []func(func(context.Context)){func(f func(context.Context)) { f(r.ctx) }, r.inside} {
				g, start := magpie.NewGroup(r.ctx, r.Pool, magpie.GroupConfig{KeepGoing: keepGoing}), time.Now()
				_ = g.Go(r.ctx, func(ctx context.Context) error { defer time.Sleep(time.Minute); return untilInterrupted(ctx) })
				synctest.Wait()
				wait(func(ctx context.Context) {
					ctx, cancel := context.WithTimeout(ctx, time.Minute)
					defer cancel()
					assert.Equal(t, context.DeadlineExceeded, g.Wait(ctx))
				})
				assert.Equal(t, 2*time.Minute, time.Since(start))
			}
		})
	}
}

func TestCancelledGroupIsNotHeldUpByTheQueue(t *testing.T) {
	inBubbles(t, magpie.Config{Workers: 1}, func(t *testing.T, r *rig) {
		r.occupy(1)
		ctx, cancel := context.WithTimeout(r.ctx, time.Second)
		defer cancel()
		g := r.group(ctx)
		assert.NoError(t, g.Go(r.ctx, r.mustNotRun))
		assert.ErrorIs(t, magpie.For(ctx, r.Pool, 1, func(ctx context.Context, _ int) error { return r.mustNotRun(ctx) }), context.DeadlineExceeded)
		assert.ErrorIs(t, g.Wait(r.ctx), context.DeadlineExceeded)
	})
}

func TestShortGroupIsNotHeldUpByAnother(t *testing.T) {
	inBubbles(t, magpie.Config{Workers: 1}, func(t *testing.T, r *rig) {
		gated := r.gate()
		r.inside(func(ctx context.Context) {
			slow, short := r.group(magpie.Detach(ctx)), r.group(ctx)
			for range 3 {
				_, _ = short.Go(ctx, nothing), slow.Go(ctx, gated.task)
			}
			assert.NoError(t, short.Wait(ctx))
		})
	})
}

func TestLimitBoundsRunningFunctions(t *testing.T) {
	insideAndOutside(t, magpie.Config{Workers: 8}, func(t *testing.T, r *rig, ctx context.Context) {
		g, start := magpie.NewGroup(ctx, r.Pool, magpie.GroupConfig{Limit: 3}), time.Now()
		var running peak
		var wg sync.WaitGroup
		for range 5 {
			wg.Go(func() {
				for range 6 {
					assert.NoError(t, g.Go(ctx, func(context.Context) error {
						running.add(1)
						time.Sleep(time.Second)
						running.add(-1)
						return nil
					}))
				}
			})
		}
		wg.Wait()
		outside := ctx == r.ctx
		assert.Equal(t, map[bool]time.Duration{true: 9 * time.Second}[outside], time.Since(start), "Go blocks only outside")
		assert.NoError(t, g.Wait(ctx))
		if outside || r.stealing() {
			assert.Equal(t, 3, running.most)
			assert.Equal(t, 10*time.Second, time.Since(start))
		}
	})
}

func TestSubmittersBlockedByLimitAreReleased(t *testing.T) {
	inBubbles(t, magpie.Config{Workers: 2}, func(t *testing.T, r *rig) {
		groupCtx, endGroup := context.WithCancelCause(r.ctx)
		defer endGroup(nil)
		goCtx, endGo := context.WithCancelCause(r.ctx)
		defer endGo(nil)
		for _, c := range []struct {
			groupCtx, goCtx context.Context
			release         func(*magpie.Group)
			want            error
		}{
			{groupCtx, r.ctx, func(*magpie.Group) { endGroup(errWhy) }, errWhy},
			{r.ctx, goCtx, func(*magpie.Group) { endGo(errBoom) }, errBoom},
			{r.ctx, r.ctx, func(g *magpie.Group) { go func() { _ = g.Wait(goCtx) }() }, errBoom},
			{r.ctx, r.ctx, func(*magpie.Group) { _ = r.Shutdown(goCtx) }, magpie.ErrShutdown},
		} {
			g, busy := magpie.NewGroup(c.groupCtx, r.Pool, magpie.GroupConfig{Limit: 1}), r.gate()
			require.NoError(t, g.Go(r.ctx, busy.task))
			var wg sync.WaitGroup
			for range 5 {
				wg.Go(func() { assert.ErrorIs(t, g.Go(c.goCtx, r.mustNotRun), c.want) })
			}
			synctest.Wait()
			c.release(g)
			wg.Wait()
			busy.open()
		}
	})
}

func TestRefusalIsReturnedButFailsNoMember(t *testing.T) {
	inBubbles(t, magpie.Config{Workers: 1, QueueSize: 1, WhenFull: magpie.Reject}, func(t *testing.T, r *rig) {
		busy, g := r.occupy(1), magpie.NewGroup(r.ctx, r.Pool, magpie.GroupConfig{Limit: 2})
		assert.NoError(t, g.Go(r.ctx, magpie.Checkpoint))
		for range 3 {
			assert.ErrorIs(t, g.Go(r.ctx, r.mustNotRun), magpie.ErrQueueFull)
		}
		busy.open()
		assert.Equal(t, magpie.ErrQueueFull, g.Wait(r.ctx))
		assert.Equal(t, magpie.Stats{Workers: 1, Idle: 1, Accepted: 2, Succeeded: 2, Rejected: 3}, r.settled())
	})
}

func TestInsideWaitRunsMembersAddedOutside(t *testing.T) {
	inBubbles(t, tiny, func(t *testing.T, r *rig) {
		g, begin := r.group(r.ctx), r.gate()
		var ran journal[int]
		waiter := r.submit(r.ctx, func(ctx context.Context) error { <-begin.c; return g.Wait(ctx) })
		synctest.Wait()
		added := make(chan error, 2)
		require.NoError(t, g.Go(r.ctx, ran.adding(1)))
		ctx, giveUp := context.WithCancel(r.ctx)
		go func() { added <- g.Go(ctx, func(context.Context) error { giveUp(); return <-added }) }() // blocks on the full queue
		synctest.Wait()
		begin.open()
		assert.NoError(t, errOf(r.ctx, waiter), "a member that has started is not refused")
		assert.Equal(t, []int{1}, ran.all())
	})
}

func TestGroupMadeInsideIsASubtask(t *testing.T) {
	inBubbles(t, magpie.Config{Workers: 1}, func(t *testing.T, r *rig) {
		gated := r.gate()
		r.inside(func(ctx context.Context) { r.group(ctx) })
		maker := r.do(r.ctx, func(ctx context.Context) { _ = r.group(ctx).Go(r.ctx, gated.task) })
		synctest.Wait()
		assert.False(t, maker.Ready())
		gated.open()
		assert.NoError(t, errOf(r.ctx, maker))
	})
}

func TestMemberBelongsToTheGroupNotItsAdder(t *testing.T) {
	inBubbles(t, magpie.Config{Workers: 1}, func(t *testing.T, r *rig) {
		g, gated := r.group(r.ctx), r.gate()
		r.inside(func(ctx context.Context) {
			_ = g.Go(ctx, func(ctx context.Context) error { <-gated.c; return ctx.Err() })
		})
		gated.open()
		assert.NoError(t, g.Wait(r.ctx))
	})
}

func TestWaitByAMemberIsADeadlock(t *testing.T) {
	insideAndOutside(t, tiny, func(t *testing.T, r *rig, ctx context.Context) {
		g := r.group(ctx)
		_ = g.Go(ctx, func(ctx context.Context) error { return errOf(ctx, r.submit(ctx, g.Wait)) })
		assert.Equal(t, magpie.ErrDeadlock, g.Wait(ctx))
	})
}

func TestShutdownNowDropsTheBacklogAtOnce(t *testing.T) {
	inBubbles(t, magpie.Config{Workers: 2}, func(t *testing.T, r *rig) {
		g, stubborn := magpie.NewGroup(r.ctx, r.Pool, magpie.GroupConfig{Limit: 1}), r.gate()
		_ = g.Go(r.ctx, func(ctx context.Context) error {
			for range 10 {
				assert.NoError(t, g.Go(ctx, r.mustNotRun))
			}
			return stubborn.task(ctx)
		})
		assert.Equal(t, 10, r.settled().Queued)
		dropped, err := r.ShutdownNow(endedWithCause(r.ctx))
		assert.ErrorIs(t, err, errWhy)
		assert.Equal(t, 10, dropped)
		stubborn.open()
		assert.ErrorIs(t, g.Wait(r.ctx), magpie.ErrShutdown)
	})
}

func TestEndedWaitIsNotHeldUpByAMemberInADeque(t *testing.T) {
	inBubbles(t, magpie.Config{Workers: 1}, func(t *testing.T, r *rig) {
		g, busy := r.group(r.ctx), r.gate()
		r.do(r.ctx, func(ctx context.Context) { _ = g.Go(ctx, r.mustNotRun); <-busy.c })
		synctest.Wait()
		assert.ErrorIs(t, g.Wait(endedWithCause(r.ctx)), errWhy)
	})
}
