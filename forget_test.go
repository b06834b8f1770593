package magpie_test

// This file tests tasks that forget to pass on their context.

import (
	"context"
	"errors"
	"maps"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/magpie/magpie"
)

// everyWait is every call that submits fn and waits for it.
func everyWait() map[string]call {
	calls := maps.Clone(callsThatWork)
	calls["Submit"] = func(r *rig, ctx context.Context, fn taskFunc) error { return errOf(ctx, r.submit(ctx, fn)) }
	calls["Stream"] = func(r *rig, ctx context.Context, fn taskFunc) error {
		_, errs := collect(magpie.Stream(ctx, r.Pool, counting(1), 0, func(ctx context.Context, _ int) (int, error) { return 0, fn(ctx) }))
		return errors.Join(errs...)
	}
	return calls
}

func TestForgottenContextDoesNotDeadlock(t *testing.T) {
	for outerName, outer := range everyWait() {
		for innerName, inner := range everyWait() {
			t.Run(outerName+"/"+innerName, func(t *testing.T) {
				inBubbles(t, magpie.Config{Workers: 2}, func(t *testing.T, r *rig) {
					var running peak
					var both, wg sync.WaitGroup
					both.Add(2)
					start := time.Now()
					for range 2 {
						wg.Go(func() {
							assert.NoError(t, outer(r, r.ctx, func(context.Context) error {
								both.Done()
								both.Wait()
								return inner(r, context.Background(), running.sleeping)
							}))
						})
					}
					wg.Wait()
					assert.LessOrEqual(t, running.most, 2)
					assert.LessOrEqual(t, time.Since(start), 2*time.Second+10*time.Millisecond)
				})
			})
		}
	}
}

func TestForgottenContextAtEveryLevelPausesOnlyOnce(t *testing.T) {
	inBubbles(t, tiny, func(t *testing.T, r *rig) {
		var forgetful func(n int) int
		forgetful = func(n int) int {
			if n < 2 {
				return n
			}
			f := magpie.Submit(r.ctx, r.Pool, func(context.Context) (int, error) { return forgetful(n - 1), nil })
			return forgetful(n-2) + must(f.Wait(r.ctx))
		}
		start := time.Now()
		r.inside(func(context.Context) { assert.Equal(t, 144, forgetful(12)) })
		assert.LessOrEqual(t, time.Since(start), 10*time.Millisecond)
	})
}

func TestForgetfulTaskDoesNotWaitForRoomOrForALimit(t *testing.T) {
	inBubbles(t, tiny, func(t *testing.T, r *rig) {
		var ran journal[int]
		var running peak
		g := magpie.NewGroup(r.ctx, r.Pool, magpie.GroupConfig{Limit: 1})
		unlimited := r.group(r.ctx)
		r.inside(func(context.Context) {
			for i := range 10 {
				assert.NoError(t, r.Go(r.ctx, ran.adding(i)))
				r.submit(r.ctx, ran.adding(i))
				assert.NoError(t, unlimited.Go(r.ctx, ran.adding(i)))
				assert.NoError(t, g.Go(r.ctx, running.sleeping))
			}
			assert.Empty(t, ran.all(), "it makes no subtask, and runs nothing")
		})
		assert.NoError(t, g.Wait(r.ctx))
		assert.NoError(t, unlimited.Wait(r.ctx))
		assert.EqualValues(t, 41, r.settled().Succeeded)
		assert.Equal(t, 1, running.most)
	})
}

func TestForgetfulShutdownReturnsInPlaceOfWaiting(t *testing.T) {
	underBothShutdowns(t, tiny, func(t *testing.T, r *rig, shutdown func(context.Context) error) {
		assert.ErrorIs(t, errOf(r.ctx, r.submit(r.ctx, func(context.Context) error { return shutdown(context.Background()) })), magpie.ErrDeadlock)
		assert.Zero(t, r.settled().Workers)
	})
}

func TestRefusalsStandForAForgetfulTask(t *testing.T) {
	inBubbles(t, magpie.Config{Workers: 1, QueueSize: 1, WhenFull: magpie.Reject}, func(t *testing.T, r *rig) {
		r.inside(func(ctx context.Context) {
			assert.NoError(t, r.Go(r.ctx, nothing))
			assert.ErrorIs(t, r.Go(r.ctx, r.mustNotRun), magpie.ErrQueueFull)
			assert.ErrorIs(t, r.Shutdown(ctx), magpie.ErrDeadlock)
			assert.ErrorIs(t, r.Go(r.ctx, r.mustNotRun, magpie.High), magpie.ErrShutdown)
		})
	})
}

func TestForgetfulTaskIsOutsideEveryOtherPool(t *testing.T) {
	for name, call := range everyWait() {
		t.Run(name, func(t *testing.T) {
			inBubbles(t, magpie.Config{Workers: 10}, func(t *testing.T, r *rig) {
				other := newRig(t, tiny)
				other.inside(func(context.Context) { assert.NoError(t, call(other, r.ctx, nothing)) }) // puts it on its guard
				var running peak
				var blocked atomic.Int32
				for range 10 {
					r.do(r.ctx, func(context.Context) {
						blocked.Add(1)
						assert.NoError(t, call(other, context.Background(), running.sleeping))
					})
				}
				assert.NoError(t, r.Shutdown(r.ctx))
				assert.EqualValues(t, 10, blocked.Load())
				assert.Equal(t, 1, running.most)
				synctest.Wait()
			})
		})
	}
}
