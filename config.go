package magpie

import (
	"cmp"
	"context"
	"math"
	"runtime"
	"time"

	"github.com/magpie/magpie/internal/errs"
	"github.com/magpie/magpie/internal/task"
)

const (
	maxWorkers   = 1 << 18
	maxQueueSize = 1 << 24

	defaultQueueSize   = 1024
	defaultIdleTimeout = 10 * time.Second
)

// Config configures a [Pool]. The zero value is a good default for work that
// is bound by the CPU.
type Config struct {
	// Workers is the number of tasks that the pool executes at once, at most
	// 262,144. Zero means runtime.GOMAXPROCS(0), as it is when New is
	// called, or MaxWorkers if that is set and less.
	Workers int

	// QueueSize is the number of outside tasks of each [Priority] that can
	// wait while every worker is busy, at most 16,777,216. Zero means 1024.
	QueueSize int

	// WhenFull says what becomes of an outside task that finds no room.
	WhenFull FullPolicy

	// Strategy says where inside work is queued.
	Strategy Strategy

	// MaxWorkers lets the pool grow beyond Workers while tasks are waiting
	// and no worker is free. Zero means that the size is fixed.
	MaxWorkers int

	// IdleTimeout is how long a worker beyond Workers stays when it has
	// nothing to do. Zero means 10 seconds.
	IdleTimeout time.Duration

	// OnError is told of every panic and runtime.Goexit, at once, and of the
	// errors of tasks started by [Pool.Go], which have nobody else to tell.
	// The context has the task's values. Nil means to log with slog.Default.
	//
	// OnError and OnFinish run on whichever goroutine ends the task, many at
	// a time, with no lock of the pool held. They must not block. A panic in
	// either crashes the program, whatever the goroutine.
	OnError func(context.Context, error)

	// OnFinish is called once for each accepted task, before its future is
	// ready. The context has the task's values. If OnFinish is nil, tasks are
	// not timed.
	OnFinish func(context.Context, TaskInfo)
}

// withDefaults checks c and fills in its zero fields.
func (c Config) withDefaults() (Config, error) {
	err := cmp.Or(
		errs.CheckRange("Config.Workers", c.Workers, 0, maxWorkers),
		errs.CheckRange("Config.QueueSize", c.QueueSize, 0, maxQueueSize),
		errs.CheckRange("Config.WhenFull", c.WhenFull, 0, fullPolicies-1),
		errs.CheckRange("Config.Strategy", c.Strategy, WorkStealing, SharedQueue),
		errs.CheckRange("Config.IdleTimeout", c.IdleTimeout, 0, math.MaxInt64),
	)
	if c.Workers == 0 {
		c.Workers = runtime.GOMAXPROCS(0)
		if c.MaxWorkers > 0 {
			c.Workers = min(c.Workers, c.MaxWorkers)
		}
	}
	c.QueueSize = cmp.Or(c.QueueSize, defaultQueueSize)
	c.IdleTimeout = cmp.Or(c.IdleTimeout, defaultIdleTimeout)
	if err == nil && c.MaxWorkers != 0 {
		err = errs.CheckRange("Config.MaxWorkers", c.MaxWorkers, c.Workers, maxWorkers)
	}
	return c, err
}

// hooks adapts c's hooks to package task.
func (c Config) hooks() task.Hooks {
	h := task.Hooks{
		OnError: c.OnError,
		Panic:   func(value any, stack []byte) error { return &PanicError{value, stack} },
	}
	if c.OnError == nil {
		h.OnError = logError
	}
	if c.OnFinish != nil {
		h.OnFinish = func(ctx context.Context, queued, ran time.Duration, err error) {
			c.OnFinish(ctx, TaskInfo{Queued: queued, Ran: ran, Err: err})
		}
	}
	return h
}

// A Strategy says where inside work is queued. The alternatives to
// WorkStealing exist so that the three designs can be compared.
type Strategy int

const (
	// WorkStealing gives each worker a deque, from which free workers steal.
	WorkStealing Strategy = iota
	// LocalQueues gives each worker a deque and turns stealing off, so inside
	// work may not run in parallel.
	LocalQueues
	// SharedQueue gives all workers one deque.
	SharedQueue
)

// An Option adjusts one submission. The only kind is [Priority].
type Option interface{ option() }

// A Priority is an [Option] that orders outside tasks. Each priority has a
// queue of its own. Higher goes first, but a lower one that is waiting gets at
// least one turn in every 64. Inside work ignores the option, and has the priority
// of the outside task that it comes from.
type Priority int

// The priorities. Normal is the default.
const (
	Low Priority = iota - 1
	Normal
	High
)

func (Priority) option() {}

// priorityOf returns the last priority in opts.
func priorityOf(opts []Option) (Priority, error) {
	priority := Normal
	for _, opt := range opts {
		var ok bool
		if priority, ok = opt.(Priority); !ok {
			return 0, errs.Invalid("an option must be High, Normal or Low")
		}
		if err := errs.CheckRange("Priority", priority, Low, High); err != nil {
			return 0, err
		}
	}
	return priority, nil
}
