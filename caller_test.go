package magpie_test

// This file tests seats: the limit on what executes, and callers that take one.

import (
	"context"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/magpie/magpie"
)

// run calls Run with a function that has no value.
func (r *rig) run(ctx context.Context, fn taskFunc, opts ...magpie.Option) error {
	_, err := magpie.Run(ctx, r.Pool, func(ctx context.Context) (int, error) { return 0, fn(ctx) }, opts...)
	return err
}

// A call makes the pool run fn once, and waits for it.
type call func(r *rig, ctx context.Context, fn taskFunc) error

// callsThatWork are the calls that may run their work on an outside caller.
var callsThatWork = map[string]call{
	"Run":      func(r *rig, ctx context.Context, fn taskFunc) error { return r.run(ctx, fn) },
	"Run High": func(r *rig, ctx context.Context, fn taskFunc) error { return r.run(ctx, fn, magpie.High) },
	"Group": func(r *rig, ctx context.Context, fn taskFunc) error {
		g := r.group(ctx)
		_ = g.Go(ctx, fn)
		return g.Wait(ctx)
	},
	"limited Group": func(r *rig, ctx context.Context, fn taskFunc) error {
		g := magpie.NewGroup(ctx, r.Pool, magpie.GroupConfig{Limit: 1})
		_, _ = g.Go(ctx, nothing), g.Go(ctx, fn)
		return g.Wait(ctx)
	},
	"For": func(r *rig, ctx context.Context, fn taskFunc) error {
		return magpie.For(ctx, r.Pool, 1, func(ctx context.Context, _ int) error { return fn(ctx) })
	},
	"Recurse": func(r *rig, ctx context.Context, fn taskFunc) error {
		_, err := magpie.Recurse(ctx, r.Pool, 0, func(f *magpie.Fork[int, int], _ int) (int, error) { return 0, fn(f.Context()) })
		return err
	},
}

func forEachCall(t *testing.T, c magpie.Config, test func(*testing.T, *rig, call)) {
	for name, call := range callsThatWork {
		t.Run(name, func(t *testing.T) {
			inBubbles(t, c, func(t *testing.T, r *rig) { test(t, r, call) })
		})
	}
}

func goroutine() string {
	buf := make([]byte, 64)
	return strings.Fields(string(buf[:runtime.Stack(buf, false)]))[1]
}

// sleeping returns a task that counts as running for a second.
func (p *peak) sleeping(context.Context) error {
	p.add(1)
	defer p.add(-1)
	time.Sleep(time.Second)
	return nil
}

func TestRunUsesTheCallerWhenASeatIsFree(t *testing.T) {
	for _, onFinish := range []func(context.Context, magpie.TaskInfo){nil, func(context.Context, magpie.TaskInfo) {}} {
		inBubbles(t, magpie.Config{Workers: 2, OnFinish: onFinish}, func(t *testing.T, r *rig) {
			r.occupy(1)
			for range 100 {
				got, err := magpie.Run(r.ctx, r.Pool, func(context.Context) (string, error) {
					assert.Zero(t, r.Stats().Idle)
					return goroutine(), nil
				})
				require.NoError(t, err)
				require.Equal(t, goroutine(), got)
			}
			assert.Equal(t, magpie.Stats{Workers: 2, Idle: 1, Accepted: 101, Succeeded: 100}, r.Stats())
		})
	}
}

func TestRunKeepsAValueReturnedWithAnError(t *testing.T) {
	insideAndOutside(t, tiny, func(t *testing.T, r *rig, ctx context.Context) {
		got, err := magpie.Run(ctx, r.Pool, func(context.Context) (int, error) { return 7, errBoom })
		assert.Equal(t, 7, got)
		assert.Equal(t, errBoom, err)
		assert.Empty(t, r.reported.all())
	})
}

func TestCallersAndWorkersShareOneLimit(t *testing.T) {
	forEachCall(t, magpie.Config{Workers: 3}, func(t *testing.T, r *rig, call call) {
		var running peak
		var wg sync.WaitGroup
		start := time.Now()
		for range 15 {
			wg.Go(func() { assert.NoError(t, call(r, r.ctx, running.sleeping)) })
			wg.Go(func() { assert.NoError(t, errOf(r.ctx, r.submit(r.ctx, running.sleeping))) })
		}
		wg.Wait()
		assert.Equal(t, 3, running.most)
		assert.Equal(t, 10*time.Second, time.Since(start), "no seat stays free beside a queued task")
	})
}

func TestCallerNeverGoesAheadOfQueuedWork(t *testing.T) {
	forEachCall(t, magpie.Config{Workers: 1}, func(t *testing.T, r *rig, call call) {
		for range 8 { // after more tasks than that, the shared queue has its one turn in 64
			var ran journal[int]
			g := r.group(r.ctx)
			require.NoError(t, g.Go(r.ctx, ran.adding(0)))
			require.NoError(t, r.Go(r.ctx, ran.adding(1)))
			require.NoError(t, g.Go(r.ctx, ran.adding(2)))
			require.NoError(t, r.run(r.ctx, func(ctx context.Context) error { ran.add(3); return r.Go(ctx, ran.adding(4)) }))
			if strings.Contains(t.Name(), "High") { // which goes ahead of the inside task
				synctest.Wait()
			}
			require.NoError(t, call(r, r.ctx, ran.adding(5)))
			require.NoError(t, g.Wait(r.ctx))
			synctest.Wait()
			require.Equal(t, upTo(6), ran.all())
		}
	})
}

func TestCallerRunsOnlyItsOwnWork(t *testing.T) {
	inBubbles(t, magpie.Config{Workers: 2}, func(t *testing.T, r *rig) {
		me := goroutine()
		elsewhere := func(context.Context) error { assert.NotEqual(t, me, goroutine()); return nil }
		for range 200 {
			mine, other := r.group(r.ctx), r.group(r.ctx)
			_ = mine.Go(r.ctx, func(ctx context.Context) error { return r.Go(ctx, elsewhere) })
			_, _ = other.Go(r.ctx, elsewhere), r.Go(r.ctx, elsewhere)
			_ = mine.Go(r.ctx, nothing)
			require.NoError(t, mine.Wait(r.ctx))
		}
	})
}

func TestCallerGivesItsSeatBackWhileItHasNothingToRun(t *testing.T) {
	forEachCall(t, magpie.Config{Workers: 1}, func(t *testing.T, r *rig, call call) {
		var ran journal[int]
		assert.NoError(t, call(r, r.ctx, func(ctx context.Context) error {
			r.submit(ctx, func(ctx context.Context) error { ran.add(1); return aSecond(ctx) })
			return nil
		}))
		assert.Equal(t, []int{1}, ran.all(), "the call waits for the subtask")
	})
}

func TestWorkOnTheCallerIsAsOnAWorker(t *testing.T) {
	forEachCall(t, magpie.Config{Workers: 1}, func(t *testing.T, r *rig, call call) {
		var p *magpie.PanicError
		assert.ErrorAs(t, call(r, r.ctx, panics), &p)
		assert.Len(t, r.reported.all(), 1)
		assert.EqualValues(t, 1, r.Stats().Panicked)

		ctx, cancel := context.WithTimeoutCause(context.WithValue(r.ctx, testKey{}, "v"), time.Hour, errWhy)
		defer cancel()
		var kept context.Context
		assert.NoError(t, call(r, ctx, func(ctx context.Context) error { kept = ctx; return ctx.Err() }))
		assert.ErrorContains(t, context.Cause(kept), "task finished")
		assert.ErrorIs(t, call(r, ctx, func(ctx context.Context) error {
			deadline, _ := ctx.Deadline()
			assert.Equal(t, time.Now().Add(time.Hour), deadline)
			assert.Equal(t, "v", ctx.Value(testKey{}))
			got, err := fib(ctx, r.Pool, 10)
			assert.NoError(t, err)
			assert.Equal(t, 55, got)
			for kept = ctx; ctx.Err() == nil; {
				time.Sleep(time.Minute)
			}
			return magpie.Checkpoint(ctx)
		}), errWhy)
		assert.ErrorIs(t, context.Cause(kept), errWhy)
		assert.ErrorIs(t, call(r, ctx, r.mustNotRun), errWhy)
	})
}

func TestShutdownReachesWorkOnTheCaller(t *testing.T) {
	forEachCall(t, magpie.Config{Workers: 1}, func(t *testing.T, r *rig, call call) {
		caller := started(r.ctx, func(ctx context.Context) error { return call(r, ctx, untilInterrupted) })
		synctest.Wait()
		stopped := started(r.ctx, r.Shutdown)
		synctest.Wait()
		assert.False(t, stopped.Ready())
		assert.ErrorIs(t, call(r, r.ctx, r.mustNotRun), magpie.ErrShutdown)
		_, err := r.ShutdownNow(r.ctx)
		assert.NoError(t, err)
		assert.ErrorIs(t, errOf(r.ctx, caller), magpie.ErrShutdown)
		assert.ErrorIs(t, call(r, r.ctx, r.mustNotRun), magpie.ErrShutdown)
	})
}

func TestGoexitOnTheCallerFirstStopsTheRest(t *testing.T) {
	forEachCall(t, magpie.Config{Workers: 2}, func(t *testing.T, r *rig, call call) {
		var running atomic.Int32
		over := make(chan struct{})
		go func() {
			defer close(over)
			defer func() { assert.Zero(t, running.Load()) }()
			assert.ErrorIs(t, call(r, r.ctx, func(ctx context.Context) error {
				r.do(ctx, func(ctx context.Context) {
					running.Add(1)
					_ = magpie.Sleep(ctx, time.Minute)
					time.Sleep(time.Second)
					running.Add(-1)
				})
				time.Sleep(time.Second)
				return exits(ctx)
			}), magpie.ErrGoexit, "if a worker ran it")
		}()
		<-over
		assert.Equal(t, []error{magpie.ErrGoexit}, r.reported.all())
		assert.Equal(t, 2, r.settled().Idle)
	})
}

func TestRunNeverAbandonsItsTask(t *testing.T) {
	insideAndOutside(t, magpie.Config{Workers: 2}, func(t *testing.T, r *rig, ctx context.Context) {
		assert.NoError(t, r.Go(r.ctx, aSecond)) // so that an outside Run may have to queue
		ctx, cancel := context.WithTimeout(ctx, time.Minute)
		defer cancel()
		start := time.Now()
		assert.Equal(t, errBoom, r.run(ctx, func(context.Context) error { time.Sleep(time.Hour); return errBoom }))
		assert.GreaterOrEqual(t, time.Since(start), time.Hour)
	})
}

func TestQueuedRunReturnsWhenItsContextEnds(t *testing.T) {
	inBubbles(t, tiny, func(t *testing.T, r *rig) {
		r.occupy(1)
		ctx, cancel := context.WithTimeout(r.ctx, time.Second)
		defer cancel()
		assert.ErrorIs(t, r.run(ctx, r.mustNotRun), context.DeadlineExceeded)
		assert.Equal(t, magpie.Stats{Workers: 1, Accepted: 2, Canceled: 1}, r.Stats())
	})
}

func TestRunFollowsThePolicy(t *testing.T) {
	inBubbles(t, magpie.Config{Workers: 1, QueueSize: 1, WhenFull: magpie.Reject}, func(t *testing.T, r *rig) {
		r.occupy(2)
		assert.ErrorIs(t, r.run(r.ctx, r.mustNotRun), magpie.ErrQueueFull)
	})
}

func TestRunNestsOnOneWorker(t *testing.T) {
	insideAndOutside(t, tiny, func(t *testing.T, r *rig, ctx context.Context) {
		depth := 0
		var nest taskFunc
		nest = func(ctx context.Context) error {
			if depth++; depth == 1000 {
				return errBoom
			}
			return r.run(ctx, nest)
		}
		assert.Equal(t, errBoom, r.run(ctx, nest))
	})
}

func TestEndOfWaitsContextInterruptsTheMemberThatTheWaiterRuns(t *testing.T) {
	insideAndOutside(t, magpie.Config{Workers: 1}, func(t *testing.T, r *rig, ctx context.Context) {
		g := r.group(ctx)
		for range 3 {
			_ = g.Go(ctx, untilInterrupted)
		}
		brief, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		assert.Equal(t, context.DeadlineExceeded, g.Wait(brief))
		assert.EqualValues(t, 2, r.Stats().Canceled)
	})
}

func TestMembersStartWithoutAWaiter(t *testing.T) {
	inBubbles(t, magpie.Config{Workers: 4}, func(t *testing.T, r *rig) {
		for n := range 40 {
			g, hold := r.group(r.ctx), r.gate()
			for range n {
				require.NoError(t, g.Go(r.ctx, hold.task))
			}
			s := r.settled()
			require.Equal(t, [2]int{max(4-n, 0), max(n-4, 0)}, [2]int{s.Idle, s.Queued})
			hold.open()
			require.NoError(t, g.Wait(r.ctx))
			synctest.Wait()
		}
	})
}

func TestGoroutinesOfATaskShareItsSeat(t *testing.T) {
	for name, call := range callsThatWork {
		t.Run(name, func(t *testing.T) { testSharedSeat(t, call) })
	}
	testSharedSeat(t, func(r *rig, ctx context.Context, fn taskFunc) error { return errOf(ctx, r.submit(ctx, fn)) })
	testSharedSeat(t, func(r *rig, ctx context.Context, fn taskFunc) error {
		f := r.submit(ctx, fn)
		for !f.Ready() {
			if !r.RunPending(ctx) {
				time.Sleep(time.Second)
			}
		}
		return nil
	})
}

func testSharedSeat(t *testing.T, call call) {
	inBubbles(t, magpie.Config{Workers: 2}, func(t *testing.T, r *rig) {
		var running peak
		r.inside(func(ctx context.Context) {
			var wg sync.WaitGroup
			for range 50 {
				wg.Go(func() { assert.NoError(t, call(r, ctx, running.sleeping)) })
			}
			wg.Wait()
		})
		assert.Equal(t, map[bool]int{true: 2, false: 1}[r.stealing()], running.most)
	})
}

func TestManyGoroutinesOfATaskAreNotADeepStack(t *testing.T) {
	if testing.Short() || raceEnabled {
		t.Skip("needs 101,000 goroutines")
	}
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, magpie.Config{Workers: 2})
		r.inside(func(ctx context.Context) {
			hold := r.gate()
			var wg sync.WaitGroup
			var failed atomic.Int32
			for range 101_000 {
				wg.Go(func() {
					if errOf(ctx, r.submit(ctx, hold.task)) != nil {
						failed.Add(1)
					}
				})
			}
			time.Sleep(time.Second)
			hold.open()
			wg.Wait()
			assert.Zero(t, failed.Load())
		})
	})
}

func TestGoroutineInLineForASeatCanLeave(t *testing.T) {
	inBubbles(t, magpie.Config{Workers: 1}, func(t *testing.T, r *rig) {
		r.inside(func(ctx context.Context) {
			hold := r.gate()
			go func() { _ = errOf(ctx, r.submit(ctx, hold.task)) }()
			synctest.Wait()
			queued, left := r.submit(ctx, r.mustNotRun), make(chan error)
			brief, cancel := context.WithTimeout(ctx, time.Second)
			defer cancel()
			go func() { left <- errOf(brief, queued) }()
			go func() { left <- errOf(ctx, queued) }()
			assert.ErrorIs(t, <-left, context.DeadlineExceeded)
			assert.NoError(t, errOf(ctx, r.submit(ctx, nothing)), "the task's own goroutine may always help")
			queued.Interrupt()
			assert.ErrorIs(t, <-left, magpie.ErrInterrupted)
			hold.open()
		})
	})
}

// Each pool has a different mark on the stack, and later ones have longer marks.
func TestSubtaskMayWaitWithAnAncestorsContextInEveryPool(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for range 20 {
			r := newRig(t, tiny)
			r.inside(func(top context.Context) {
				assert.NoError(t, r.run(top, func(context.Context) error { return r.run(top, nothing) }))
			})
		}
	})
}

func TestAnotherPoolsTaskHasNoSeatHere(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, magpie.Config{Workers: 1})
		var running peak
		r.inside(func(ctx context.Context) {
			var futures []*magpie.Future[int]
			for range 20 {
				futures = append(futures, newRig(t, tiny).submit(ctx, func(ctx context.Context) error { return r.run(ctx, running.sleeping) }))
			}
			for _, f := range futures {
				assert.NoError(t, errOf(ctx, f))
			}
		})
		assert.Equal(t, 1, running.most)
	})
}

func TestIdlePoolAcceptsABurstOfItsSeatsAndPlaces(t *testing.T) {
	for _, policy := range policies {
		for _, c := range []magpie.Config{{Workers: 100, QueueSize: 1}, {Workers: 2, MaxWorkers: 20, QueueSize: 3}, {Workers: 3, QueueSize: 40}} {
			c.WhenFull = policy
			inBubbles(t, c, func(t *testing.T, r *rig) {
				seats, ended := max(c.Workers, c.MaxWorkers), endedWithCause(r.ctx) // which may not wait for room
				for round := range 10 {
					g, hold := r.group(r.ctx), r.gate()
					for i := range seats + c.QueueSize {
						if i < 2*round {
							require.NoError(t, g.Go(ended, hold.task))
						} else {
							require.NoError(t, r.Go(ended, hold.task))
						}
					}
					require.ErrorIs(t, r.TryGo(r.ctx, r.mustNotRun), magpie.ErrQueueFull)
					s := r.settled()
					require.Equal(t, [3]int{seats, c.QueueSize, 0}, [3]int{s.Workers, s.Queued, int(s.Dropped)})
					hold.open()
					time.Sleep(time.Minute)
				}
			})
		}
	}
}

func TestResizeWaitsForACallerInASeat(t *testing.T) {
	inBubbles(t, magpie.Config{Workers: 3}, func(t *testing.T, r *rig) {
		hold := r.gate()
		for range 3 {
			go func() { assert.NoError(t, r.run(r.ctx, hold.task)) }()
		}
		synctest.Wait()
		require.NoError(t, r.Resize(1))
		var running peak
		for range 3 {
			r.submit(r.ctx, running.sleeping)
		}
		assert.Equal(t, 3, r.settled().Workers)
		hold.open()
		time.Sleep(time.Hour)
		assert.Equal(t, 1, r.settled().Workers)
		assert.Equal(t, 1, running.most)
	})
}

func TestPoolGrowsAndShrinksAroundCallers(t *testing.T) {
	inBubbles(t, magpie.Config{Workers: 1, MaxWorkers: 2}, func(t *testing.T, r *rig) {
		r.occupy(2).open()
		synctest.Wait()
		hold := r.gate()
		for range 2 {
			go func() { assert.NoError(t, r.run(r.ctx, hold.task)) }()
		}
		time.Sleep(time.Hour)
		assert.Equal(t, 2, r.Stats().Workers)
		hold.open()
		time.Sleep(time.Minute)
		assert.Equal(t, 1, r.Stats().Workers)
	})
}

func TestConcurrentBurstFillsEverySeatAndPlace(t *testing.T) {
	for round := range 300 {
		synctest.Test(t, func(t *testing.T) {
			submitters, places := 1+round%4, 1+round%3
			r := newRig(t, magpie.Config{Workers: 4*submitters - places, QueueSize: places, WhenFull: magpie.Reject})
			hold := r.gate()
			var running peak
			var wg sync.WaitGroup
			for range submitters {
				wg.Go(func() {
					for range 4 {
						assert.NoError(t, r.Go(r.ctx, func(ctx context.Context) error { running.add(1); return hold.task(ctx) }))
					}
				})
			}
			wg.Wait()
			synctest.Wait()
			assert.Equal(t, r.config.Workers, running.most)
		})
	}
}
