package magpie_test

import (
	"bytes"
	"context"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"os/exec"
	"runtime"
	"testing"
	"testing/synctest"
	"weak"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/magpie/magpie"
)

func TestEndedContextIsRefused(t *testing.T) {
	insideAndOutside(t, magpie.Config{}, func(t *testing.T, r *rig, ctx context.Context) {
		ctx = endedWithCause(ctx)
		for range 1000 {
			f := r.submit(ctx, r.mustNotRun)
			assert.True(t, f.Ready())
			assertCanceledBy(t, errOf(r.ctx, f), errWhy)
		}
		f, err := magpie.TrySubmit(ctx, r.Pool, one)
		assert.Nil(t, f)
		assertCanceledBy(t, err, errWhy)
		assert.EqualValues(t, 1001, r.Stats().Rejected)
	})
}

func TestRefusedFutureIsAFullFuture(t *testing.T) {
	f := magpie.Submit(t.Context(), nil, one)
	<-f.Done()
	f.Interrupt()
	var got error
	f.OnDone(func(_ int, err error) { got = err })
	assert.ErrorIs(t, got, magpie.ErrInvalid)
}

func TestPanicsCostNoWorker(t *testing.T) {
	inBubbles(t, magpie.Config{Workers: 1}, func(t *testing.T, r *rig) {
		for range 5 {
			err := errOf(r.ctx, r.submit(r.ctx, panics))
			var p *magpie.PanicError
			require.ErrorAs(t, err, &p)
			assert.ErrorIs(t, err, errBoom)
			assert.EqualError(t, err, "magpie: panic: boom")
			assert.Contains(t, string(p.Stack), "magpie_test.panics")
		}
		require.NoError(t, r.Go(r.ctx, panics))
		assert.NoError(t, errOf(r.ctx, r.submit(r.ctx, nothing)))
		assert.Len(t, r.reported.all(), 6)
	})
}

func TestPanicIsReportedAtOnceAndOnlyOnce(t *testing.T) {
	inBubbles(t, magpie.Config{Workers: 1}, func(t *testing.T, r *rig) {
		g := r.gate()
		f := r.submit(r.ctx, func(ctx context.Context) error {
			return errOf(ctx, r.do(ctx, func(ctx context.Context) { r.submit(ctx, g.task); panic("text") }))
		})
		synctest.Wait()
		assert.Len(t, r.reported.all(), 1)
		g.open()
		assert.Equal(t, r.reported.all(), []error{errOf(r.ctx, f)})
		assert.EqualValues(t, 1, r.Stats().Panicked)
	})
}

func TestGoexitFailsEveryTaskOnTheGoroutine(t *testing.T) {
	inBubbles(t, magpie.Config{Workers: 1}, func(t *testing.T, r *rig) {
		var inner *magpie.Future[int]
		outer := r.submit(r.ctx, func(ctx context.Context) error {
			inner = r.submit(ctx, exits)
			_ = errOf(ctx, inner)
			return r.mustNotRun(ctx)
		})
		assert.ErrorIs(t, errOf(r.ctx, outer), magpie.ErrGoexit)
		assert.ErrorIs(t, errOf(r.ctx, inner), magpie.ErrGoexit)
		require.NoError(t, r.Go(r.ctx, exits))
		require.NoError(t, r.Go(r.ctx, nothing))
		synctest.Wait()
		assert.Equal(t, []error{magpie.ErrGoexit, magpie.ErrGoexit, magpie.ErrGoexit}, r.reported.all())
		assert.Equal(t, magpie.Stats{Workers: 1, Idle: 1, Accepted: 4, Failed: 3, Succeeded: 1}, r.Stats())
	})
}

func TestOnDoneRunsEachCallbackOnceWhenReady(t *testing.T) {
	inBubbles(t, magpie.Config{Workers: 1}, func(t *testing.T, r *rig) {
		g := r.gate()
		var child *magpie.Future[int]
		parent := r.do(r.ctx, func(ctx context.Context) {
			child = magpie.Submit(ctx, r.Pool, func(context.Context) (int, error) { <-g.c; return 7, errBoom })
		})
		synctest.Wait()
		var calls journal[int]
		callback := func(v int, err error) {
			assert.True(t, child.Ready())
			assert.Equal(t, errBoom, err)
			r.Stats() // no lock is held
			calls.add(v)
		}
		child.OnDone(callback)
		child.OnDone(func(int, error) { panic(errWhy) })
		child.OnDone(func(int, error) { runtime.Goexit() })
		child.OnDone(callback)
		assert.Empty(t, calls.all())
		g.open()
		assert.NoError(t, errOf(r.ctx, parent))
		child.OnDone(callback)
		assert.Equal(t, []int{7, 7, 7}, calls.all())
		reported := r.reported.all()
		require.Len(t, reported, 2)
		assert.ErrorIs(t, reported[0], errWhy)
		assert.ErrorIs(t, reported[1], magpie.ErrGoexit)
	})
}

func TestHooksThatExitLoseNothing(t *testing.T) {
	c := magpie.Config{
		Workers:  1,
		OnError:  func(context.Context, error) { runtime.Goexit() },
		OnFinish: func(context.Context, magpie.TaskInfo) { runtime.Goexit() },
	}
	inBubbles(t, c, func(t *testing.T, r *rig) {
		require.NoError(t, r.Go(r.ctx, fails))
		assert.ErrorIs(t, errOf(r.ctx, r.submit(r.ctx, panics)), errBoom)
		r.inside(func(ctx context.Context) { r.submit(ctx, nothing) })
	})
}

func TestPanicInAHookCrashesEvenUnderAWaiter(t *testing.T) {
	const variable = "MAGPIE_TEST_PANICKING_HOOK"
	if hook := os.Getenv(variable); hook != "" {
		r := newRig(t, map[string]magpie.Config{
			"OnError":  {Workers: 1, OnError: func(context.Context, error) { panic("chosen crash") }},
			"OnFinish": {Workers: 1, OnFinish: func(context.Context, magpie.TaskInfo) { panic("chosen crash") }},
		}[hook])
		r.inside(func(ctx context.Context) {
			defer func() { _ = recover() }()
			_ = errOf(ctx, r.submit(ctx, panics))
		})
		return
	}
	for _, hook := range []string{"OnError", "OnFinish"} {
		cmd := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
		cmd.Env = append(os.Environ(), variable+"="+hook)
		out, err := cmd.CombinedOutput()
		assert.Error(t, err)
		assert.Contains(t, string(out), "panic: chosen crash")
	}
}

func TestUnhandledErrorsAreLogged(t *testing.T) {
	var log bytes.Buffer
	defer slog.SetDefault(slog.Default())
	slog.SetDefault(slog.New(slog.NewTextHandler(&log, nil)))
	ctx := t.Context()

	p, err := magpie.New(magpie.Config{})
	require.NoError(t, err)
	require.NoError(t, p.Go(ctx, panics))
	require.NoError(t, p.Shutdown(ctx))
	assert.Contains(t, log.String(), "boom")
	assert.Contains(t, log.String(), "magpie_test.panics")

	assert.ErrorIs(t, errOf(ctx, magpie.Start(ctx, func(context.Context) (int, error) { panic(errWhy) })), errWhy)
	assert.Contains(t, log.String(), "why")
}

func TestFinishedTaskLetsGoOfItsFunction(t *testing.T) {
	insideAndOutside(t, magpie.Config{Workers: 2}, func(t *testing.T, r *rig, ctx context.Context) {
		var kept journal[any]
		var captured []weak.Pointer[[1 << 10]byte]
		holding := func() taskFunc {
			data := new([1 << 10]byte)
			captured = append(captured, weak.Make(data))
			return func(ctx context.Context) error { kept.add(ctx); runtime.KeepAlive(data); return nil }
		}
		g := magpie.NewGroup(ctx, r.Pool, magpie.GroupConfig{})
		interrupted := r.submit(ctx, holding())
		interrupted.Interrupt()
		kept.add([]any{g, interrupted, r.submit(ctx, holding()), r.submit(endedWithCause(ctx), holding())})
		assert.NoError(t, r.Go(ctx, holding()))
		assert.NoError(t, g.Go(ctx, holding()))
		t.Cleanup(func() {
			synctest.Wait()
			runtime.GC()
			for i, p := range captured {
				assert.True(t, p.Value() == nil, "function %d", i)
			}
			runtime.KeepAlive(&kept)
		})
	})
}

func TestLongLivedPoolGroupAndTaskKeepAFlatHeap(t *testing.T) {
	insideAndOutside(t, magpie.Config{Workers: 2}, func(t *testing.T, r *rig, ctx context.Context) {
		g := magpie.NewGroup(ctx, r.Pool, magpie.GroupConfig{})
		before := liveHeap()
		for range 50 {
			data := make([]byte, 1<<20)
			assert.NoError(t, g.Go(ctx, func(context.Context) error { data[0]++; return nil }))
			assert.NoError(t, g.Wait(ctx))
			assert.NoError(t, errOf(ctx, magpie.Submit(ctx, r.Pool, func(context.Context) ([]byte, error) { return data, nil })))
		}
		assert.Less(t, liveHeap()-before, int64(8<<20))
		runtime.KeepAlive(g)
	})
}

func TestNilPointerAsAnErrorIsOnlyAFailure(t *testing.T) {
	var bad error = (*fs.PathError)(nil) // whose Error and Unwrap panic
	failsBadly := func(context.Context) error { return bad }
	defer slog.SetDefault(slog.Default())
	slog.SetDefault(slog.New(slog.NewTextHandler(io.Discard, nil)))
	synctest.Test(t, func(t *testing.T) {
		p, err := magpie.New(magpie.Config{}) // which logs
		require.NoError(t, err)
		r := &rig{Pool: p, ctx: t.Context()}
		defer func() { assert.NoError(t, r.Shutdown(r.ctx)) }()
		g := r.group(r.ctx)
		assert.NoError(t, g.Go(r.ctx, failsBadly))
		assert.True(t, g.Wait(r.ctx) == bad)
		assert.NoError(t, r.Go(r.ctx, failsBadly))
		assert.EqualValues(t, 2, r.settled().Failed)

		ctx, cancel := context.WithCancelCause(r.ctx)
		cancel(bad)
		assert.ErrorIs(t, magpie.Checkpoint(ctx), context.Canceled)
	})
}
