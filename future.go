package magpie

import "context"

// A Future is the result of a task, which may not be ready yet. Futures come
// from [Submit], [TrySubmit] and [Start]. Their methods may be called from any
// number of goroutines, any number of times.
type Future[T any] struct {
	task  task
	fn    func(context.Context) (T, error)
	value T
}

// futureBody keeps the methods of body out of Future's method set.
type futureBody[T any] Future[T]

func (f *futureBody[T]) run(ctx context.Context) (err error) {
	f.value, err = f.fn(ctx)
	return err
}

func (f *futureBody[T]) ended(*task, outcome) { f.fn = nil }

func newFuture[T any](p *Pool, fn func(context.Context) (T, error)) *Future[T] {
	f := &Future[T]{fn: fn}
	f.task.pool, f.task.body = p, (*futureBody[T])(f)
	return f
}

// refuse makes f, which nobody else has seen, ready with err.
func (f *Future[T]) refuse(ctx context.Context, err error) *Future[T] {
	t := &f.task
	if !t.pool.valid() {
		t.pool = noPool
	}
	if ctx == nil {
		ctx = context.Background()
	}
	t.bindValues(ctx, generation)
	f.fn, t.body, t.err = nil, nil, err
	t.state.Store(uint64(isClaimed | isEnded | isReady))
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
// whose context ends while it is queued never starts. A task that is running is
// never abandoned: its outcome is what fn returns. Like an HTTP request's, the
// context also ends when the task finishes, so read a response body, or any
// other stream tied to it, before returning.
//
// Submit makes one allocation.
func Submit[T any](ctx context.Context, p *Pool, fn func(context.Context) (T, error), opts ...Option) *Future[T] {
	f := newFuture(p, fn)
	if err := p.submit(ctx, &f.task, fn == nil, opts, false); err != nil {
		return f.refuse(ctx, err)
	}
	return f
}

// TrySubmit is like [Submit], except that it returns a refusal as an error with
// a nil future, and refuses with [ErrQueueFull] when the queue is full, whatever
// [Config.WhenFull] says.
func TrySubmit[T any](ctx context.Context, p *Pool, fn func(context.Context) (T, error), opts ...Option) (*Future[T], error) {
	f := newFuture(p, fn)
	if err := p.submit(ctx, &f.task, fn == nil, opts, true); err != nil {
		return nil, err
	}
	return f, nil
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
	if err := f.task.wait(ctx); err != nil {
		var zero T
		return zero, err
	}
	return f.value, f.task.err
}

// Ready reports whether the task has finished, so that Wait would return its
// outcome at once.
func (f *Future[T]) Ready() bool { return f.task.is(isReady) }

// Done returns a channel that is closed when the future is ready. A task that
// receives from it holds its worker and helps nobody: inside, prefer Wait.
func (f *Future[T]) Done() <-chan struct{} { return f.task.whenReady() }

// OnDone arranges for fn to be called once, with the outcome, after the future
// is ready. If it already is, fn is called before OnDone returns. Otherwise fn
// runs on the goroutine that finishes the task, and must not block.
//
// A panic in fn goes to [Config.OnError], and so does [ErrInvalid] if fn is nil.
func (f *Future[T]) OnDone(fn func(T, error)) {
	t := &f.task
	if err := checkFunc(fn == nil); err != nil {
		t.pool.report(t.ctx, err)
		return
	}
	t.onReady(func() { fn(f.value, t.err) })
}

// Interrupt ends the task's context, and so those of its subtasks, with the
// cause [ErrInterrupted]. A queued task never starts, and its future is ready
// at once. A running one carries on until it returns; Interrupt does not wait.
// It does nothing to a task that has finished.
func (f *Future[T]) Interrupt() { f.task.interrupt() }
