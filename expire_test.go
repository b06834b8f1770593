package magpie_test

// This file tests queued tasks whose context ends while every worker is busy.

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/magpie/magpie"
)

// observers are the ways to wait for a future with no deadline of one's own.
var observers = map[string]func(*magpie.Future[int]){
	"Wait": func(f *magpie.Future[int]) { _ = errOf(context.Background(), f) },
	"Done": func(f *magpie.Future[int]) { <-f.Done() },
	"OnDone": func(f *magpie.Future[int]) {
		called := make(chan struct{})
		f.OnDone(func(int, error) { close(called) })
		<-called
	},
}

// strand leaves a subtask that nobody waits for, and its own like, behind work that never ends.
func (r *rig) strand(ctx context.Context) error {
	derived, cancel := context.WithCancel(ctx)
	context.AfterFunc(ctx, cancel)
	r.submit(ctx, r.mustNotRun)
	r.submit(derived, r.mustNotRun)
	g := magpie.NewGroup(ctx, r.Pool, magpie.GroupConfig{Limit: 1, KeepGoing: true})
	for range 3 {
		_ = g.Go(ctx, r.mustNotRun)
	}
	return r.Go(ctx, r.gate().task)
}

func TestExpiredTaskHasItsOutcomeAtOnceForWhoeverWaits(t *testing.T) {
	for name, observe := range observers {
		for _, queued := range []string{"outside", "subtask", "descendant"} {
			t.Run(name+"/"+queued, func(t *testing.T) {
				inBubbles(t, magpie.Config{Workers: 1}, func(t *testing.T, r *rig) {
					start := time.Now()
					ctx, cancel := context.WithTimeout(r.ctx, 100*time.Millisecond)
					defer cancel()
					var f *magpie.Future[int]
					want := context.DeadlineExceeded
					switch hold := r.gate(); queued {
					case "outside":
						r.occupy(1)
						f = r.submit(ctx, r.mustNotRun)
					case "subtask":
						r.do(ctx, func(ctx context.Context) { f = r.submit(ctx, r.mustNotRun); <-hold.c })
					case "descendant":
						f, want = r.submit(ctx, r.strand), nil
					}
					synctest.Wait()
					observe(f)
					assert.Equal(t, 100*time.Millisecond, time.Since(start))
					assert.Equal(t, want, errOf(r.ctx, f))
				})
			})
		}
	}
}

func TestInterruptReachesQueuedDescendantsAtOnce(t *testing.T) {
	inBubbles(t, magpie.Config{Workers: 1}, func(t *testing.T, r *rig) {
		f := r.submit(r.ctx, r.strand)
		synctest.Wait()
		f.Interrupt()
		assert.NoError(t, errOf(r.ctx, f))
		assert.EqualValues(t, 5, r.Stats().Canceled)
	})
}

func TestInterruptSparesASubtaskThatIgnoresCancellation(t *testing.T) {
	inBubbles(t, magpie.Config{Workers: 1}, func(t *testing.T, r *rig) {
		hold := r.gate()
		var child *magpie.Future[int]
		parent := r.do(r.ctx, func(ctx context.Context) { child = r.submit(context.WithoutCancel(ctx), nothing); <-hold.c })
		synctest.Wait()
		parent.Interrupt()
		hold.open()
		assert.NoError(t, errOf(r.ctx, child))
	})
}

func TestEndedCallIsNotHeldUpByWorkAheadOfAnUnawaitedSubtask(t *testing.T) {
	for name, call := range everyWait() {
		t.Run(name, func(t *testing.T) {
			inBubbles(t, magpie.Config{Workers: 1}, func(t *testing.T, r *rig) {
				start := time.Now()
				ctx, cancel := context.WithTimeout(r.ctx, time.Second)
				defer cancel()
				_ = call(r, ctx, r.strand)
				assert.Equal(t, time.Second, time.Since(start))
				assert.GreaterOrEqual(t, r.settled().Canceled, uint64(5))
			})
		})
	}
}

func TestStoppedGroupIsNotHeldUpByWorkAheadOfAnUnawaitedSubtask(t *testing.T) {
	inBubbles(t, magpie.Config{Workers: 1}, func(t *testing.T, r *rig) {
		g := r.group(r.ctx)
		_ = g.Go(r.ctx, r.strand)
		synctest.Wait()
		assert.ErrorIs(t, g.Wait(endedWithCause(r.ctx)), errWhy)
	})
}

func TestExpiredTaskHasItsOutcomeForAGoroutineInLineForASeat(t *testing.T) {
	inBubbles(t, magpie.Config{Workers: 1}, func(t *testing.T, r *rig) {
		r.inside(func(ctx context.Context) {
			hold, outcome := r.gate(), make(chan error)
			defer hold.open()
			go func() { _ = errOf(ctx, r.submit(ctx, hold.task)) }()
			synctest.Wait()
			brief, cancel := context.WithTimeout(ctx, time.Second)
			defer cancel()
			go func() { outcome <- errOf(ctx, r.submit(brief, r.mustNotRun)) }()
			assert.ErrorIs(t, <-outcome, context.DeadlineExceeded)
		})
	})
}

func TestWaitedForTaskLeavesNothingRegistered(t *testing.T) {
	r := newRig(t, magpie.Config{Workers: 1})
	before := liveHeap()
	for range 20_000 {
		<-magpie.Submit(r.ctx, r.Pool, one).Done()
	}
	assert.Less(t, liveHeap()-before, int64(256<<10))
}
