package magpie_test

// This file offers pools more than they can serve, on virtual time.

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/magpie/magpie"
	"github.com/magpie/magpie/internal/testkit"
)

const ms = time.Millisecond

// A load is requests that arrive at random, each with its own deadline.
type load struct {
	times    float64       // of what the pool can serve
	deadline time.Duration // of each request
	task     time.Duration // on average, once the pool has settled
	fanOut   int           // tasks in a request
	length   func(d testkit.Dice, mean time.Duration, settled bool) time.Duration
	deaf     bool // tasks do not stop at the deadline
	request  func(r *rig, ctx context.Context, n int, fn taskFunc) error
}

var lengths = map[string]func(testkit.Dice, time.Duration, bool) time.Duration{
	"fixed": func(_ testkit.Dice, mean time.Duration, _ bool) time.Duration { return mean },
	"varied": func(d testkit.Dice, mean time.Duration, _ bool) time.Duration {
		return time.Duration(d.ExpFloat64() * float64(mean))
	},
	"slowing": func(_ testkit.Dice, mean time.Duration, settled bool) time.Duration {
		if settled {
			return mean
		}
		return mean / 3
	},
}

type request = func(r *rig, ctx context.Context, n int, fn taskFunc) error

func groupRequest(c magpie.GroupConfig) request {
	return func(r *rig, ctx context.Context, n int, fn taskFunc) error {
		g := magpie.NewGroup(ctx, r.Pool, c)
		for range n {
			_ = g.Go(ctx, fn)
		}
		return g.Wait(ctx)
	}
}

func loopRequest(r *rig, ctx context.Context, n int, fn taskFunc) error {
	return magpie.For(ctx, r.Pool, n, func(ctx context.Context, _ int) error { return fn(ctx) })
}

func runRequest(r *rig, ctx context.Context, _ int, fn taskFunc) error { return r.run(ctx, fn) }

func submitRequest(r *rig, ctx context.Context, _ int, fn taskFunc) error {
	return errOf(context.Background(), r.submit(ctx, fn))
}

// goodput returns the share of the pool's capacity that succeeds in time, once the
// queue has had the time to fill.
func (l load) goodput(r *rig) float64 {
	const measured = 1600 // requests that the pool could serve
	each := l.task * time.Duration(l.fanOut) / time.Duration(r.config.Workers)
	start := time.Now()
	from := start.Add(time.Duration(float64(l.deadline)*max(1.5/(l.times-1), 1)) + l.deadline)
	if l.times <= 1 {
		from = start.Add(l.deadline)
	}
	until := from.Add(measured * each)
	var good atomic.Int64
	var wg sync.WaitGroup
	for d := testkit.NewDice(1); time.Now().Before(until); time.Sleep(time.Duration(d.ExpFloat64() * float64(each) / l.times)) {
		length := l.length(d, l.task, time.Now().After(from.Add(-l.deadline)))
		wg.Go(func() {
			ctx, cancel := context.WithTimeout(r.ctx, l.deadline)
			defer cancel()
			err := l.request(r, ctx, l.fanOut, func(ctx context.Context) error {
				if l.deaf {
					ctx = context.Background()
				}
				return magpie.Sleep(ctx, length)
			})
			if now := time.Now(); err == nil && ctx.Err() == nil && now.After(from) && now.Before(until) {
				good.Add(1)
			}
		})
	}
	wg.Wait()
	return float64(good.Load()) / measured
}

func (l load) assertGoodput(t *testing.T, c magpie.Config, least float64, name string) {
	t.Run(fmt.Sprintf("%s/%vx/%v/policy %d/%d places", name, l.times, l.deadline, c.WhenFull, c.QueueSize), func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			c.Workers = 8
			got := l.goodput(newRig(t, c))
			t.Logf("%.2f", got)
			assert.GreaterOrEqual(t, got, least)
		})
	})
}

func TestOverloadCostsOnlyTheExcess(t *testing.T) {
	for name, length := range lengths {
		for _, times := range []float64{1.2, 3, 10} {
			for _, deadline := range []time.Duration{100 * ms, 5 * time.Second} {
				l := load{times: times, deadline: deadline, task: deadline / 10, fanOut: 1, length: length, request: runRequest}
				l.assertGoodput(t, magpie.Config{}, 0.9, name)
				l.deaf, l.request = true, submitRequest
				l.assertGoodput(t, magpie.Config{}, 0.9, name+", deaf")
			}
		}
	}
}

func TestOverloadOfAFullQueueCostsOnlyTheExcess(t *testing.T) {
	for _, policy := range policies {
		for _, places := range []int{1, 100} {
			if policy == magpie.Block || places > 1 { // one place cannot bridge the gaps between arrivals
				l := load{times: 3, deadline: 100 * ms, task: 10 * ms, fanOut: 1, length: lengths["fixed"], request: submitRequest}
				l.assertGoodput(t, magpie.Config{WhenFull: policy, QueueSize: places}, 0.9, "Submit")
			}
		}
	}
}

func TestOverloadOfRequestsThatFanOutCostsOnlyTheExcess(t *testing.T) {
	for name, request := range map[string]request{
		"Group":     groupRequest(magpie.GroupConfig{}),
		"KeepGoing": groupRequest(magpie.GroupConfig{KeepGoing: true}),
		"Limit":     groupRequest(magpie.GroupConfig{Limit: 2}),
		"Limit 1":   groupRequest(magpie.GroupConfig{Limit: 1}),
		"For":       loopRequest,
		"inside": func(r *rig, ctx context.Context, n int, fn taskFunc) error {
			return r.run(ctx, func(ctx context.Context) error { return groupRequest(magpie.GroupConfig{})(r, ctx, n, fn) })
		},
	} {
		for _, times := range []float64{1.2, 10} {
			l := load{times: times, deadline: 100 * ms, task: 10 * ms, fanOut: 4, length: lengths["fixed"], request: request}
			l.assertGoodput(t, magpie.Config{}, 0.85, name)
		}
		for _, policy := range policies[:3] { // CallerRuns has no limit to measure against
			l := load{times: 3, deadline: time.Second, task: 20 * ms, fanOut: 8, length: lengths["fixed"], request: request}
			l.assertGoodput(t, magpie.Config{WhenFull: policy, QueueSize: 64}, 0.85, name)
		}
	}
}

// Under load a loop has one worker, so this one needs 80 ms of its 100, as does the task.
func TestOverloadOfWorkThatNeedsMostOfItsTimeCostsOnlyTheExcess(t *testing.T) {
	for _, times := range []float64{1.2, 3, 10} {
		l := load{times: times, deadline: 100 * ms, task: 10 * ms, fanOut: 8, length: lengths["fixed"], request: loopRequest}
		l.assertGoodput(t, magpie.Config{}, 0.85, "For")
		l.task, l.fanOut, l.request = 60*ms, 1, runRequest
		l.assertGoodput(t, magpie.Config{}, 0.85, "Run")
	}
}

func TestPoolBelowCapacityShedsNothing(t *testing.T) {
	for name, length := range lengths {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, magpie.Config{Workers: 8})
			load{times: 0.8, deadline: 100 * ms, task: 10 * ms, fanOut: 1, length: length, request: runRequest}.goodput(r)
			assert.Zero(t, r.Stats().Shed, name)
		})
	}
}

// sleeper returns a function that sleeps for d, or until its context ends.
func sleeper(d time.Duration) taskFunc {
	return func(ctx context.Context) error { return magpie.Sleep(ctx, d) }
}

func (r *rig) within(d time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(r.ctx, d)
	r.t.Cleanup(cancel)
	return ctx
}

func TestBatchThatMeetsItsDeadlineIsNotShedAfterOneSlowCall(t *testing.T) {
	inBubbles(t, magpie.Config{Workers: 1}, func(t *testing.T, r *rig) {
		require.NoError(t, r.Go(r.ctx, sleeper(200*ms)))
		slow := r.submit(r.within(700*ms), sleeper(time.Hour))
		batch := r.within(time.Second)
		var futures []*magpie.Future[int]
		for range 250 {
			futures = append(futures, r.submit(batch, sleeper(ms)))
		}
		assert.ErrorIs(t, errOf(r.ctx, slow), context.DeadlineExceeded)
		for _, f := range futures {
			require.NoError(t, errOf(r.ctx, f))
		}
	})
}

// overload makes a pool of one worker learn that its work takes 40 ms and misses. Then
// it keeps the worker busy for 60 ms, which dooms what is given 100 ms now.
func (r *rig) overload() context.Context {
	require.NoError(r.t, r.Go(r.ctx, sleeper(40*ms)))
	ctx := r.within(170 * ms)
	for range 4 {
		r.submit(ctx, sleeper(40*ms))
	}
	time.Sleep(200 * ms)
	require.NoError(r.t, r.Go(r.ctx, sleeper(60*ms)))
	synctest.Wait()
	return r.within(100 * ms)
}

func TestShedWorkNeverStartsAndSaysWhy(t *testing.T) {
	calls := everyWait()
	delete(calls, "Stream")
	delete(calls, "Run High") // whose queue has seen no miss
	for name, call := range calls {
		t.Run(name, func(t *testing.T) {
			inBubbles(t, magpie.Config{Workers: 1}, func(t *testing.T, r *rig) {
				ctx, start := r.overload(), time.Now()
				time.AfterFunc(ms, func() { assert.NoError(t, r.Go(r.ctx, nothing)) })
				err := call(r, ctx, r.mustNotRun)
				assert.ErrorIs(t, err, magpie.ErrDropped)
				assert.ErrorIs(t, err, context.DeadlineExceeded)
				assert.Equal(t, 60*ms, time.Since(start))
				s := r.settled()
				assert.Equal(t, [2]uint64{1, 1}, [2]uint64{s.Shed, s.Dropped})
			})
		})
	}
}

func TestGroupIsShedAsAWhole(t *testing.T) {
	inBubbles(t, magpie.Config{Workers: 1}, func(t *testing.T, r *rig) {
		ctx := r.overload()
		time.AfterFunc(ms, func() { assert.NoError(t, r.Go(r.ctx, nothing)) })
		assert.ErrorIs(t, groupRequest(magpie.GroupConfig{KeepGoing: true})(r, ctx, 5, r.mustNotRun), magpie.ErrDropped)
		assert.EqualValues(t, 5, r.settled().Shed)
	})
}

func TestOnlyDoomedOutsideWorkIsShed(t *testing.T) {
	brief := sleeper(10 * ms)
	for name, call := range map[string]func(r *rig, ctx context.Context) error{
		"no deadline": func(r *rig, _ context.Context) error { return r.run(r.ctx, brief) },
		"ample time":  func(r *rig, _ context.Context) error { return r.run(r.within(121*ms), brief) },
		"Go":          func(r *rig, ctx context.Context) error { return r.Go(ctx, brief) },
		"other queue": func(r *rig, ctx context.Context) error { return r.run(ctx, brief, magpie.High) },
		"Stream":      func(r *rig, ctx context.Context) error { return everyWait()["Stream"](r, ctx, brief) },
		"inside": func(r *rig, ctx context.Context) error {
			return r.run(r.ctx, func(inside context.Context) error {
				deadline, _ := ctx.Deadline()
				inside, cancel := context.WithDeadline(inside, deadline)
				defer cancel()
				f := r.submit(inside, brief)
				time.Sleep(25 * ms)
				return errOf(inside, f)
			})
		},
		"begun group": func(r *rig, _ context.Context) error {
			return groupRequest(magpie.GroupConfig{})(r, r.within(165*ms), 10, brief)
		},
	} {
		t.Run(name, func(t *testing.T) {
			inBubbles(t, magpie.Config{Workers: 1}, func(t *testing.T, r *rig) {
				ctx := r.overload()
				time.AfterFunc(ms, func() { assert.NoError(t, r.Go(r.ctx, nothing)) })
				assert.NoError(t, call(r, ctx))
				time.Sleep(time.Second)
				assert.Zero(t, r.Stats().Shed)
			})
		})
	}
}

func TestNothingIsShedWithNobodyBehindOrLongAfterAMiss(t *testing.T) {
	inBubbles(t, magpie.Config{Workers: 1}, func(t *testing.T, r *rig) {
		assert.NoError(t, r.run(r.overload(), nothing))
		r.overload()
		time.Sleep(2 * time.Second)
		require.NoError(t, r.Go(r.ctx, sleeper(60*ms)))
		f := r.submit(r.within(100*ms), nothing)
		require.NoError(t, r.Go(r.ctx, nothing))
		assert.NoError(t, errOf(r.ctx, f))
	})
}

func TestGroupWithADeadlineStillMeetsABound(t *testing.T) {
	for _, end := range []string{"runs", "evicted", "ShutdownNow"} {
		inBubbles(t, magpie.Config{Workers: 1, QueueSize: 1, WhenFull: magpie.DropOldest}, func(t *testing.T, r *rig) {
			busy, g := r.occupy(1), magpie.NewGroup(r.within(time.Hour), r.Pool, magpie.GroupConfig{KeepGoing: true})
			for range 257 {
				require.NoError(t, g.Go(r.ctx, nothing))
			}
			assert.Equal(t, magpie.Stats{Workers: 1, Queued: 257, Accepted: 258}, r.Stats())
			var want error
			switch end {
			case "evicted":
				require.NoError(t, g.Go(r.ctx, nothing))
				want = magpie.ErrDropped
			case "ShutdownNow":
				dropped, _ := r.ShutdownNow(endedWithCause(r.ctx))
				assert.Equal(t, 257, dropped)
				want = magpie.ErrShutdown
			}
			busy.open()
			assert.True(t, errors.Is(g.Wait(r.ctx), want), end)
		})
	}
}

func TestOwnAndDeadEntriesAreNotWorkThatWaitsBehind(t *testing.T) {
	inBubbles(t, magpie.Config{Workers: 1}, func(t *testing.T, r *rig) {
		f := r.submit(r.overload(), nothing)
		r.submit(r.ctx, r.mustNotRun).Interrupt()
		assert.NoError(t, errOf(r.ctx, f))

		r.overload()
		waiter := r.submit(r.ctx, func(ctx context.Context) error {
			f := r.submit(r.within(100*ms), nothing)
			time.Sleep(60 * ms)
			return errOf(ctx, f)
		})
		assert.NoError(t, errOf(r.ctx, waiter))
	})
}

func TestGroupThatBeganInsideIsNotShed(t *testing.T) {
	inBubbles(t, magpie.Config{Workers: 1}, func(t *testing.T, r *rig) {
		r.overload()
		r.inside(func(ctx context.Context) {
			g := r.group(r.within(100 * ms))
			assert.NoError(t, errors.Join(g.Go(r.ctx, nothing), r.Go(r.ctx, nothing), g.Go(ctx, sleeper(60*ms))))
			go func() { assert.NoError(t, g.Wait(r.ctx)) }()
		})
		time.Sleep(time.Second)
	})
}
