package magpie

import (
	"context"

	"github.com/magpie/magpie/internal/inline"
	"github.com/magpie/magpie/internal/task"
	"github.com/magpie/magpie/internal/wait"
)

// A Future is the result of a task, which may not be ready yet. Futures come
// from [Submit], [TrySubmit] and [Start]. Their methods may be called from any
// number of goroutines, any number of times.
type Future[T any] struct {
	task  task.Task
	fn    func(context.Context) (T, error)
	value T
}

// futureBody keeps the methods of task.Body out of Future's method set.
type futureBody[T any] Future[T]

func (f *futureBody[T]) Run(ctx context.Context) (err error) {
	f.value, err = f.fn(ctx)
	return err
}

func (f *futureBody[T]) Ended(*task.Task, task.Outcome, error) { f.fn = nil }

func newFuture[T any](p *Pool, fn func(context.Context) (T, error)) *Future[T] {
	f, host := &Future[T]{fn: fn}, noPool
	if p.valid() {
		host = &p.host
	}
	f.task.Init(host, (*futureBody[T])(f))
	return f
}

// refuse makes f, which nobody else has seen, ready with err.
func (f *Future[T]) refuse(ctx context.Context, err error) *Future[T] {
	if ctx == nil {
		ctx = context.Background()
	}
	f.fn = nil
	f.task.Refuse(ctx, err)
	return f
}

// Submit queues fn on p and returns its future, which is never nil. If the task
// is refused, the future is ready with the reason: an ended context,
// [ErrQueueFull], [ErrShutdown], [ErrTooDeep] or [ErrInvalid].
//
// Outside, a full queue is handled as [Config.WhenFull] says. Inside, Submit
// never blocks and makes a subtask: the caller's task will not finish until
// this one has, whether or not it waits.
//
// The task's context has the values, deadline and cancellation of ctx. A task
// whose context ends while it is queued never starts, and whoever waits for it has
// the outcome at once. A task that is running is never abandoned: its outcome is
// what fn returns. Like an HTTP request's, the context also ends when the task
// finishes, so read a response body, or any other stream tied to it, before returning.
//
// Submit makes one allocation.
func Submit[T any](ctx context.Context, p *Pool, fn func(context.Context) (T, error), opts ...Option) *Future[T] {
	f := newFuture(p, fn)
	if err := p.submit(ctx, &f.task, fn == nil, opts, queued); err != nil {
		return f.refuse(ctx, err)
	}
	return f
}

// TrySubmit is like [Submit], except that it returns a refusal as an error with
// a nil future, and refuses with [ErrQueueFull] when the queue is full, whatever
// [Config.WhenFull] says.
func TrySubmit[T any](ctx context.Context, p *Pool, fn func(context.Context) (T, error), opts ...Option) (*Future[T], error) {
	f := newFuture(p, fn)
	if err := p.submit(ctx, &f.task, fn == nil, opts, onlyIfRoom); err != nil {
		return nil, err
	}
	return f, nil
}

// Run calls fn under the pool's limit, and returns what it returns. It is
// [Submit] and [Future.Wait] in one, except that it never abandons the task: it
// returns only once that has finished, or is sure never to start.
//
// If the pool is below its limit and nothing is queued, fn runs on the calling
// goroutine, and so on its thread if that is locked. In every other way it is as
// on a worker: a panic is returned as a [*PanicError]. A runtime.Goexit in fn goes
// on to end the calling goroutine, once fn's subtasks have stopped.
func Run[T any](ctx context.Context, p *Pool, fn func(context.Context) (T, error), opts ...Option) (T, error) {
	var value T
	if p.isPlain(ctx, fn == nil, opts) {
		if ran, err := inline.Light(ctx, p.scheduler(), func(ctx context.Context) (err error) { value, err = fn(ctx); return err }); ran {
			return value, err
		}
	}
	f := newFuture(p, fn)
	if err := inline.Run(ctx, &f.task, func() error { return p.submit(ctx, &f.task, fn == nil, opts, onCaller) }); err != nil {
		return value, err
	}
	return f.value, f.task.Result()
}

// Wait returns what the task's function returned, once the task and all its
// subtasks have finished. If ctx ends before that, Wait returns the error of
// [Checkpoint] and leaves the task alone.
//
// Outside, Wait only blocks. Inside, it runs the task itself if that has not
// started, and otherwise helps with the task's subtasks. It never runs anything
// else, so it is safe to hold a lock that the awaited task does not want. It
// can give up only between tasks, so a deadline belongs on [Submit].
//
// Waiting for the context's own task, or an ancestor of it, returns
// [ErrDeadlock]. Longer cycles of waits are not detected.
func (f *Future[T]) Wait(ctx context.Context) (T, error) {
	var zero T
	if ctx == nil {
		return zero, errNilContext
	}
	if err := wait.Task(ctx, &f.task); err != nil {
		return zero, err
	}
	return f.value, f.task.Result()
}

// Ready reports whether the task has finished, so that Wait would return its
// outcome at once.
func (f *Future[T]) Ready() bool { return f.task.Ready() }

// Done returns a channel that is closed when the future is ready. A task that
// receives from it holds its worker and helps nobody: inside, prefer Wait.
func (f *Future[T]) Done() <-chan struct{} {
	wait.Expect(&f.task)
	return f.task.WhenReady()
}

// OnDone arranges for fn to be called once, with the outcome, after the future
// is ready. If it already is, fn is called before OnDone returns. Otherwise fn
// runs on the goroutine that finishes the task, and must not block.
//
// A panic in fn goes to [Config.OnError], and so does [ErrInvalid] if fn is nil.
func (f *Future[T]) OnDone(fn func(T, error)) {
	t := &f.task
	if err := checkFunc(fn == nil); err != nil {
		t.Host().Report(t.Values(), err)
		return
	}
	wait.Expect(t)
	t.OnReady(func() { fn(f.value, t.Result()) })
}

// Interrupt ends the task's context, and so those of its subtasks, with the
// cause [ErrInterrupted]. A queued task never starts, and its future is ready
// at once. A running one carries on until it returns; Interrupt does not wait.
// It does nothing to a task that has finished.
func (f *Future[T]) Interrupt() { wait.Interrupt(&f.task) }
