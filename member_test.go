package magpie_test

import (
	"context"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/magpie/magpie"
	"github.com/magpie/magpie/internal/testkit"
)

// Searching the deque for each member would take many minutes.
func TestWaitFindsMembersAmongOtherWorkWithoutSearching(t *testing.T) {
	const n = 100_000
	r := newRig(t, magpie.Config{Workers: 1})
	r.inside(func(ctx context.Context) {
		g, ran := r.group(ctx), 0
		for range n {
			_, _ = g.Go(ctx, func(context.Context) error { ran++; return nil }), r.Go(ctx, nothing)
		}
		assert.NoError(t, g.Wait(ctx))
		assert.Equal(t, n, ran)
		assert.Equal(t, n, r.Stats().Queued)
	})
}

func TestInsideWaitWakesForAnOutsideMemberAndKeepsTheBound(t *testing.T) {
	inBubbles(t, magpie.Config{Workers: 2, QueueSize: 1, WhenFull: magpie.Reject}, func(t *testing.T, r *rig) {
		g, first, second := r.group(r.ctx), r.gate(), r.gate()
		assert.NoError(t, g.Go(r.ctx, first.task))
		synctest.Wait()
		waiter := r.submit(r.ctx, g.Wait)
		synctest.Wait()
		assert.NoError(t, g.Go(r.ctx, second.task))
		assert.Zero(t, r.settled().Queued, "the waiter runs it")
		assert.NoError(t, g.Go(r.ctx, nothing))
		assert.ErrorIs(t, g.Go(r.ctx, r.mustNotRun), magpie.ErrQueueFull)
		first.open()
		second.open()
		assert.ErrorIs(t, errOf(r.ctx, waiter), magpie.ErrQueueFull)
	})
}

func TestGoStopsWaitingForRoomWhenTheGroupEnds(t *testing.T) {
	inBubbles(t, tiny, func(t *testing.T, r *rig) {
		r.occupy(2)
		ctx, cancel := context.WithTimeout(r.ctx, time.Second)
		defer cancel()
		assert.ErrorIs(t, r.group(ctx).Go(r.ctx, r.mustNotRun), context.DeadlineExceeded)
	})
}

func TestExitDuringGoLeavesNoMemberBehind(t *testing.T) {
	for _, policy := range []magpie.FullPolicy{magpie.DropOldest, magpie.CallerRuns} {
		c := magpie.Config{Workers: 1, QueueSize: 1, WhenFull: policy, OnError: func(context.Context, error) { runtime.Goexit() }}
		inBubbles(t, c, func(t *testing.T, r *rig) {
			r.occupy(2)
			g := r.group(r.ctx)
			go func() { _ = g.Go(r.ctx, exits) }()
			synctest.Wait()
			assert.ErrorIs(t, g.Wait(r.ctx), magpie.ErrGoexit)
		})
	}
}

// Outside adders, inside and outside waiters and a shutdown meet at one group.
func TestSharedGroupAccountsForEveryMember(t *testing.T) {
	for seed := range uint64(300) {
		d := testkit.NewDice(seed)
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, magpie.Config{Workers: 1 + d.IntN(3), QueueSize: 1 + d.IntN(2), WhenFull: testkit.Pick(d, magpie.Block, magpie.Reject, magpie.CallerRuns), Strategy: testkit.Pick(d, strategies...).strategy})
			g := magpie.NewGroup(r.ctx, r.Pool, magpie.GroupConfig{Limit: d.IntN(4)})
			var accepted, ran atomic.Int32
			var wg sync.WaitGroup
			for range 3 {
				wg.Go(func() {
					for range 20 {
						if g.Go(r.ctx, func(context.Context) error { ran.Add(1); return nil }) == nil {
							accepted.Add(1)
						}
					}
				})
				wg.Go(func() { _, _ = errOf(r.ctx, r.submit(r.ctx, g.Wait)), g.Wait(r.ctx) })
			}
			for range d.IntN(50) {
				runtime.Gosched()
			}
			assert.NoError(t, r.Shutdown(r.ctx))
			atShutdown := ran.Load()
			wg.Wait()
			assert.Equal(t, [2]int32{atShutdown, atShutdown}, [2]int32{accepted.Load(), ran.Load()}, "seed %d", seed)
		})
	}
}

func TestGoStopsWaitingForRoomOnceAWaiterHasItsMember(t *testing.T) {
	inBubbles(t, magpie.Config{Workers: 2, QueueSize: 1}, func(t *testing.T, r *rig) {
		g, begin, added := r.group(r.ctx), r.gate(), r.gate()
		assert.NoError(t, g.Go(r.ctx, added.task))
		synctest.Wait()
		waiter := r.submit(r.ctx, func(ctx context.Context) error { <-begin.c; return g.Wait(ctx) })
		synctest.Wait()
		go func() { synctest.Wait(); begin.open() }()
		for range 5 {
			assert.NoError(t, g.Go(r.ctx, nothing))
		}
		added.open()
		assert.NoError(t, errOf(r.ctx, waiter))
	})
}

func TestKeptContextOfAMemberKeepsNoOtherAlive(t *testing.T) {
	r := newRig(t, magpie.Config{Workers: 1})
	var kept context.Context
	before := liveHeap()
	r.inside(func(ctx context.Context) {
		g := r.group(ctx)
		_ = g.Go(ctx, func(ctx context.Context) error { kept = ctx; return nil })
		for range 1000 {
			_ = g.Go(context.WithValue(ctx, testKey{}, make([]byte, 10<<10)), nothing)
		}
		assert.NoError(t, g.Wait(ctx))
	})
	assert.Less(t, liveHeap()-before, int64(1<<20))
	assert.Error(t, kept.Err())
}

func TestGoThatWasBlockedWhenTheGroupFailedReturnsTheFailure(t *testing.T) {
	for _, limit := range []int{0, 1} {
		inBubbles(t, tiny, func(t *testing.T, r *rig) {
			for range 20 {
				g, trigger := magpie.NewGroup(r.ctx, r.Pool, magpie.GroupConfig{Limit: limit}), r.gate()
				assert.NoError(t, g.Go(r.ctx, func(context.Context) error { <-trigger.c; return errBoom }))
				synctest.Wait()
				assert.NoError(t, r.Go(r.ctx, nothing))
				before := r.Stats()
				var wg sync.WaitGroup
				for range 3 {
					wg.Go(func() { assert.Equal(t, errBoom, g.Go(r.ctx, r.mustNotRun)) })
				}
				synctest.Wait()
				trigger.open()
				assert.Equal(t, errBoom, g.Wait(r.ctx))
				wg.Wait()
				assert.Equal(t, before.Rejected+3, r.settled().Rejected)
			}
		})
	}
}
