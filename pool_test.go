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
	"go.uber.org/goleak"

	"github.com/magpie/magpie"
)

func TestBadConfigIsRefusedByNameAndRange(t *testing.T) {
	for want, c := range map[string]magpie.Config{
		"Config.Workers is -1, want 0 to 262144":           {Workers: -1},
		"Config.Workers is 262145, want 0 to 262144":       {Workers: 262_145},
		"Config.QueueSize is -1, want 0 to 16777216":       {QueueSize: -1},
		"Config.QueueSize is 16777217, want 0 to 16777216": {QueueSize: 16_777_217},
		"Config.WhenFull is 4, want 0 to 3":                {WhenFull: 4},
		"Config.Strategy is -1, want 0 to 2":               {Strategy: -1},
		"Config.MaxWorkers is 3, want 4 to 262144":         {Workers: 4, MaxWorkers: 3},
		"Config.MaxWorkers is -1, want 1 to 262144":        {Workers: 1, MaxWorkers: -1},
		"Config.MaxWorkers is 262145, want 1 to 262144":    {Workers: 1, MaxWorkers: 262_145},
		"Config.IdleTimeout is -1s, want 0s to":            {IdleTimeout: -time.Second},
	} {
		p, err := magpie.New(c)
		assert.Nil(t, p)
		assert.ErrorIs(t, err, magpie.ErrInvalid)
		assert.ErrorContains(t, err, want)
	}
}

func TestBadArgumentsAreRefused(t *testing.T) {
	r := newRig(t, magpie.Config{})
	var noCtx context.Context
	item := func(context.Context, int) (int, error) { return 0, nil }
	index := func(context.Context, int) error { return nil }
	second := func(_ any, err error) error { return err }
	streamErr := func(seq func(func(int, error) bool)) (last error) {
		for _, last = range seq {
		}
		return last
	}
	var errs []error
	for _, bad := range []struct {
		ctx context.Context
		p   *magpie.Pool
	}{{noCtx, r.Pool}, {r.ctx, nil}, {r.ctx, new(magpie.Pool)}} {
		ctx, p := bad.ctx, bad.p
		assert.False(t, p.RunPending(ctx))
		errs = append(errs,
			p.Go(ctx, nothing), p.TryGo(ctx, nothing), p.Shutdown(ctx), second(p.ShutdownNow(ctx)),
			errOf(r.ctx, magpie.Submit(ctx, p, one)), second(magpie.TrySubmit(ctx, p, one)),
			magpie.NewGroup(ctx, p, magpie.GroupConfig{}).Go(r.ctx, nothing), magpie.NewGroup(ctx, p, magpie.GroupConfig{}).Wait(r.ctx),
			second(magpie.Run(ctx, p, one)), magpie.For(ctx, p, 0, index), second(magpie.Map(ctx, p, upTo(1), item)), second(magpie.Recurse(ctx, p, 1, fibFork)),
			streamErr(magpie.Stream(ctx, p, counting(1), 0, item)),
		)
	}
	errs = append(errs,
		second(magpie.Run[int](r.ctx, r.Pool, nil)), r.run(r.ctx, nothing, magpie.Priority(2)),
		r.Go(r.ctx, nil), errOf(r.ctx, magpie.Submit[int](r.ctx, r.Pool, nil)), errOf(noCtx, magpie.Submit(r.ctx, r.Pool, one)),
		r.Go(r.ctx, nothing, magpie.Priority(2)), r.Go(r.ctx, nothing, nil), r.Go(magpie.Detach(noCtx), nothing),
		errOf(r.ctx, magpie.Start(noCtx, one)), errOf(r.ctx, magpie.Start[int](r.ctx, nil)),
		magpie.Checkpoint(noCtx), magpie.Sleep(noCtx, 0), magpie.WaitCond(noCtx, sync.NewCond(new(sync.Mutex))), magpie.WaitCond(r.ctx, nil),
		r.Resize(0), r.Resize(262_145), (*magpie.Pool)(nil).Resize(1),
		magpie.NewGroup(r.ctx, r.Pool, magpie.GroupConfig{Limit: -1}).Wait(r.ctx), magpie.NewGroup(r.ctx, r.Pool, magpie.GroupConfig{}).Go(r.ctx, nil),
		(*magpie.Group)(nil).Go(r.ctx, nothing), (*magpie.Group)(nil).Wait(r.ctx),
		magpie.For(r.ctx, r.Pool, -1, index), magpie.For(r.ctx, r.Pool, 1, nil), second(magpie.Map[int, int](r.ctx, r.Pool, nil, nil)),
		second(magpie.Recurse[int, int](r.ctx, r.Pool, 0, nil)), streamErr(magpie.Stream(r.ctx, r.Pool, nil, 0, item)),
		streamErr(magpie.Stream(r.ctx, r.Pool, counting(1), -1, item)), streamErr(magpie.Stream[int, int](r.ctx, r.Pool, counting(1), 0, nil)),
	)
	magpie.Submit(r.ctx, r.Pool, one).OnDone(nil)
	require.Len(t, r.reported.all(), 1)
	for i, err := range append(errs, r.reported.all()...) {
		assert.ErrorIs(t, err, magpie.ErrInvalid, "call %d", i)
	}
	assert.Zero(t, (*magpie.Pool)(nil).Stats())
	<-(*magpie.Pool)(nil).Closing()
}

func TestZeroConfigHasAWorkerPerProcessorAnd1024Places(t *testing.T) {
	inBubbles(t, magpie.Config{}, func(t *testing.T, r *rig) {
		n := runtime.GOMAXPROCS(0)
		assert.Equal(t, magpie.Stats{Workers: n, Idle: n}, r.Stats())
		r.occupy(n)
		for range 1024 {
			require.NoError(t, r.TryGo(r.ctx, nothing))
		}
		assert.ErrorIs(t, r.TryGo(r.ctx, nothing), magpie.ErrQueueFull)
	})
}

func TestPoolsLeaveNoGoroutine(t *testing.T) {
	goleak.VerifyNone(t)
	for range 100 {
		p, err := magpie.New(magpie.Config{Workers: 4})
		require.NoError(t, err)
		require.NoError(t, p.Go(t.Context(), nothing))
		require.NoError(t, p.Shutdown(t.Context()))
	}
	goleak.VerifyNone(t)
}

func TestGoKeepsValuesButNotCancellation(t *testing.T) {
	insideAndOutside(t, magpie.Config{Workers: 1}, func(t *testing.T, r *rig, ctx context.Context) {
		ctx, cancel := context.WithTimeout(context.WithValue(ctx, testKey{}, "v"), time.Hour)
		cancel()
		var ran atomic.Bool
		assert.NoError(t, r.Go(ctx, func(ctx context.Context) error {
			_, hasDeadline := ctx.Deadline()
			assert.False(t, hasDeadline)
			assert.NoError(t, ctx.Err())
			assert.NoError(t, context.Cause(ctx))
			assert.Equal(t, "v", ctx.Value(testKey{}))
			ran.Store(true)
			return errBoom
		}))
		t.Cleanup(func() {
			synctest.Wait()
			assert.True(t, ran.Load())
			assert.Equal(t, []error{errBoom}, r.reported.all())
		})
	})
}

func TestGoIsNobodysSubtask(t *testing.T) {
	inBubbles(t, magpie.Config{Workers: 1}, func(t *testing.T, r *rig) {
		g := r.gate()
		r.inside(func(ctx context.Context) { assert.NoError(t, r.Go(ctx, g.task)) })
	})
}

func TestDefaultSizeIsNoMoreThanMaxWorkers(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(16))
	assert.Equal(t, 8, newRig(t, magpie.Config{MaxWorkers: 8}).Stats().Workers)
	assert.Equal(t, 16, newRig(t, magpie.Config{MaxWorkers: 32}).Stats().Workers)
}

func TestRunPendingRunsOneTaskOnTheCaller(t *testing.T) {
	inBubbles(t, magpie.Config{Workers: 1}, func(t *testing.T, r *rig) {
		r.occupy(1)
		var ran journal[int]
		assert.False(t, r.RunPending(r.ctx))
		r.submit(r.ctx, ran.adding(0))
		require.NoError(t, r.Go(r.ctx, ran.adding(1)))
		assert.True(t, r.RunPending(r.ctx))
		assert.Equal(t, []int{0}, ran.all())
		assert.True(t, r.RunPending(r.ctx))
		assert.False(t, r.RunPending(r.ctx))
		assert.Equal(t, []int{0, 1}, ran.all())
	})
}

func TestRunPendingLoopCompletesATree(t *testing.T) {
	insideAndOutside(t, magpie.Config{Workers: 2}, func(t *testing.T, r *rig, ctx context.Context) {
		var count func(context.Context, int) int
		count = func(ctx context.Context, n int) int {
			if n == 1 {
				return 1
			}
			f := magpie.Submit(ctx, r.Pool, func(ctx context.Context) (int, error) { return count(ctx, n/2), nil })
			rest := count(ctx, n-n/2)
			for !f.Ready() {
				r.RunPending(ctx)
			}
			half, _ := f.Wait(ctx)
			return half + rest
		}
		assert.Equal(t, 500, count(ctx, 500))
	})
}

func TestWorkersServeWhatAVolunteerLeavesBehind(t *testing.T) {
	inBubbles(t, magpie.Config{Workers: 1}, func(t *testing.T, r *rig) {
		busy := r.occupy(1)
		f := r.do(r.ctx, func(ctx context.Context) { r.submit(ctx, nothing) })
		assert.True(t, r.RunPending(r.ctx))
		assert.False(t, f.Ready())
		busy.open()
		assert.NoError(t, errOf(r.ctx, f))
	})
}

func TestAllocations(t *testing.T) {
	r := newRig(t, magpie.Config{Workers: 1, QueueSize: 4096})
	busy, started := r.gate(), make(chan struct{})
	r.do(r.ctx, func(ctx context.Context) {
		assert.Equal(t, 1.0, testing.AllocsPerRun(1000, func() { _, _ = magpie.Submit(ctx, r.Pool, one).Wait(ctx) }), "Submit and Wait inside")
		assert.Equal(t, 1.0, testing.AllocsPerRun(1000, func() { _ = r.Go(ctx, nothing) }), "Go inside")
		assert.Zero(t, testing.AllocsPerRun(1000, func() { _, _ = magpie.Checkpoint(ctx), ctx.Value(testKey{}) }), "a task's context")
		close(started)
		<-busy.c
	})
	<-started
	assert.Equal(t, 1.0, testing.AllocsPerRun(1000, func() { magpie.Submit(r.ctx, r.Pool, one) }), "Submit outside")
	assert.Zero(t, testing.AllocsPerRun(1000, func() { _ = r.Go(r.ctx, nothing, magpie.High) }), "Go outside")
	assert.Zero(t, testing.AllocsPerRun(100, func() { r.Stats() }), "Stats")
	busy.open()

	const batch = 1000
	var wg sync.WaitGroup
	done := func(context.Context) error { wg.Done(); return nil }
	assert.Less(t, testing.AllocsPerRun(20, func() {
		wg.Add(batch)
		for range batch {
			_ = r.Go(r.ctx, done)
		}
		wg.Wait()
	}), float64(batch), "Go, with the worker's share")
}

func TestRunMakesOneAllocation(t *testing.T) {
	r := newRig(t, magpie.Config{Workers: 1})
	run := func(ctx context.Context) {
		assert.Equal(t, 1.0, testing.AllocsPerRun(1000, func() { _, _ = magpie.Run(ctx, r.Pool, one) }))
	}
	run(r.ctx)
	r.inside(run)
}
