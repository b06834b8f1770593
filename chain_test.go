package magpie_test

// This file tests chains of tasks, each submitted with the context of the one before.

import (
	"context"
	"errors"
	"maps"
	"runtime"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/magpie/magpie"
	"github.com/magpie/magpie/internal/testkit"
)

// resubmissions are the ways for a task to start one that outlives it. The group is a lasting one of r.
var resubmissions = map[string]func(ctx context.Context, r *rig, g *magpie.Group, fn taskFunc) error{
	"Go": func(ctx context.Context, r *rig, _ *magpie.Group, fn taskFunc) error { return r.Go(ctx, fn) },
	"detached Go": func(ctx context.Context, r *rig, _ *magpie.Group, fn taskFunc) error {
		return r.Go(magpie.Detach(ctx), fn)
	},
	"Submit": func(ctx context.Context, r *rig, _ *magpie.Group, fn taskFunc) error {
		_, err := magpie.TrySubmit(magpie.Detach(ctx), r.Pool, func(ctx context.Context) (int, error) { return 0, fn(ctx) })
		return err
	},
	"member": func(ctx context.Context, _ *rig, g *magpie.Group, fn taskFunc) error { return g.Go(ctx, fn) },
	"detached member": func(ctx context.Context, _ *rig, g *magpie.Group, fn taskFunc) error {
		return g.Go(magpie.Detach(ctx), fn)
	},
	"new group": func(ctx context.Context, r *rig, _ *magpie.Group, fn taskFunc) error {
		return r.group(magpie.Detach(ctx)).Go(ctx, fn)
	},
}

func TestResubmittingTakesConstantMemory(t *testing.T) {
	rigs := []*rig{newRig(t, magpie.Config{Workers: 1}), newRig(t, magpie.Config{Workers: 1})}
	groups := []*magpie.Group{rigs[0].group(t.Context()), rigs[1].group(t.Context())}
	ways := maps.Clone(resubmissions)
	ways["Start"] = func(ctx context.Context, _ *rig, _ *magpie.Group, fn taskFunc) error {
		started(magpie.Detach(ctx), fn)
		return nil
	}
	names, dice := slices.Sorted(maps.Keys(ways)), testkit.NewDice(1)
	for _, name := range append(names, "any") {
		for pools := 1; pools <= 2; pools++ {
			before, after := liveHeap(), make(chan int64)
			var step taskFunc
			i := 0
			step = func(ctx context.Context) error {
				if i++; i == 10_000 {
					assert.Equal(t, "v", ctx.Value(testKey{}))
					after <- liveHeap()
					runtime.KeepAlive(ctx)
					return nil
				}
				way, p := ways[name], i%pools
				if name == "any" {
					way, p = ways[testkit.Pick(dice, names...)], dice.IntN(pools)
				}
				assert.NoError(t, way(ctx, rigs[p], groups[p], step))
				return nil
			}
			require.NoError(t, rigs[0].Go(context.WithValue(t.Context(), testKey{}, "v"), step))
			assert.Less(t, <-after-before, int64(256<<10), "%s, on %d pools", name, pools)
		}
	}
}

func TestChainOfUsersLayersIsRefusedAndReported(t *testing.T) {
	for name, way := range resubmissions {
		r := newRig(t, magpie.Config{Workers: 1})
		g, refused, steps := r.group(r.ctx), make(chan error, 1), 0
		var step taskFunc
		step = func(ctx context.Context) error {
			ctx, cancel := context.WithTimeout(ctx, time.Hour)
			defer cancel()
			if steps++; steps > 100_001 {
				refused <- nil
			} else if err := way(ctx, r, g, step); err != nil {
				assert.Nil(t, ctx.Value(testKey{}))
				refused <- err
			}
			return nil
		}
		require.NoError(t, r.Go(r.ctx, step))
		err := <-refused
		assert.ErrorIs(t, err, magpie.ErrTooDeep, name)
		assert.ErrorContains(t, err, "resubmit with the task's own context", name)
		assert.Equal(t, 100_001, steps, name)
		assert.Equal(t, []error{err}, r.reported.all(), name)
	}
}

// isInside tells by Shutdown, which never waits inside. It closes the pool.
func (r *rig) isInside(ctx context.Context) bool {
	outcome := make(chan error, 1)
	go func() { outcome <- r.Shutdown(ctx) }()
	select {
	case err := <-outcome:
		return errors.Is(err, magpie.ErrDeadlock)
	case <-time.After(time.Hour):
		return false
	}
}

func TestStartCutsAChainWhateverFollowsIt(t *testing.T) {
	for name, way := range resubmissions {
		synctest.Test(t, func(t *testing.T) {
			a, b, inside := newRig(t, tiny), newRig(t, tiny), make(chan bool)
			b.inside(func(ctx context.Context) {
				started(context.WithValue(ctx, testKey{}, 1), func(ctx context.Context) error {
					return way(ctx, a, a.group(a.ctx), func(ctx context.Context) error {
						derived, cancel := context.WithCancel(ctx)
						defer cancel()
						g := a.group(derived)
						_ = g.Go(ctx, func(ctx context.Context) error { inside <- b.isInside(ctx); return nil })
						return g.Wait(ctx)
					})
				})
				assert.False(t, <-inside, name)
			})
		})
	}
}

func TestDetachedWorkInAnotherPoolStaysInside(t *testing.T) {
	for _, name := range []string{"Submit", "member", "detached member", "new group"} {
		for _, wrap := range []bool{false, true} {
			synctest.Test(t, func(t *testing.T) {
				a, b, inside := newRig(t, tiny), newRig(t, tiny), make(chan bool)
				way, g := resubmissions[name], a.group(a.ctx)
				b.inside(func(ctx context.Context) {
					if wrap {
						ctx = context.WithValue(ctx, testKey{}, 1)
					}
					assert.NoError(t, way(ctx, a, g, func(ctx context.Context) error {
						return way(ctx, a, g, func(ctx context.Context) error { runtime.GC(); inside <- b.isInside(ctx); return nil })
					}))
					assert.True(t, <-inside, name)
				})
			})
		}
	}
}
