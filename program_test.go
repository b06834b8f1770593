package magpie_test

// This file generates whole programs from a seed, and checks each against a
// ledger. A seed fixes what the program does, though not how it is scheduled.

import (
	"context"
	"errors"
	"flag"
	"math"
	"runtime"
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

var (
	soak      = flag.Duration("soak", 2*time.Second, "how long TestRandomPrograms runs")
	firstSeed = flag.Uint64("seed", 1, "the first seed of TestRandomPrograms")
)

func TestRandomPrograms(t *testing.T) {
	var tasks uint64
	var warmHeap int64
	seed := *firstSeed
	for start := time.Now(); time.Since(start) < *soak; seed++ {
		tasks += runProgram(t, seed)
		if seed == *firstSeed+200 {
			warmHeap = liveHeap()
		}
	}
	t.Logf("%d programs, %d tasks, heap %d KiB after the first 200 and %d KiB after the last", seed-*firstSeed, tasks, warmHeap>>10, liveHeap()>>10)
	if warmHeap > 0 {
		assert.Less(t, liveHeap()-warmHeap, int64(4<<20))
	}
}

func FuzzPrograms(f *testing.F) {
	f.Add(uint64(0))
	f.Fuzz(func(t *testing.T, seed uint64) { runProgram(t, seed) })
}

// runProgram returns the number of tasks accepted. The bubble turns a hang, or
// a goroutine left behind, into a panic.
func runProgram(t *testing.T, seed uint64) (accepted uint64) {
	passed := false
	defer func() {
		if !passed {
			t.Logf("failing seed: go test -run TestRandomPrograms -seed %d -soak 1ns -count 1000", seed)
		}
	}()
	synctest.Test(t, func(t *testing.T) { accepted = newProgram(t, seed).run() })
	passed = true
	return accepted
}

type program struct {
	t      *testing.T
	dice   testkit.Dice
	pool   *magpie.Pool
	config magpie.Config

	clients     int
	volunteers  bool // clients may run tasks
	resizes     bool
	loops       bool // which make tasks that the ledger cannot see
	forgets     bool // tasks may call the pool with a context from outside
	goroutines  bool // tasks may wait from goroutines of their own
	abrupt      bool // ends with ShutdownNow
	mostWorkers int

	fuel      atomic.Int64 // calls that may yet be made
	executing atomic.Int32
	roots     journal[*magpie.Future[int]]

	calls                             journal[*line]
	onFinish, panics, panicsTold      atomic.Uint64
	evictionsTold, droppedByShutdowns atomic.Uint64
}

// A line is the ledger's record of one submitted function.
type line struct {
	future   *magpie.Future[int] // nil unless submitted with Submit
	isGo     bool
	isSubmit bool  // its refusal looks like the outcome of a task that never ran
	answered bool  // the submitting call returned, rather than exiting
	refusal  error // what it returned

	runs, callbacks atomic.Int32
	result          error // written by the function
	subtasks        journal[*line]
}

func newProgram(t *testing.T, seed uint64) *program {
	d := testkit.NewDice(seed)
	g := &program{t: t, dice: d, clients: 1 + d.IntN(4), resizes: d.OneIn(3), loops: d.OneIn(2), abrupt: d.OneIn(3)}
	c := magpie.Config{
		Workers:     testkit.Pick(d, 1, 1, 2, 3, 8),
		QueueSize:   testkit.Pick(d, 1, 2, 3, 4, 16, 64),
		WhenFull:    testkit.Pick(d, policies...),
		Strategy:    testkit.Pick(d, strategies...).strategy,
		IdleTimeout: time.Millisecond,
		OnError:     g.onError,
	}
	if d.OneIn(4) {
		c.MaxWorkers = c.Workers + d.IntN(4)
	}
	if d.OneIn(3) {
		c.OnFinish = func(context.Context, magpie.TaskInfo) { g.onFinish.Add(1) }
	}
	g.volunteers = c.WhenFull == magpie.CallerRuns || d.OneIn(4)
	g.forgets, g.goroutines = d.OneIn(3), d.OneIn(3)
	g.mostWorkers = max(c.Workers, c.MaxWorkers)
	g.fuel.Store(testkit.Pick[int64](d, 10, 100, 3000))
	g.config = c
	var err error
	g.pool, err = magpie.New(c)
	require.NoError(t, err)
	return g
}

func (g *program) onError(_ context.Context, err error) {
	if _, ok := errors.AsType[*magpie.PanicError](err); ok {
		g.panicsTold.Add(1)
	} else if errors.Is(err, magpie.ErrDropped) {
		g.evictionsTold.Add(1)
	}
}

func (g *program) run() uint64 {
	ctx := g.t.Context()
	var wg sync.WaitGroup
	for range g.clients {
		d := g.dice.Split()
		wg.Go(func() {
			for range 1 + d.IntN(30) {
				g.outside(ctx, d)
			}
		})
	}
	if g.dice.OneIn(2) {
		wg.Wait()
	}
	g.dawdle(ctx, g.dice)
	if g.dice.OneIn(2) {
		wg.Go(func() { assert.NoError(g.t, g.pool.Shutdown(ctx)) })
	}
	assert.NoError(g.t, g.shutdown(ctx))
	ran := g.runs()
	wg.Wait()
	assert.Equal(g.t, ran, g.runs(), "a task ran after shutdown")
	return g.audit()
}

func (g *program) shutdown(ctx context.Context) error {
	if !g.abrupt {
		return g.pool.Shutdown(ctx)
	}
	n, err := g.pool.ShutdownNow(ctx)
	g.droppedByShutdowns.Add(uint64(n))
	return err
}

func (g *program) dawdle(ctx context.Context, d testkit.Dice) {
	switch d.IntN(4) {
	case 0:
		_ = magpie.Sleep(ctx, time.Duration(d.IntN(3000))*time.Microsecond)
	case 1:
		runtime.Gosched()
	case 2:
		relax(d.IntN(30))
	}
}

// outside is one step of a client.
func (g *program) outside(ctx context.Context, d testkit.Dice) {
	switch d.IntN(8) {
	case 0:
		if g.volunteers {
			g.pool.RunPending(ctx)
		}
	case 1:
		if g.resizes {
			_ = g.pool.Resize(1 + d.IntN(g.mostWorkers))
		}
	default:
		// Waits cannot form a cycle, since work waits only for what came before it.
		f := &frame{program: g, dice: d, earlier: g.roots.all(), depth: 1 + d.IntN(6)}
		f.step(ctx)
		for _, future := range f.own {
			g.roots.add(future)
		}
	}
}

// A frame is a client's step, or a running function.
type frame struct {
	*program
	dice    testkit.Dice
	call    *line // nil outside, and in a loop's body
	inside  bool
	depth   int
	earlier []*magpie.Future[int]
	own     []*magpie.Future[int]
}

// below returns a function for f to hand to the pool, and its line in the ledger.
func (f *frame) below() (*line, taskFunc) {
	c := new(line)
	f.calls.add(c)
	earlier := append(append(f.earlier[:0:0], f.earlier[max(len(f.earlier)-3, 0):]...), f.own...)
	next := &frame{program: f.program, dice: f.dice.Split(), call: c, inside: true, depth: f.depth - 1, earlier: earlier}
	return c, func(ctx context.Context) error {
		c.runs.Add(1)
		c.result = magpie.ErrGoexit
		c.result = next.body(ctx)
		return c.result
	}
}

func (f *frame) body(ctx context.Context) error {
	f.enter()
	defer f.executing.Add(-1)
	for i := f.dice.IntN(6); i > 0 && f.depth > 0; i-- {
		if f.goroutines && f.dice.OneIn(8) {
			f.stepInGoroutines(ctx)
		} else {
			f.step(ctx)
		}
	}
	switch f.dice.IntN(60) {
	case 0, 1, 2:
		return errBoom
	case 3:
		if f.call != nil {
			f.call.result = errWhy
		}
		f.panics.Add(1)
		panic(errWhy)
	case 4:
		runtime.Goexit()
	case 5, 6, 7:
		return magpie.Checkpoint(ctx)
	}
	return nil
}

// stepInGoroutines takes a step on each of a few goroutines, which share f's seat
// while f only waits for them. One of them could wait behind another for the seat,
// so they wait only for their own work, which in turn waits for nothing earlier.
func (f *frame) stepInGoroutines(ctx context.Context) {
	var wg sync.WaitGroup
	f.waiting(func() {
		for range 2 + f.dice.IntN(3) {
			helper := &frame{program: f.program, dice: f.dice.Split(), call: f.call, depth: f.depth}
			wg.Go(func() { helper.step(ctx) })
		}
		wg.Wait()
	})
}

func (f *frame) enter() {
	limit := f.mostWorkers
	if f.volunteers {
		limit += f.clients
	}
	if f.forgets && f.config.WhenFull == magpie.CallerRuns { // a forgetful task is a volunteer too
		limit = math.MaxInt
	}
	if n := int(f.executing.Add(1)); n > limit {
		f.t.Errorf("%d tasks executing, limit %d", n, limit)
	}
}

// waiting runs wait, during which f is not executing.
func (f *frame) waiting(wait func()) {
	if f.inside {
		f.executing.Add(-1)
		defer f.enter()
	}
	wait()
}

func (f *frame) step(ctx context.Context) {
	if f.fuel.Add(-1) < 0 {
		return
	}
	d := f.dice
	ctx, cancel, detached := f.derive(ctx)
	switch n := d.IntN(20); {
	case n < 2:
		f.run(ctx)
	case n < 9:
		f.submit(ctx, detached)
	case n < 12:
		c, fn := f.below()
		c.isGo = true
		c.refusal = testkit.Pick(d, f.pool.Go, f.pool.TryGo)(ctx, fn, testkit.Pick(d, magpie.Low, magpie.Normal, magpie.High))
		c.answered = true
	case n < 14:
		f.await(ctx, f.earlier)
	case n < 15:
		f.group(ctx)
	case n < 16 && f.loops:
		f.waiting(func() { f.loop(ctx) })
	case n < 17 && f.inside && d.OneIn(100):
		assert.ErrorIs(f.t, f.shutdown(ctx), magpie.ErrDeadlock)
	default:
		f.dawdle(ctx, d)
	}
	if d.OneIn(3) {
		cancel()
	}
	if d.OneIn(2) {
		f.await(ctx, f.own)
	}
}

// derive sometimes wraps ctx. Contexts that are not cancelled end with the test's.
func (f *frame) derive(ctx context.Context) (_ context.Context, cancel func(), detached bool) {
	cancel = func() {}
	switch f.dice.IntN(16) {
	case 0:
		ctx = context.WithValue(ctx, testKey{}, 1)
	case 1:
		ctx, cancel = context.WithCancel(ctx)
	case 2:
		ctx, cancel = context.WithTimeout(ctx, time.Duration(f.dice.IntN(2000))*time.Microsecond)
	case 3:
		ctx, detached = magpie.Detach(ctx), true
	case 4, 5:
		if f.forgets && f.inside { // only a task's own goroutine may
			ctx, detached = f.t.Context(), true
		}
	}
	return ctx, cancel, detached
}

func (f *frame) submit(ctx context.Context, detached bool) {
	c, fn := f.below()
	valued := func(ctx context.Context) (int, error) { return 1, fn(ctx) }
	if priority := testkit.Pick(f.dice, magpie.Low, magpie.Normal, magpie.High); f.dice.OneIn(4) {
		c.future, c.refusal = magpie.TrySubmit(ctx, f.pool, valued, priority)
	} else {
		c.future, c.isSubmit = magpie.Submit(ctx, f.pool, valued, priority), true
	}
	if c.answered = true; c.future == nil {
		return
	}
	f.own = append(f.own, c.future)
	if f.call != nil && !detached {
		f.call.subtasks.add(c)
	}
	if f.dice.OneIn(2) {
		c.callbacks.Add(1)
		return
	}
	c.future.OnDone(func(int, error) {
		c.callbacks.Add(1)
		for _, subtask := range c.subtasks.all() {
			if !subtask.future.Ready() {
				f.t.Error("a task finished before its subtask")
			}
		}
	})
}

func (f *frame) run(ctx context.Context) {
	c, fn := f.below()
	c.isSubmit, c.answered = true, true
	opts := testkit.Pick(f.dice, nil, nil, []magpie.Option{magpie.High})
	f.waiting(func() {
		_, err := magpie.Run(ctx, f.pool, func(ctx context.Context) (int, error) { return 1, fn(ctx) }, opts...)
		if runs := c.runs.Load(); runs == 0 && err == nil || runs == 1 && !errors.Is(err, c.result) {
			f.t.Errorf("Run returned %v after %d runs, want %v", err, runs, c.result)
		}
		for _, subtask := range c.subtasks.all() {
			if !subtask.future.Ready() {
				f.t.Error("Run returned before a subtask had finished")
			}
		}
	})
}

func (f *frame) await(ctx context.Context, futures []*magpie.Future[int]) {
	if len(futures) == 0 {
		return
	}
	future := testkit.Pick(f.dice, futures...)
	if f.dice.OneIn(6) {
		future.Interrupt()
	}
	f.waiting(func() {
		if err := errOf(ctx, future); !future.Ready() && ctx.Err() == nil {
			f.t.Errorf("Wait gave up for no reason: %v", err)
		}
	})
}

func (f *frame) group(ctx context.Context) {
	limit := f.dice.IntN(3)
	group := magpie.NewGroup(ctx, f.pool, magpie.GroupConfig{Limit: limit, KeepGoing: f.dice.OneIn(2)})
	var running atomic.Int32
	var members []*line
	for range testkit.Pick(f.dice, 0, 1, 2, 3, 4, 5, 20) {
		c, fn := f.below()
		members = append(members, c)
		c.refusal = group.Go(ctx, func(ctx context.Context) error {
			defer running.Add(-1)
			if n := int(running.Add(1)); limit > 0 && n > limit {
				f.t.Errorf("%d members running, limit %d", n, limit)
			}
			return fn(ctx)
		})
		c.answered = true
	}
	if f.dice.OneIn(8) {
		return
	}
	f.waiting(func() {
		err := group.Wait(ctx)
		assert.Zero(f.t, running.Load(), "a member outlived Wait")
		for _, c := range members {
			if err == nil && (c.runs.Load() != 1 || c.result != nil) {
				f.t.Error("Wait returned nil, but a member failed or did not run")
			}
		}
	})
}

func (f *frame) loop(ctx context.Context) {
	seed, visits := f.dice.Uint64(), make([]atomic.Int32, 1+f.dice.IntN(12))
	var running atomic.Int32
	item := func(ctx context.Context, i int) (int, error) {
		running.Add(1)
		defer running.Add(-1)
		visits[i].Add(1)
		return i, (&frame{program: f.program, dice: testkit.NewDice(seed + uint64(i)), inside: true, depth: f.depth - 2}).body(ctx)
	}
	var err error
	switch n := len(visits); f.dice.IntN(3) {
	case 0:
		_, err = magpie.Map(ctx, f.pool, upTo(n), item)
	case 1:
		values, errs := collect(magpie.Stream(ctx, f.pool, counting(n), f.dice.IntN(4), item))
		assert.IsIncreasing(f.t, values)
		err = errors.Join(errs...)
	case 2:
		_, err = magpie.Recurse(ctx, f.pool, interval{0, n}, func(fork *magpie.Fork[interval, int], in interval) (int, error) {
			if in.to-in.from == 1 {
				return item(fork.Context(), in.from)
			}
			mid := (in.from + in.to) / 2
			_, _, err := fork.Join(interval{in.from, mid}, interval{mid, in.to})
			return 0, err
		})
	}
	assert.Zero(f.t, running.Load(), "an item outlived its loop")
	for i := range visits {
		if n := visits[i].Load(); n > 1 || n == 0 && err == nil {
			f.t.Errorf("item %d ran %d times; the loop returned %v", i, n, err)
		}
	}
}

func (g *program) runs() (n int32) {
	for _, c := range g.calls.all() {
		n += c.runs.Load()
	}
	return n
}

// audit checks the ledger against the futures and the counters.
func (g *program) audit() uint64 {
	t, s := g.t, g.pool.Stats()
	var want magpie.Stats
	var neverRan, goNeverRan, submitNeverRan uint64
	for _, c := range g.calls.all() {
		runs := c.runs.Load()
		switch {
		case runs > 1, runs == 1 && c.refusal != nil, runs == 0 && !c.answered:
			t.Errorf("a task ran %d times, with refusal %v", runs, c.refusal)
		case c.refusal != nil:
			want.Rejected++
		case runs == 0:
			if neverRan++; c.isGo {
				goNeverRan++
			} else if c.isSubmit {
				submitNeverRan++
			}
		case c.result == nil:
			want.Succeeded++
		default:
			want.Failed++
		}
		if c.future == nil {
			continue
		}
		if err := errOf(endedWithCause(t.Context()), c.future); !c.future.Ready() || c.callbacks.Load() != 1 || runs == 0 && err == nil || runs == 1 && !errors.Is(err, c.result) {
			t.Errorf("future: ready %v, %d runs, %d callbacks, outcome %v, want %v", c.future.Ready(), runs, c.callbacks.Load(), err, c.result)
		}
	}
	assert.Equal(t, s.Accepted, s.Succeeded+s.Failed+s.Canceled+s.Dropped)
	assert.Equal(t, [4]int{}, [4]int{s.Workers, s.Idle, s.Queued, s.Blocked})
	assert.Equal(t, [2]uint64{g.panics.Load(), g.panics.Load()}, [2]uint64{s.Panicked, g.panicsTold.Load()})
	if g.config.OnFinish != nil {
		assert.Equal(t, s.Accepted, g.onFinish.Load())
	}
	if !g.abrupt {
		assert.Equal(t, goNeverRan, g.evictionsTold.Load(), "a task of Go was lost")
	} else if g.config.WhenFull != magpie.DropOldest {
		assert.Equal(t, s.Dropped-s.Shed, g.droppedByShutdowns.Load())
	}
	if !g.loops {
		assert.Equal(t, [3]uint64{want.Succeeded, want.Failed, want.Rejected + neverRan}, [3]uint64{s.Succeeded, s.Failed, s.Rejected + s.Canceled + s.Dropped})
		assert.LessOrEqual(t, s.Rejected-want.Rejected, submitNeverRan)
	}
	return s.Accepted
}
