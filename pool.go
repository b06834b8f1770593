package magpie

import (
	"context"
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

// A Pool runs tasks on a set of worker goroutines. Make one with [New]. Its
// methods may be called from any number of goroutines.
type Pool struct {
	// Fixed by New.
	config  Config
	created time.Time
	common  *worker       // has no goroutine: its deque is everyone's, and volunteers act as it
	closing chan struct{} // closed when closed is set
	stopped chan struct{} // closed when the last worker leaves

	// Read for every task and seldom written.
	closed  atomic.Bool              // outside work is refused
	aborted atomic.Bool              // all work is refused, and nothing more starts
	size    atomic.Int32             // Config.Workers, or the last Resize; written under mu
	surplus atomic.Int32             // workers that Resize wants to leave; written under mu
	blocks  atomic.Pointer[[]*block] // written under mu
	yielder yielder
	queue   sharedQueue

	// See idle.go.
	searching atomic.Int32 // workers that are awake and without a task
	spare     atomic.Int32 // sleepers, and workers that may yet be started; written under mu
	_         cacheLinePad

	listed atomic.Int32 // deques that are listed in blocks
	_      cacheLinePad

	visitors  atomic.Int32  // goroutines ending tasks for no worker; see endVisit
	unqueued  atomic.Uint64 // accepted tasks that no ring or deque has counted
	unpopped  atomic.Uint32 // tasks cancelled or run unqueued, less stale entries popped from rings
	rejected  atomic.Uint64
	discarded atomic.Int64 // by ShutdownNow, and not yet returned by it
	_         cacheLinePad

	mu       sync.Mutex
	workers  []*worker // by id: common, the live ones and the retired ones
	retired  []*worker
	sleepers []*worker // the most recent last
	live     int       // workers that have a goroutine
	drained  bool      // closed, and no task is or will be left
}

// New starts a pool's workers, which sleep until there is work. They leave only
// on [Pool.Shutdown] or [Pool.ShutdownNow]. A bad Config gets [ErrInvalid].
func New(config Config) (*Pool, error) {
	config, err := config.withDefaults()
	if err != nil {
		return nil, err
	}
	p := &Pool{config: config, created: time.Now(), closing: make(chan struct{}), stopped: make(chan struct{})}
	p.blocks.Store(new([]*block))
	p.common = p.newWorker()
	p.common.open.Store(true)
	p.openLane(Normal)
	return p, p.Resize(config.Workers)
}

func (p *Pool) valid() bool { return p != nil && p.common != nil }

// check checks the arguments that every call has.
func (p *Pool) check(ctx context.Context) error {
	if !p.valid() {
		return errNilPool
	}
	if ctx == nil {
		return errNilContext
	}
	return nil
}

// Go queues fn as work that outlives its caller: the task has the values of ctx
// but not its deadline or cancellation, is nobody's subtask, and reports its
// error to [Config.OnError]. Shutdown waits for it.
//
// Go returns nil if the task was accepted. Outside, a full queue is handled as
// [Config.WhenFull] says, and ctx bounds only the wait for room: where there is
// room, the task is accepted even if ctx has ended. Inside, Go never blocks, and
// a task can resubmit itself with its own context for ever in constant memory.
func (p *Pool) Go(ctx context.Context, fn func(context.Context) error, opts ...Option) error {
	return p.spawn(ctx, fn, opts, false)
}

// TryGo is like [Pool.Go], except that it refuses with [ErrQueueFull] when the
// queue is full, whatever [Config.WhenFull] says.
func (p *Pool) TryGo(ctx context.Context, fn func(context.Context) error, opts ...Option) error {
	return p.spawn(ctx, fn, opts, true)
}

// RunPending runs at most one queued task on the calling goroutine, and reports
// whether it found one. If not, it yields the processor first, so that
//
//	for !f.Ready() {
//		p.RunPending(ctx)
//	}
//
// waits for f. Prefer [Future.Wait]: it sleeps where this loop spins, and
// RunPending picks any task, even one that needs its caller. A task that wants
// a lock the caller holds, or waits for the caller's own task, hangs both.
//
// RunPending runs nothing on top of 100,000 stacked tasks, or if ctx is nil.
func (p *Pool) RunPending(ctx context.Context) bool {
	if p.check(ctx) == nil {
		w := p.common
		if caller, _ := p.caller(ctx); caller != nil {
			w = caller.worker
		}
		if w.height() < maxHeight {
			if e := w.find(w.lentTurns.Load(), true); !e.none() {
				w.lentTurns.Add(1)
				w.runNested(p.taskOf(e))
				return true
			}
		}
	}
	runtime.Gosched()
	return false
}
