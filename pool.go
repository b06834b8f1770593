package magpie

import (
	"cmp"
	"context"
	"runtime"
	"sync/atomic"

	"github.com/magpie/magpie/internal/admit"
	"github.com/magpie/magpie/internal/errs"
	"github.com/magpie/magpie/internal/inline"
	"github.com/magpie/magpie/internal/roster"
	"github.com/magpie/magpie/internal/seat"
	"github.com/magpie/magpie/internal/task"
)

// A Pool runs tasks on a set of worker goroutines. Make one with [New]. Its
// methods may be called from any number of goroutines.
type Pool struct {
	config Config
	common *local // belongs to no seat: its deque is everyone's, and volunteers use it
	host   task.Host
	queue  admit.Queue
	seats  seat.Set
	locals roster.Roster[local] // marks those whose deques may hold work

	rejected atomic.Uint64
}

// New starts a pool's workers, which sleep until there is work. They leave only
// on [Pool.Shutdown] or [Pool.ShutdownNow]. A bad Config gets [ErrInvalid].
func New(config Config) (*Pool, error) {
	config, err := config.withDefaults()
	if err != nil {
		return nil, err
	}
	p := &Pool{config: config}
	p.common = p.newLocal()
	hooks := config.hooks()
	hooks.Released = p.stopIfDrained
	p.host.Init(p.scheduler(), &p.common.account, hooks)
	p.queue.Init(admit.Config{
		Host:    &p.host,
		Size:    config.QueueSize,
		NewRing: func() admit.Ring { return newRing(config.QueueSize) },
		Seats:   &p.seats,
		Spill:   p.common.release,
	})
	p.seats.Init(seat.Config{
		Max:         config.MaxWorkers,
		IdleTimeout: config.IdleTimeout,
		NewSeat:     func() *seat.Seat { return &p.newLocal().seat },
		Work:        func(w *seat.Worker) { (&worker{Worker: w, pool: p}).run() },
		Left:        p.stopIfDrained,
		HasWork:     func() bool { return p.hasWork() || p.queue.HasStaged() },
	})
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
// One that wraps its context each time gets [ErrTooDeep] after 100,000 steps.
func (p *Pool) Go(ctx context.Context, fn func(context.Context) error, opts ...Option) error {
	return p.spawn(ctx, fn, opts, queued)
}

// TryGo is like [Pool.Go], except that it refuses with [ErrQueueFull] when the
// queue is full, whatever [Config.WhenFull] says.
func (p *Pool) TryGo(ctx context.Context, fn func(context.Context) error, opts ...Option) error {
	return p.spawn(ctx, fn, opts, onlyIfRoom)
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
	if p.check(ctx) == nil && inline.Pending(ctx, &p.host, findPending) {
		return true
	}
	runtime.Gosched()
	return false
}

// Resize changes the number of workers, and returns at once. New workers start
// on queued tasks straight away. Surplus ones first finish the task they took,
// with all that it waits for; what they had queued goes to the others.
//
// In a pool with [Config.MaxWorkers], Resize sets the size that the pool shrinks
// back to. It returns [ErrInvalid] for a size below 1 or above MaxWorkers, and
// [ErrShutdown] once shutdown has begun.
func (p *Pool) Resize(workers int) error {
	if !p.valid() {
		return errNilPool
	}
	if err := errs.CheckRange("workers", workers, 1, cmp.Or(p.config.MaxWorkers, maxWorkers)); err != nil {
		return err
	}
	if p.host.Closed() {
		return ErrShutdown
	}
	p.seats.Resize(workers)
	return nil
}
