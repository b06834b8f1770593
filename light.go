package magpie

// Most tasks of Go never use their context for more than its values. So one that
// comes through the shared queue runs with a light context, a third the size
// of a task, and gets a task behind that only if it asks for more or fails.

import (
	"context"
	"sync/atomic"
	"time"
)

// lightsAtOnce is how many light contexts a busy worker allocates together. One
// that is kept keeps its neighbours' values alive too, so the number is small.
const lightsAtOnce = 8

type light struct {
	values context.Context
	worker *worker
	ticket uint64               // worker.lightsDone when the function started
	behind atomic.Pointer[task] // written under the worker's lock
}

// A worker's lightsDone counts the light contexts that finished without a task.
// So one compare-and-swap both counts a success and ends its context. Giving the
// running one a task sets this bit, which makes that swap fail.
const hasTask = 1 << 63

// runLight runs a call of Go on w's goroutine.
func (w *worker) runLight(e entry) {
	if len(w.lights) == 0 {
		w.lightBatch = min(2*w.lightBatch+1, lightsAtOnce)
		w.lights = make([]light, w.lightBatch)
	}
	l := &w.lights[0]
	w.lights = w.lights[1:]
	l.values, l.worker, l.ticket = valuesOf(e.ctx), w, w.lightsDone.Load()

	returned := false
	defer func() {
		if !returned {
			l.handOver().crash(recover())
		}
	}()
	err := e.fn(l)
	returned = true
	if err != nil || !w.lightsDone.CompareAndSwap(l.ticket, l.ticket+1) {
		l.handOver().end(outcomeOf(err), err)
	}
}

// handOver returns the task that is to end in l's stead, and frees the worker.
func (l *light) handOver() *task {
	t := l.task()
	l.worker.lightsDone.Store(l.ticket)
	return t
}

// task returns the task behind l, which it makes on first use.
func (l *light) task() *task {
	if t := l.behind.Load(); t != nil {
		return t
	}
	w := l.worker
	t := w.pool.newGoTask(l.values, nil) // it has started, so it needs no function
	t.worker = w
	w.mu.Lock()
	defer w.mu.Unlock()
	if l.behind.Load() == nil {
		if !w.lightsDone.CompareAndSwap(l.ticket, l.ticket|hasTask) {
			t.add(isEnded)
		}
		racy()
		l.behind.Store(t)
	}
	return l.behind.Load()
}

func (l *light) Deadline() (time.Time, bool) { return time.Time{}, false }
func (l *light) Done() <-chan struct{}       { return l.task().Done() }
func (l *light) String() string              { return "magpie.task" }

func (l *light) Err() error {
	// The ticket is read first: handOver restores it, but only after behind is set.
	if l.worker.lightsDone.Load() == l.ticket && l.behind.Load() == nil && !l.worker.pool.aborted.Load() {
		return nil
	}
	return l.task().Err()
}

func (l *light) Value(key any) any {
	if _, ok := key.(callerKey); ok || key == cancelKey {
		return l.task().Value(key)
	}
	return l.values.Value(key)
}

// asTask returns the task that ctx itself is, or nil.
func asTask(ctx context.Context) *task {
	switch ctx := ctx.(type) {
	case *task:
		return ctx
	case *light:
		return ctx.task()
	}
	return nil
}
