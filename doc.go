// Package magpie is a work-stealing worker pool whose tasks can wait for
// other tasks.
//
// Make a [Pool] with [New] and stop it with [Pool.Shutdown]. In between,
// [Run] calls a function under the pool's limit, [Submit] returns a [Future] for
// its result, [Pool.Go] runs one that outlives its caller, and [Group], [For],
// [Map], [Stream] and [Recurse] run many.
//
// # Pass on your context
//
// Every task is given a context, and that context is how the pool knows who is
// calling. A call is inside the pool when its context is that of an unfinished
// task of the pool, or is derived from one other than by [Start]. Every other
// call is outside.
//
// Outside work enters a bounded queue, which pushes back when it is full.
// Inside work is never made to wait for room, and an inside wait runs the work
// that it is waiting for, so tasks may nest in any pattern on any number of
// workers.
//
// A task that calls the pool with [context.Background] loses its deadline and
// its subtasks, but does not deadlock: a call on the task's own goroutine that
// would sleep goes on as an inside one within 10 ms. Other goroutines that wait
// with a task's context take turns in its place, so each must use the context of
// the task that started it.
//
// # Subtasks
//
// A task submitted inside by [Submit] or [TrySubmit] is a subtask, as is the
// work of a group or loop made inside. A task finishes when its function has
// returned and all its subtasks have finished. Their errors do not become the
// parent's. [Detach] submits inside work that is not a subtask.
//
// # Memory model
//
// In the terminology of [the Go memory model], submitting a task synchronizes
// before the start of its function. The return of the function, and of those
// of all its subtasks, synchronizes before any call that finds its future
// ready, and before a shutdown returns nil.
//
// [the Go memory model]: https://go.dev/ref/mem
package magpie
