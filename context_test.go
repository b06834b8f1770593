package magpie_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"runtime"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
	"weak"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/magpie/magpie"
)

// assertEnded checks everything that context.Context promises of one that has ended.
func assertEnded(ctx context.Context, t *testing.T, err, cause error) {
	t.Helper()
	derived, cancel := context.WithCancel(ctx)
	defer cancel()
	for _, ctx := range []context.Context{ctx, derived, ctx} {
		assert.Equal(t, err, ctx.Err())
		assert.ErrorIs(t, context.Cause(ctx), cause)
		if cause != errWhy {
			assert.ErrorIs(t, context.Cause(ctx), err)
		}
		select {
		case <-ctx.Done():
		default:
			t.Error("Done is open")
		}
	}
}

// Each way to end must reach each kind of task, whether that first looks at its
// context before the end, after it, or only after finishing.
func TestTaskContextsEnd(t *testing.T) {
	type handles struct {
		*rig
		top    *magpie.Future[int]
		cancel context.CancelCauseFunc
	}
	endings := map[string]struct {
		end        func(handles)
		err, cause error
	}{
		"cancel":      {func(h handles) { h.cancel(errWhy); h.top.Interrupt() }, context.Canceled, errWhy},
		"deadline":    {func(handles) { time.Sleep(2 * time.Hour) }, context.DeadlineExceeded, context.DeadlineExceeded},
		"Interrupt":   {func(h handles) { h.top.Interrupt(); h.top.Interrupt(); h.cancel(errWhy) }, context.Canceled, magpie.ErrInterrupted},
		"ShutdownNow": {func(h handles) { _, _ = h.ShutdownNow(endedWithCause(h.ctx)) }, context.Canceled, magpie.ErrShutdown},
	}
	for name, ending := range endings {
		for _, look := range []string{"before", "after", "finished"} {
			t.Run(name+"/"+look, func(t *testing.T) {
				inBubbles(t, magpie.Config{Workers: 1}, func(t *testing.T, r *rig) {
					deadline := time.Now().Add(time.Hour)
					ctx, stop := context.WithDeadline(context.WithValue(r.ctx, testKey{}, "v"), deadline)
					defer stop()
					ctx, cancel := context.WithCancelCause(ctx)
					defer cancel(nil)

					g := r.gate()
					var contexts []context.Context
					var descend func(context.Context) error
					descend = func(ctx context.Context) error {
						switch contexts = append(contexts, ctx); len(contexts) {
						case 3:
							return errOf(ctx, r.submit(context.WithValue(ctx, otherKey{}, 0), descend))
						case 4:
							return magpie.For(ctx, r.Pool, 1, func(ctx context.Context, _ int) error { return descend(ctx) })
						case 6:
							return g.task(ctx)
						}
						return errOf(ctx, r.submit(ctx, descend))
					}
					top := r.submit(ctx, descend)
					synctest.Wait()
					for _, ctx := range contexts {
						got, _ := ctx.Deadline()
						assert.Equal(t, deadline, got)
						assert.NoError(t, ctx.Err())
						if look == "before" {
							ctx.Done()
						}
					}
					ending.end(handles{r, top, cancel})
					if look == "finished" {
						g.open()
						<-top.Done()
					}
					for i := range contexts {
						ctx := contexts[len(contexts)-1-i]
						assertEnded(ctx, t, ending.err, ending.cause)
						assert.Equal(t, "v", ctx.Value(testKey{}))
					}
				})
			})
		}
	}
}

func TestContextEndsWhenItsTaskFinishes(t *testing.T) {
	for _, watched := range []bool{false, true} {
		insideAndOutside(t, magpie.Config{Workers: 1}, func(t *testing.T, r *rig, ctx context.Context) {
			ctx, cancel := context.WithCancelCause(context.WithValue(ctx, testKey{}, "v"))
			var kept journal[context.Context]
			keep := func(ctx context.Context) error {
				if kept.add(ctx); watched {
					ctx.Done()
				}
				return nil
			}
			assert.NoError(t, r.Go(ctx, keep))
			assert.NoError(t, r.Go(ctx, keep))
			assert.NoError(t, errOf(ctx, r.submit(ctx, keep)))
			cancel(errWhy)
			t.Cleanup(func() {
				r.occupy(1).open() // a later task must not bring an earlier context back to life
				require.Len(t, kept.all(), 3)
				for _, ctx := range kept.all() {
					assertEnded(ctx, t, context.Canceled, context.Cause(ctx))
					assert.ErrorContains(t, context.Cause(ctx), "task finished; read a response body before returning, or use Detach")
					assert.Equal(t, "v", ctx.Value(testKey{}))
					assert.Equal(t, "magpie.task", fmt.Sprint(ctx))
					assert.NoError(t, r.Shutdown(context.WithoutCancel(ctx)), "a finished task's context is outside")
				}
			})
		})
	}
}

func TestDerivedContextsStartNoGoroutine(t *testing.T) {
	inBubbles(t, magpie.Config{Workers: 1}, func(t *testing.T, r *rig) {
		derive := func(ctx context.Context) error {
			before := runtime.NumGoroutine()
			for range 100 {
				_, cancel := context.WithTimeout(ctx, time.Hour)
				defer cancel()
			}
			assert.Less(t, runtime.NumGoroutine(), before+50)
			return nil
		}
		require.NoError(t, r.Go(r.ctx, derive))
		r.inside(func(ctx context.Context) { r.submit(ctx, derive) })
	})
}

func TestFinishedTaskLeavesNothingRegistered(t *testing.T) {
	inBubbles(t, magpie.Config{Workers: 3}, func(t *testing.T, r *rig) {
		var values []weak.Pointer[[64]byte]
		var gates []*gate
		for range 3 {
			value, g := new([64]byte), r.gate()
			values, gates = append(values, weak.Make(value)), append(gates, g)
			r.do(context.WithValue(r.ctx, testKey{}, value), func(ctx context.Context) { ctx.Done(); <-g.c })
			synctest.Wait()
		}
		for _, g := range gates {
			g.open()
		}
		synctest.Wait()
		runtime.GC()
		for _, v := range values {
			assert.True(t, v.Value() == nil)
		}
	})
}

func TestInterruptSparesParentAndSiblings(t *testing.T) {
	inBubbles(t, magpie.Config{Workers: 1}, func(t *testing.T, r *rig) {
		r.inside(func(ctx context.Context) {
			sibling := r.submit(ctx, magpie.Checkpoint)
			var child *magpie.Future[int]
			child = r.do(ctx, func(own context.Context) {
				child.Interrupt()
				assert.Error(t, own.Err())
				assert.NoError(t, errOf(ctx, sibling))
			})
			assert.NoError(t, errOf(ctx, child), "a running task's outcome is what it returns")
			assert.NoError(t, ctx.Err())
			assert.Equal(t, 1.0, testing.AllocsPerRun(10, func() { _, _ = magpie.Submit(ctx, r.Pool, one).Wait(ctx) }), "later subtasks cost no more")
		})
	})
}

func TestQueuedTaskWithEndedContextNeverStarts(t *testing.T) {
	inBubbles(t, magpie.Config{Workers: 1}, func(t *testing.T, r *rig) {
		busy := r.occupy(1)
		ctx, cancel := context.WithCancelCause(r.ctx)
		canceled, interrupted := r.submit(ctx, r.mustNotRun), r.submit(r.ctx, r.mustNotRun)
		cancel(errWhy)
		interrupted.Interrupt()
		assert.True(t, interrupted.Ready())
		assertCanceledBy(t, errOf(r.ctx, interrupted), magpie.ErrInterrupted)
		assert.Equal(t, 1, r.Stats().Queued)
		busy.open()
		assertCanceledBy(t, errOf(r.ctx, canceled), errWhy)
		assert.EqualValues(t, 2, r.Stats().Canceled)
	})
}

func TestDetachKeepsValuesAndStaysInside(t *testing.T) {
	inBubbles(t, tiny, func(t *testing.T, r *rig) {
		g := r.gate()
		ctx, cancel := context.WithTimeout(context.WithValue(r.ctx, testKey{}, "v"), time.Hour)
		var orphans []*magpie.Future[int]
		parent := r.do(ctx, func(ctx context.Context) {
			cancel()
			for _, ctx := range []context.Context{magpie.Detach(ctx), magpie.Detach(magpie.Detach(ctx)), context.WithValue(magpie.Detach(ctx), otherKey{}, 0)} {
				assert.NoError(t, context.Cause(ctx))
				orphans = append(orphans, r.submit(ctx, func(ctx context.Context) error {
					<-g.c
					_, hasDeadline := ctx.Deadline()
					assert.False(t, hasDeadline)
					assert.Equal(t, "v", ctx.Value(testKey{}))
					ctx.Done()
					return ctx.Err()
				}))
			}
		})
		assert.NoError(t, errOf(r.ctx, parent))
		g.open()
		for _, f := range orphans {
			assert.NoError(t, errOf(r.ctx, f))
		}
	})
}

func TestEachPoolFindsItsOwnTask(t *testing.T) {
	inBubbles(t, tiny, func(t *testing.T, r *rig) {
		other := newRig(t, tiny)
		r.inside(func(ctx context.Context) {
			assert.NoError(t, errOf(ctx, other.submit(ctx, func(ctx context.Context) error {
				// The first pool's only worker is blocked, so this must count as inside.
				return errOf(ctx, r.submit(ctx, nothing))
			})))
		})
	})
}

// Package net/http returns the bare cause of a request's context.
func TestInterruptedHTTPRequestMatchesCanceled(t *testing.T) {
	arrived := make(chan struct{})
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, req *http.Request) {
		arrived <- struct{}{}
		<-req.Context().Done()
	}))
	defer server.Close()
	get := func(ctx context.Context) error {
		response, err := server.Client().Do(must(http.NewRequestWithContext(ctx, http.MethodGet, server.URL, nil)))
		if err == nil {
			err = response.Body.Close()
		}
		return err
	}
	r := newRig(t, magpie.Config{})
	f := r.submit(r.ctx, get)
	<-arrived
	f.Interrupt()
	assertCanceledBy(t, errOf(r.ctx, f), magpie.ErrInterrupted)

	f = r.submit(r.ctx, get)
	<-arrived
	must(r.ShutdownNow(r.ctx))
	assertCanceledBy(t, errOf(r.ctx, f), magpie.ErrShutdown)
}

func TestShutdownNowIsTheCauseForATaskThatLooksOnlyAfterFinishing(t *testing.T) {
	calls := everyWait()
	calls["Go"] = func(r *rig, ctx context.Context, fn taskFunc) error { return r.Go(ctx, fn) }
	calls["returned"] = func(r *rig, ctx context.Context, fn taskFunc) error { // only its subtask is still running
		return r.Go(ctx, func(parent context.Context) error {
			r.submit(context.WithoutCancel(parent), func(context.Context) error { return fn(parent) })
			return nil
		})
	}
	for name, call := range calls {
		t.Run(name, func(t *testing.T) {
			inBubbles(t, tiny, func(t *testing.T, r *rig) {
				var kept context.Context
				go func() {
					_ = call(r, r.ctx, func(ctx context.Context) error { kept = ctx; time.Sleep(time.Second); return nil })
				}()
				synctest.Wait()
				must(r.ShutdownNow(r.ctx))
				assertEnded(kept, t, context.Canceled, magpie.ErrShutdown)
			})
		})
	}
}

// A meddlingContext uses the pool, a group and a future whenever it is asked anything.
// If that happened under one of their locks, it would wait for itself.
type meddlingContext struct {
	context.Context
	meddle func()
}

func (c meddlingContext) Err() error            { c.meddle(); return c.Context.Err() }
func (c meddlingContext) Done() <-chan struct{} { c.meddle(); return c.Context.Done() }
func (c meddlingContext) Value(key any) any     { c.meddle(); return c.Context.Value(key) }

func TestUsersContextIsNeverCalledUnderALock(t *testing.T) {
	for _, policy := range policies {
		r := newRig(t, magpie.Config{Workers: 2, QueueSize: 16, WhenFull: policy})
		var group atomic.Pointer[magpie.Group]
		var future atomic.Pointer[magpie.Future[int]]
		var meddled atomic.Int32
		base, cancel := context.WithCancel(r.ctx)
		ctx := meddlingContext{base, func() {
			meddled.Add(1)
			r.Stats()
			_ = group.Load().Go(r.ctx, nil)
			if f := future.Load(); f != nil {
				f.OnDone(func(int, error) {})
			}
		}}
		look := func(ctx context.Context) error { ctx.Done(); return ctx.Err() }
		for round := range 60 {
			g := magpie.NewGroup(ctx, r.Pool, magpie.GroupConfig{Limit: round % 3})
			group.Store(g)
			begin := make(chan struct{})
			f, err := magpie.TrySubmit(ctx, r.Pool, func(ctx context.Context) (int, error) { <-begin; return 0, look(ctx) })
			if err == nil {
				f.Done()
				future.Store(f)
			}
			close(begin)
			for i := range 30 {
				if _ = g.Go(ctx, look); round == 57 && i == 15 {
					cancel()
				}
			}
			_ = g.Wait(ctx)
			future.Store(nil)
		}
		cancel()
		assert.Positive(t, meddled.Load())
	}
}
