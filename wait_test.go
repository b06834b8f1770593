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
	"github.com/stretchr/testify/require"

	"github.com/magpie/magpie"
)

var tiny = magpie.Config{Workers: 1, QueueSize: 1}

func TestParentWaitsForChildrenOnOneWorker(t *testing.T) {
	inBubbles(t, tiny, func(t *testing.T, r *rig) {
		r.inside(func(ctx context.Context) {
			var futures []*magpie.Future[int]
			for i := range 100 {
				futures = append(futures, magpie.Submit(ctx, r.Pool, func(context.Context) (int, error) { return i, nil }))
			}
			for i, f := range futures {
				got, err := f.Wait(ctx)
				assert.NoError(t, err)
				assert.Equal(t, i, got)
			}
		})
	})
}

func TestFibonacci(t *testing.T) {
	for _, workers := range []int{1, 2, 8} {
		insideAndOutside(t, magpie.Config{Workers: workers, QueueSize: 1}, func(t *testing.T, r *rig, ctx context.Context) {
			got, err := fib(ctx, r.Pool, 18)
			assert.NoError(t, err)
			assert.Equal(t, 2584, got)
		})
	}
}

func TestLockHeldAcrossWaitIsSafe(t *testing.T) {
	underEveryStrategy(t, magpie.Config{Workers: 4}, func(t *testing.T, c magpie.Config) {
		r := newRig(t, c)
		var mu sync.Mutex
		var futures []*magpie.Future[int]
		for range 100 {
			futures = append(futures, r.submit(r.ctx, func(ctx context.Context) error {
				mu.Lock()
				defer mu.Unlock()
				_, err := fib(ctx, r.Pool, 8)
				return err
			}))
		}
		for _, f := range futures {
			assert.NoError(t, errOf(r.ctx, f))
		}
	})
}

func TestWaitersDoNotStackOnOneAnother(t *testing.T) {
	const n = 100_000
	inBubbles(t, magpie.Config{Workers: 2, QueueSize: n}, func(t *testing.T, r *rig) {
		g := r.gate()
		gated := r.submit(r.ctx, g.task)
		synctest.Wait()
		var started atomic.Int32
		wait := func(ctx context.Context) error { started.Add(1); return errOf(ctx, gated) }
		for range n {
			if err := r.Go(r.ctx, wait); err != nil {
				t.Fatal(err)
			}
		}
		synctest.Wait()
		assert.EqualValues(t, 1, started.Load())
		g.open()
		synctest.Wait()
		assert.EqualValues(t, n+1, r.Stats().Succeeded)
	})
}

func TestInsideWaitRunsTheTaskWhereverItIsQueued(t *testing.T) {
	inBubbles(t, magpie.Config{Workers: 2}, func(t *testing.T, r *rig) {
		handed, hold := make(chan *magpie.Future[int]), r.gate()
		waiter := r.do(r.ctx, func(ctx context.Context) {
			futures := []*magpie.Future[int]{<-handed, <-handed}
			for _, f := range futures {
				assert.NoError(t, errOf(ctx, f))
			}
		})
		r.do(r.ctx, func(ctx context.Context) {
			handed <- r.submit(ctx, nothing)
			handed <- r.submit(r.ctx, nothing)
			<-hold.c
		})
		assert.NoError(t, errOf(r.ctx, waiter))
	})
}

func TestOutsideWaitOnlyBlocks(t *testing.T) {
	inBubbles(t, magpie.Config{Workers: 1}, func(t *testing.T, r *rig) {
		busy := r.occupy(1)
		f := r.submit(r.ctx, nothing)
		ctx, cancel := context.WithTimeoutCause(r.ctx, time.Second, errWhy)
		defer cancel()
		err := errOf(ctx, f)
		assert.ErrorIs(t, err, context.DeadlineExceeded)
		assert.ErrorIs(t, err, errWhy)
		assert.False(t, f.Ready())
		busy.open()
		<-f.Done()
		assert.NoError(t, errOf(ctx, f), "a ready future beats an ended context")
	})
}

func TestWaiterHelpsWithDescendantsAndNothingElse(t *testing.T) {
	for _, depth := range []int{1, 2, 20} {
		inBubbles(t, magpie.Config{Workers: 2}, func(t *testing.T, r *rig) {
			var ran journal[string]
			proceed, hold, hurry := r.gate(), r.gate(), r.gate()
			var descend func(ctx context.Context, n int)
			descend = func(ctx context.Context, n int) {
				if n > 1 {
					_ = errOf(ctx, r.do(ctx, func(ctx context.Context) { descend(ctx, n-1) }))
					return
				}
				for _, name := range []string{"early", "late"} {
					assert.NoError(t, r.Go(ctx, ran.adding("unrelated")))
					r.submit(ctx, ran.adding(name))
					r.submit(magpie.Detach(ctx), ran.adding("unrelated"))
					<-proceed.c
				}
				<-hold.c
			}
			var awaited *magpie.Future[int]
			r.do(r.ctx, func(ctx context.Context) { <-hurry.c; _ = errOf(ctx, awaited) })
			awaited = r.do(r.ctx, func(ctx context.Context) { descend(ctx, depth) })
			r.submit(r.ctx, ran.adding("unrelated"))
			synctest.Wait()

			hurry.open()
			synctest.Wait()
			assert.Equal(t, []string{"early"}, ran.all())
			proceed.open() // the waiter is asleep by now
			synctest.Wait()
			assert.Equal(t, []string{"early", "late"}, ran.all())
		})
	}
}

func TestSleepingWaiterIgnoresItsCousins(t *testing.T) {
	inBubbles(t, magpie.Config{Workers: 3}, func(t *testing.T, r *rig) {
		var ran journal[string]
		step, hold := make(chan struct{}), r.gate()
		top := make(chan context.Context, 1)
		r.do(r.ctx, func(ctx context.Context) { top <- ctx; <-hold.c })
		ctx := <-top
		waitFor := make(chan *magpie.Future[int])
		for range 2 {
			r.do(r.ctx, func(ctx context.Context) { _ = errOf(ctx, <-waitFor) })
		}
		synctest.Wait()
		sibling := func(name string) *magpie.Future[int] {
			f := r.do(ctx, func(ctx context.Context) {
				for range step {
					r.submit(ctx, ran.adding(name))
				}
			})
			go r.RunPending(r.ctx) // a volunteer runs it
			synctest.Wait()
			return f
		}
		a, b := sibling("a"), sibling("b")
		rounds := func() {
			for range 4 {
				step <- struct{}{}
				synctest.Wait()
			}
		}
		waitFor <- a
		rounds()
		assert.Equal(t, []string{"a", "a"}, ran.all())
		waitFor <- b // b has learnt that nobody watches it, which no longer holds
		rounds()
		assert.Len(t, ran.all(), 8)
		close(step)
	})
}

func TestTaskFinishesAfterItsSubtasks(t *testing.T) {
	inBubbles(t, magpie.Config{Workers: 1}, func(t *testing.T, r *rig) {
		g := r.gate()
		f := r.do(r.ctx, func(ctx context.Context) {
			r.do(ctx, func(ctx context.Context) {
				r.submit(ctx, func(ctx context.Context) error {
					<-g.c
					assert.NoError(t, ctx.Err(), "returning must not cancel subtasks")
					return errBoom
				})
			})
		})
		synctest.Wait()
		assert.False(t, f.Ready())
		g.open()
		assert.NoError(t, errOf(r.ctx, f))
	})
}

func TestWaitRunsUnwaitedDescendants(t *testing.T) {
	inBubbles(t, tiny, func(t *testing.T, r *rig) {
		left := 20_000
		var link func(context.Context)
		link = func(ctx context.Context) {
			if left--; left > 0 {
				r.do(ctx, link)
			}
		}
		r.inside(func(ctx context.Context) {
			assert.NoError(t, errOf(ctx, r.do(ctx, link)))
			assert.Zero(t, left)
		})
	})
}

func TestWaitingForSelfOrAncestorIsADeadlock(t *testing.T) {
	inBubbles(t, magpie.Config{Workers: 1}, func(t *testing.T, r *rig) {
		self := make(chan *magpie.Future[int], 1)
		f := r.do(r.ctx, func(ctx context.Context) {
			f := <-self
			assert.ErrorIs(t, errOf(ctx, f), magpie.ErrDeadlock)
			assert.ErrorIs(t, errOf(magpie.Detach(ctx), f), magpie.ErrDeadlock)
			r.do(ctx, func(ctx context.Context) {
				r.do(context.WithValue(ctx, testKey{}, 1), func(ctx context.Context) {
					assert.ErrorIs(t, errOf(ctx, f), magpie.ErrDeadlock)
				})
			})
			r.do(magpie.Detach(ctx), func(ctx context.Context) { assert.NoError(t, errOf(ctx, f)) })
		})
		self <- f
		assert.NoError(t, errOf(r.ctx, f))
	})
}

func TestInsideWaitGivesUpWithItsContext(t *testing.T) {
	inBubbles(t, magpie.Config{Workers: 2}, func(t *testing.T, r *rig) {
		gated := r.submit(r.ctx, r.gate().task)
		synctest.Wait()
		r.inside(func(ctx context.Context) {
			brief, cancel := context.WithTimeout(ctx, time.Second)
			defer cancel()
			assert.ErrorIs(t, errOf(brief, gated), context.DeadlineExceeded)
		})
		assert.False(t, gated.Ready())
	})
}

func TestManyWaitersGetTheSameValueAndError(t *testing.T) {
	insideAndOutside(t, magpie.Config{Workers: 2}, func(t *testing.T, r *rig, ctx context.Context) {
		for range 100 {
			f := magpie.Submit(ctx, r.Pool, func(context.Context) (int, error) { runtime.Gosched(); return 7, errBoom })
			var wg sync.WaitGroup
			for range 4 {
				wg.Go(func() {
					got, err := f.Wait(ctx)
					assert.Equal(t, 7, got)
					assert.Equal(t, errBoom, err)
				})
				wg.Go(func() { <-f.Done(); assert.True(t, f.Ready()) })
			}
			wg.Wait()
		}
	})
}

func TestTooManyGenerationsAreRefused(t *testing.T) {
	r := newRig(t, magpie.Config{Workers: 2})
	generations := 0
	var link func(context.Context)
	link = func(ctx context.Context) {
		mine := generations
		generations++
		if _, err := magpie.TrySubmit(ctx, r.Pool, func(ctx context.Context) (int, error) { link(ctx); return 0, nil }); err != nil {
			assert.ErrorIs(t, err, magpie.ErrTooDeep)
			assert.ErrorIs(t, magpie.For(ctx, r.Pool, 1, func(context.Context, int) error { return nil }), magpie.ErrTooDeep)
			assert.Equal(t, 100_000, mine)
		}
	}
	r.inside(link)
	assert.Equal(t, 100_001, generations)
}

func TestTooHighAStackIsRefused(t *testing.T) {
	r := newRig(t, magpie.Config{Workers: 1})
	r.inside(func(top context.Context) {
		height := 0
		var climb func(context.Context) error
		climb = func(context.Context) error {
			height++
			// With the top's context the generations stay at one.
			mine, f := height, r.submit(top, climb)
			err := errOf(top, f)
			if mine == height {
				f.Interrupt()
				assert.NoError(t, r.Go(top, nothing))
				assert.False(t, r.RunPending(top))
				assert.ErrorIs(t, magpie.For(top, r.Pool, 1, func(context.Context, int) error { return errBoom }), magpie.ErrTooDeep)
			}
			return err
		}
		assert.ErrorIs(t, climb(top), magpie.ErrTooDeep)
		assert.Equal(t, 100_000, height)
	})
}

// countingContext counts the calls that reach it.
type countingContext struct {
	context.Context
	calls *int
}

func (c countingContext) Err() error        { *c.calls++; return c.Context.Err() }
func (c countingContext) Value(key any) any { *c.calls++; return c.Context.Value(key) }

func TestWrappedContextsDoNotMakeDepthQuadratic(t *testing.T) {
	r := newRig(t, magpie.Config{Workers: 1})
	const depth = 5000
	calls := 0
	var descend func(ctx context.Context, n int) error
	descend = func(ctx context.Context, n int) error {
		if n == 0 {
			return nil
		}
		return errOf(ctx, r.submit(countingContext{ctx, &calls}, func(ctx context.Context) error { return descend(ctx, n-1) }))
	}
	r.inside(func(ctx context.Context) { require.NoError(t, descend(ctx, depth)) })
	assert.Less(t, calls, 30*depth)
}

// Searching the deque afresh for each subtask would take many minutes.
func TestWaitFindsUnawaitedSubtasksAmongOtherWorkInLinearTime(t *testing.T) {
	const n = 200_000
	r := newRig(t, magpie.Config{Workers: 1})
	r.inside(func(ctx context.Context) {
		ran := 0
		assert.NoError(t, errOf(ctx, r.do(ctx, func(ctx context.Context) {
			for range n {
				_ = r.Go(ctx, nothing)
				r.do(ctx, func(context.Context) { ran++ })
			}
		})))
		assert.Equal(t, [2]int{n, n}, [2]int{ran, r.Stats().Queued})
	})
}

// A waiter looks at its context whenever it wakes.
type wakeCounter struct {
	context.Context
	wakes *atomic.Int32
}

func (c wakeCounter) Err() error { c.wakes.Add(1); return c.Context.Err() }

func TestSubtaskDoesNotWakeEveryWaiter(t *testing.T) {
	const waiters, subtasks = 200, 100
	inBubbles(t, magpie.Config{Workers: waiters + 1}, func(t *testing.T, r *rig) {
		var wakes atomic.Int32
		awaited := r.do(r.ctx, func(ctx context.Context) {
			time.Sleep(time.Second)
			wakes.Store(0)
			for range subtasks {
				<-r.submit(ctx, nothing).Done() // a waiter has to run it
				time.Sleep(time.Second)
			}
			assert.Less(t, wakes.Load(), int32(10*subtasks))
		})
		synctest.Wait()
		for range waiters {
			r.submit(r.ctx, func(ctx context.Context) error { return errOf(wakeCounter{ctx, &wakes}, awaited) })
		}
		assert.NoError(t, errOf(r.ctx, awaited))
	})
}
