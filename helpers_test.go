package magpie_test

import (
	"context"
	"errors"
	"runtime"
	"slices"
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

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var (
	errBoom = errors.New("boom")
	errWhy  = errors.New("why")

	strategies = []struct {
		name     string
		strategy magpie.Strategy
	}{{"WorkStealing", magpie.WorkStealing}, {"LocalQueues", magpie.LocalQueues}, {"SharedQueue", magpie.SharedQueue}}
)

type (
	testKey  struct{}
	otherKey struct{}
	taskFunc = func(context.Context) error
)

// A rig is a pool under test, which must shut down cleanly afterwards.
type rig struct {
	*magpie.Pool
	config   magpie.Config
	t        *testing.T
	ctx      context.Context
	reported journal[error] // what OnError was told
	gates    []*gate
}

func newRig(t *testing.T, c magpie.Config) *rig {
	t.Helper()
	r := &rig{config: c, t: t, ctx: t.Context()}
	if c.OnError == nil {
		c.OnError = func(_ context.Context, err error) { r.reported.add(err) }
	}
	var err error
	r.Pool, err = magpie.New(c)
	require.NoError(t, err)
	t.Cleanup(func() {
		for _, g := range r.gates {
			g.open()
		}
		require.NoError(t, r.Shutdown(context.Background()))
		s := r.Stats()
		assert.Equal(t, s.Accepted, s.Succeeded+s.Failed+s.Canceled+s.Dropped, "%+v", s)
		assert.Equal(t, [4]int{}, [4]int{s.Workers, s.Idle, s.Queued, s.Blocked}, "%+v", s)
	})
	return r
}

// inBubbles runs test under every strategy, each in a synctest bubble, where a
// hang or a leaked goroutine fails at once.
func inBubbles(t *testing.T, c magpie.Config, test func(*testing.T, *rig)) {
	t.Helper()
	underEveryStrategy(t, c, func(t *testing.T, c magpie.Config) {
		synctest.Test(t, func(t *testing.T) { test(t, newRig(t, c)) })
	})
}

func underEveryStrategy(t *testing.T, c magpie.Config, test func(*testing.T, magpie.Config)) {
	t.Helper()
	for _, s := range strategies {
		c.Strategy = s.strategy
		t.Run(s.name, func(t *testing.T) { test(t, c) })
	}
}

// insideAndOutside runs test with an outside context, and again in a task.
func insideAndOutside(t *testing.T, c magpie.Config, test func(*testing.T, *rig, context.Context)) {
	t.Helper()
	t.Run("outside", func(t *testing.T) {
		inBubbles(t, c, func(t *testing.T, r *rig) { test(t, r, r.ctx) })
	})
	t.Run("inside", func(t *testing.T) {
		inBubbles(t, c, func(t *testing.T, r *rig) {
			r.inside(func(ctx context.Context) { test(t, r, ctx) })
		})
	})
}

// submit submits a function that has no value.
func (r *rig) submit(ctx context.Context, fn func(context.Context) error, opts ...magpie.Option) *magpie.Future[int] {
	return magpie.Submit(ctx, r.Pool, func(ctx context.Context) (int, error) { return 0, fn(ctx) }, opts...)
}

// do submits a function that cannot fail.
func (r *rig) do(ctx context.Context, fn func(context.Context)) *magpie.Future[int] {
	return r.submit(ctx, func(ctx context.Context) error { fn(ctx); return nil })
}

// inside runs fn as a task and waits for it.
func (r *rig) inside(fn func(context.Context)) {
	r.t.Helper()
	assert.NoError(r.t, errOf(r.ctx, r.do(r.ctx, fn)))
}

// occupy keeps n workers busy until the gate opens.
func (r *rig) occupy(n int) *gate {
	g := r.gate()
	for range n {
		require.NoError(r.t, r.Go(r.ctx, g.task))
		synctest.Wait()
	}
	return g
}

// stealing reports whether the strategy promises parallelism for inside work.
func (r *rig) stealing() bool { return r.config.Strategy != magpie.LocalQueues }

type gate struct {
	c    chan struct{}
	open func()
}

func (r *rig) gate() *gate {
	c := make(chan struct{})
	g := &gate{c, sync.OnceFunc(func() { close(c) })}
	r.gates = append(r.gates, g)
	return g
}

func (g *gate) task(context.Context) error { <-g.c; return nil }

// A journal is a list that many goroutines may add to.
type journal[T any] struct {
	mu    sync.Mutex
	items []T
}

func (j *journal[T]) add(item T) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.items = append(j.items, item)
}

func (j *journal[T]) all() []T {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.Clone(j.items)
}

// adding returns a task that adds item.
func (j *journal[T]) adding(item T) func(context.Context) error {
	return func(context.Context) error { j.add(item); return nil }
}

// A peak is the highest that a count has been.
type peak struct {
	mu        sync.Mutex
	now, most int
}

func (p *peak) add(n int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.now += n
	p.most = max(p.most, p.now)
}

func errOf[T any](ctx context.Context, f *magpie.Future[T]) error {
	_, err := f.Wait(ctx)
	return err
}

func nothing(context.Context) error    { return nil }
func one(context.Context) (int, error) { return 1, nil }
func fails(context.Context) error      { return errBoom }
func panics(context.Context) error     { panic(errBoom) }
func exits(context.Context) error      { runtime.Goexit(); return nil }

func aSecond(ctx context.Context) error { return magpie.Sleep(ctx, time.Second) }

func untilInterrupted(ctx context.Context) error {
	<-ctx.Done()
	return magpie.Checkpoint(ctx)
}

func (r *rig) mustNotRun(context.Context) error {
	r.t.Error("a task ran that must not")
	return nil
}

func endedWithCause(ctx context.Context) context.Context {
	ctx, cancel := context.WithCancelCause(ctx)
	cancel(errWhy)
	return ctx
}

func assertCanceledBy(t *testing.T, err, cause error) {
	t.Helper()
	assert.ErrorIs(t, err, context.Canceled)
	assert.ErrorIs(t, err, cause)
}

// relax computes for about n tenths of a microsecond, to vary where a race lands.
func relax(n int) {
	var word atomic.Bool
	for range 300 * n {
		word.Load()
	}
}

func upTo(n int) []int {
	s := make([]int, n)
	for i := range s {
		s[i] = i
	}
	return s
}

func liveHeap() int64 {
	var m runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&m)
	return int64(m.HeapAlloc)
}

func fibFork(f *magpie.Fork[int, int], n int) (int, error) {
	if n < 2 {
		return n, nil
	}
	a, b, err := f.Join(n-1, n-2)
	return a + b, err
}
