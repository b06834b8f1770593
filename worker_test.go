package magpie_test

import (
	"context"
	"math/rand/v2"
	"regexp"
	"runtime"
	"slices"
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

func TestWorkerTakesOwnNewestThenSharedOldest(t *testing.T) {
	inBubbles(t, magpie.Config{Workers: 1}, func(t *testing.T, r *rig) {
		var ran journal[string]
		g := r.gate()
		r.do(r.ctx, func(ctx context.Context) {
			r.submit(ctx, ran.adding("inside 1"), magpie.High)
			r.submit(ctx, ran.adding("inside 2"), magpie.Low)
			<-g.c
		})
		r.submit(r.ctx, ran.adding("outside 1"))
		r.submit(r.ctx, ran.adding("outside 2"))
		synctest.Wait()
		assert.Empty(t, ran.all(), "submitting must not run a task")
		g.open()
		synctest.Wait()
		assert.Equal(t, []string{"inside 2", "inside 1", "outside 1", "outside 2"}, ran.all())
	})
}

func TestFreeWorkerStealsOldestAfterTheSharedQueue(t *testing.T) {
	inBubbles(t, magpie.Config{Workers: 2}, func(t *testing.T, r *rig) {
		var ran journal[string]
		thief, victim := r.occupy(1), r.gate()
		r.do(r.ctx, func(ctx context.Context) {
			r.submit(ctx, ran.adding("old"))
			r.submit(ctx, ran.adding("new"))
			<-victim.c
		})
		r.submit(r.ctx, ran.adding("outside"))
		synctest.Wait()
		thief.open()
		synctest.Wait()
		s := r.config.Strategy
		assert.Equal(t, map[magpie.Strategy][]string{
			magpie.WorkStealing: {"outside", "old", "new"},
			magpie.LocalQueues:  {"outside"},
			magpie.SharedQueue:  {"new", "old", "outside"},
		}[s], ran.all())
		assert.Equal(t, map[magpie.Strategy]uint64{magpie.WorkStealing: 2}[s], r.Stats().Stolen)
	})
}

func TestEndlessResubmissionStarvesNothing(t *testing.T) {
	inBubbles(t, magpie.Config{Workers: 1, QueueSize: 1, WhenFull: magpie.CallerRuns}, func(t *testing.T, r *rig) {
		var ran journal[string]
		var again taskFunc
		rounds := 0
		again = func(ctx context.Context) error {
			if rounds++; rounds < 1000 && len(ran.all()) < 3 {
				return r.Go(ctx, again)
			}
			return nil
		}
		g := r.gate()
		r.do(r.ctx, func(ctx context.Context) {
			assert.NoError(t, r.Go(ctx, ran.adding("older")))
			assert.NoError(t, r.Go(ctx, again))
			<-g.c
		})
		synctest.Wait()
		lent := make(chan context.Context)
		require.NoError(t, r.Go(r.ctx, ran.adding("outside"))) // fills the queue
		go r.submit(r.ctx, func(ctx context.Context) error { lent <- ctx; return g.task(ctx) })
		require.NoError(t, r.Go(<-lent, ran.adding("a volunteer's")))
		g.open()
		synctest.Wait()
		assert.Len(t, ran.all(), 3)
		assert.Less(t, rounds, 200)
	})
}

func TestNeverMoreTasksAtOnceThanWorkers(t *testing.T) {
	inBubbles(t, magpie.Config{Workers: 2}, func(t *testing.T, r *rig) {
		var running peak
		var wg sync.WaitGroup
		start := r.gate()
		for range 100 {
			wg.Go(func() {
				<-start.c
				r.inside(func(context.Context) {
					running.add(1)
					time.Sleep(time.Second)
					running.add(-1)
				})
			})
		}
		start.open()
		wg.Wait()
		assert.Equal(t, 2, running.most)
	})
}

func TestEveryWorkerWakesForABurst(t *testing.T) {
	insideAndOutside(t, magpie.Config{Workers: 150}, func(t *testing.T, r *rig, ctx context.Context) {
		if ctx != r.ctx && !r.stealing() {
			return
		}
		var arrived sync.WaitGroup
		arrived.Add(149)
		for range 149 {
			r.do(ctx, func(context.Context) { arrived.Done(); arrived.Wait() })
		}
		arrived.Wait()
	})
}

func TestLoneTasksStartWithoutFurtherTraffic(t *testing.T) {
	inBubbles(t, magpie.Config{Workers: 2}, func(t *testing.T, r *rig) {
		r.occupy(1)
		random, started := rand.New(rand.NewPCG(1, 2)), make(chan struct{})
		for range 3000 {
			require.NoError(t, r.Go(r.ctx, func(context.Context) error { started <- struct{}{}; return nil }))
			<-started
			relax(random.IntN(32)) // to land on each step of going to sleep
		}
	})
}

func TestChildStartsWhileItsParentBlocks(t *testing.T) {
	inBubbles(t, magpie.Config{Workers: 2}, func(_ *testing.T, r *rig) {
		for i := 0; i < 1000 && r.stealing(); i++ {
			r.inside(func(ctx context.Context) {
				closed := make(chan struct{})
				r.do(ctx, func(context.Context) { close(closed) })
				<-closed
			})
		}
	})
}

func TestSleepingWorkerWakesForItsOwnDeque(t *testing.T) {
	inBubbles(t, magpie.Config{Workers: 3}, func(t *testing.T, r *rig) {
		// The lender returns, but stays unfinished while a volunteer runs its child.
		g, lent := r.gate(), make(chan context.Context, 1)
		r.do(r.ctx, func(ctx context.Context) {
			child := r.do(ctx, func(context.Context) { lent <- ctx; <-g.c })
			go func() { _ = errOf(ctx, child) }()
			lent <- <-lent
		})
		synctest.Wait()
		f := r.submit(<-lent, nothing)
		synctest.Wait()
		assert.True(t, f.Ready())
	})
}

func TestBurstsOfChildrenEachRunOnce(t *testing.T) {
	inBubbles(t, magpie.Config{Workers: 8}, func(t *testing.T, r *rig) {
		runs := make([]atomic.Int32, 1<<14)
		r.inside(func(ctx context.Context) {
			for i := range runs {
				r.do(ctx, func(context.Context) { runs[i].Add(1) })
				if i&(i+1) == 0 {
					runtime.Gosched()
				}
			}
		})
		for i := range runs {
			require.EqualValues(t, 1, runs[i].Load(), "child %d", i)
		}
	})
}

// A worker on a timer would be in a select or a sleep.
func TestIdlePoolHasOnlySleepingWorkers(t *testing.T) {
	inBubbles(t, magpie.Config{Workers: 16}, func(t *testing.T, r *rig) {
		for range 100 {
			require.NoError(t, r.Go(r.ctx, nothing))
			time.Sleep(10 * time.Millisecond)
		}
		synctest.Wait()
		dump := make([]byte, 1<<20)
		waits := map[string]int{}
		for stack := range strings.SplitSeq(string(dump[:runtime.Stack(dump, true)]), "\n\n") {
			if strings.Contains(stack, "created by github.com/magpie/magpie/") {
				waits[regexp.MustCompile(`\[([a-z ]+[a-z])`).FindStringSubmatch(stack)[1]]++
			}
		}
		assert.Equal(t, map[string]int{"chan receive": 16}, waits)
	})
}

func TestResubmissionLeavesAnotherDequeItsTurn(t *testing.T) {
	for i := range 4 {
		leaves, swapped := i%2 == 0, i/2 == 0
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, magpie.Config{Workers: 2})
			begin, hold := r.gate(), r.gate()
			var left, rounds atomic.Int32
			left.Store(20)
			var again taskFunc
			again = func(ctx context.Context) error {
				if <-begin.c; left.Load() > 0 {
					rounds.Add(1)
					return r.Go(ctx, again)
				}
				return nil
			}
			tasks := []taskFunc{again, func(ctx context.Context) error {
				time.Sleep(time.Second) // until both workers are busy
				for range 20 {
					assert.NoError(t, r.Go(ctx, func(context.Context) error { left.Add(-1); return nil }))
				}
				return hold.task(ctx)
			}}
			if swapped {
				slices.Reverse(tasks)
			}
			for _, task := range tasks {
				require.NoError(t, r.Go(r.ctx, task))
				synctest.Wait()
			}
			if time.Sleep(time.Minute); leaves {
				require.NoError(t, r.Resize(1))
				hold.open()
				synctest.Wait()
			}
			begin.open()
			synctest.Wait()
			assert.LessOrEqual(t, rounds.Load(), int32(21*64))
		})
	}
}
