package magpie

import (
	"context"
	"math/rand/v2"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestWorkerTakesOwnNewestThenSharedOldest(t *testing.T) {
	inBubbles(t, Config{Workers: 1}, func(t *testing.T, r *rig) {
		var ran journal[string]
		g := r.gate()
		r.do(r.ctx, func(ctx context.Context) {
			r.submit(ctx, ran.adding("inside 1"), High)
			r.submit(ctx, ran.adding("inside 2"), Low)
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
	inBubbles(t, Config{Workers: 2}, func(t *testing.T, r *rig) {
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
		assert.Equal(t, map[Strategy][]string{
			WorkStealing: {"outside", "old", "new"},
			LocalQueues:  {"outside"},
			SharedQueue:  {"new", "old", "outside"},
		}[s], ran.all())
		assert.Equal(t, map[Strategy]uint64{WorkStealing: 2}[s], r.Stats().Stolen)
	})
}

func TestListedDequesAreVisitedFromTheNeighbourRound(t *testing.T) {
	r := newRig(t, Config{Workers: 200})
	ids := []uint{3, 63, 64, 70, 130, 200}
	for _, id := range ids {
		w := r.workers[id]
		w.block.listed.Or(w.bit())
		defer w.block.listed.And(^w.bit())
	}
	r.listed.Add(1)
	defer r.listed.Add(-1)
	var got []uint
	for w := range r.listedFrom(65) {
		got = append(got, w.id)
	}
	assert.Equal(t, []uint{70, 130, 200, 3, 63, 64}, got)
}

func TestEndlessResubmissionStarvesNothing(t *testing.T) {
	inBubbles(t, Config{Workers: 1}, func(t *testing.T, r *rig) {
		var ran journal[string]
		var again goFunc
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
		go r.common.runNested(r.volunteerTask(func(ctx context.Context) error { lent <- ctx; return g.task(ctx) }))
		require.NoError(t, r.Go(<-lent, ran.adding("a volunteer's")))
		r.submit(r.ctx, ran.adding("outside"))
		g.open()
		synctest.Wait()
		assert.Len(t, ran.all(), 3)
		assert.Less(t, rounds, 200)
	})
}

// volunteerTask returns an accepted task that is in no queue.
func (r *rig) volunteerTask(fn goFunc) *task {
	r.unqueued.Add(1)
	r.unpopped.Add(1)
	return r.newGoTask(r.ctx, fn)
}

func TestNeverMoreTasksAtOnceThanWorkers(t *testing.T) {
	inBubbles(t, Config{Workers: 2}, func(t *testing.T, r *rig) {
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
	insideAndOutside(t, Config{Workers: 150}, func(t *testing.T, r *rig, ctx context.Context) {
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
	inBubbles(t, Config{Workers: 2}, func(t *testing.T, r *rig) {
		r.occupy(1)
		random, started := rand.New(rand.NewPCG(1, 2)), make(chan struct{})
		for range 3000 {
			require.NoError(t, r.Go(r.ctx, func(context.Context) error { started <- struct{}{}; return nil }))
			<-started
			relax(random.IntN(2 * minSearch)) // to land on each step of going to sleep
		}
	})
}

func TestChildStartsWhileItsParentBlocks(t *testing.T) {
	inBubbles(t, Config{Workers: 2}, func(_ *testing.T, r *rig) {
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
	inBubbles(t, Config{Workers: 3}, func(t *testing.T, r *rig) {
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
	inBubbles(t, Config{Workers: 8}, func(t *testing.T, r *rig) {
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

// synctest.Wait returns only when every worker is blocked, and a worker on a
// timer would be caught awake by the clock moving on.
func TestIdleWorkersSleep(t *testing.T) {
	inBubbles(t, Config{Workers: 16}, func(t *testing.T, r *rig) {
		searches := func() (n uint) {
			synctest.Wait()
			for _, w := range r.workers {
				n += w.spinner.failures
			}
			return n
		}
		for range 100 {
			require.NoError(t, r.Go(r.ctx, nothing))
			time.Sleep(10 * time.Millisecond)
		}
		before := searches()
		assert.LessOrEqual(t, before, uint(200), "a task should wake one worker")
		time.Sleep(time.Hour)
		assert.Equal(t, before, searches())
		assert.Len(t, r.sleepers, 16)
	})
}

func TestYieldingStopsBehindAGoroutineThatComputes(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	r := newRig(t, Config{Workers: 1})
	var stop atomic.Bool
	var wg sync.WaitGroup
	wg.Go(func() {
		for !stop.Load() {
			relax(1)
		}
	})
	banned := false
	for i := 0; i < 1000 && !banned; i++ {
		banned = !r.yield()
	}
	first := r.yielder.lastBan.Load()
	for r.yielder.lastBan.Load() == first {
		r.yield()
	}
	stop.Store(true)
	wg.Wait()
	assert.True(t, banned)

	r.yielder.bannedUntil.Store(int64(-probation))
	for r.yielder.bannedUntil.Load() != 0 { // the ban is lifted once yields are quick
		r.yield()
	}
}
