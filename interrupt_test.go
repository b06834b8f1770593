package magpie_test

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/magpie/magpie"
)

func started(ctx context.Context, fn func(context.Context) error) *magpie.Future[int] {
	return magpie.Start(ctx, func(ctx context.Context) (int, error) { return 0, fn(ctx) })
}

func TestInterruptWakesEveryKindOfWait(t *testing.T) {
	cond := sync.NewCond(new(sync.Mutex))
	for name, wait := range map[string]func(context.Context) error{
		"Done":  untilInterrupted,
		"Sleep": func(ctx context.Context) error { return magpie.Sleep(ctx, time.Hour) },
		"WaitCond": func(ctx context.Context) (err error) {
			cond.L.Lock()
			defer cond.L.Unlock()
			for err == nil {
				err = magpie.WaitCond(ctx, cond)
			}
			return err
		},
	} {
		t.Run(name, func(t *testing.T) {
			inBubbles(t, magpie.Config{Workers: 1}, func(t *testing.T, r *rig) {
				start := time.Now()
				for i := range 400 {
					f := started(r.ctx, wait)
					if i%2 == 0 {
						f.Interrupt()
						assertCanceledBy(t, errOf(r.ctx, f), magpie.ErrInterrupted)
						f = r.submit(r.ctx, wait)
					}
					if relax(i / 20); i < 4 { // before, while and after the wait begins
						synctest.Wait()
					}
					f.Interrupt()
					assertCanceledBy(t, errOf(r.ctx, f), magpie.ErrInterrupted)
				}
				assert.Zero(t, time.Since(start))
			})
		})
	}
}

func TestSleepLastsItsDuration(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		assert.NoError(t, magpie.Sleep(t.Context(), time.Minute))
		assert.NoError(t, magpie.Sleep(t.Context(), -time.Minute))
		assertCanceledBy(t, magpie.Sleep(endedWithCause(t.Context()), 0), errWhy)
		assert.Equal(t, time.Minute, time.Since(start))
	})
}

// hookedLock calls a function just before its next unlock.
type hookedLock struct {
	sync.Mutex
	beforeUnlock func()
}

func (l *hookedLock) Unlock() {
	if hook := l.beforeUnlock; hook != nil {
		l.beforeUnlock = nil
		hook()
	}
	l.Mutex.Unlock()
}

func TestWaitCondSeesAnEndThatLandsAsItBegins(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancelCause(t.Context())
		lock := &hookedLock{beforeUnlock: func() { cancel(errWhy) }}
		lock.Lock()
		assertCanceledBy(t, magpie.WaitCond(ctx, sync.NewCond(lock)), errWhy)
		assert.False(t, lock.TryLock(), "the lock is held on return")
		lock.Unlock()
	})
}

// A lastGasp is a context that ends as soon as it has said that it is live.
type lastGasp struct {
	context.Context
	cancel func()
}

func (c lastGasp) Err() error {
	defer c.cancel()
	return c.Context.Err()
}

func TestWaitCondSeesAnEndThatLandsJustBefore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cond := sync.NewCond(new(sync.Mutex))
		cond.L.Lock()
		for range 200 {
			ctx, cancel := context.WithCancel(t.Context())
			assert.ErrorIs(t, magpie.WaitCond(lastGasp{ctx, cancel}, cond), context.Canceled)
		}
		cond.L.Unlock()
	})
}

func TestWaitCondSwallowsNoSignal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for range 100 {
			cond, tokens := sync.NewCond(new(sync.Mutex)), 0
			consume := func(ctx context.Context) error {
				cond.L.Lock()
				defer cond.L.Unlock()
				for tokens == 0 {
					if err := magpie.WaitCond(ctx, cond); err != nil {
						return err
					}
				}
				return nil
			}
			first := started(t.Context(), consume)
			synctest.Wait()
			second := started(t.Context(), consume)
			synctest.Wait()

			cond.L.Lock()
			tokens++
			cond.Signal() // goes to first
			first.Interrupt()
			cond.L.Unlock()
			assert.NoError(t, errOf(t.Context(), second))
			assert.ErrorIs(t, errOf(t.Context(), first), magpie.ErrInterrupted)
		}
	})
}

func TestStartIsOutsideEveryPool(t *testing.T) {
	inBubbles(t, magpie.Config{Workers: 1, QueueSize: 1}, func(t *testing.T, r *rig) {
		assertCanceledBy(t, errOf(r.ctx, started(endedWithCause(r.ctx), r.mustNotRun)), errWhy)
		r.inside(func(ctx context.Context) {
			self := make(chan *magpie.Future[int], 1)
			f := started(ctx, func(ctx context.Context) error {
				assert.ErrorIs(t, errOf(ctx, <-self), magpie.ErrDeadlock)
				assert.NoError(t, errOf(ctx, started(ctx, nothing)))
				assert.NoError(t, r.TryGo(ctx, nothing))
				return r.TryGo(ctx, nothing)
			})
			self <- f
			assert.ErrorIs(t, errOf(ctx, f), magpie.ErrQueueFull)
		})
	})
}
