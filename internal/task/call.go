package task

// This file guards the pool against the code that it calls: functions,
// callbacks and hooks, any of which may panic or call runtime.Goexit.

import (
	"context"
	"fmt"
	"runtime/debug"

	"github.com/magpie/magpie/internal/errs"
)

// call is the one place that calls a user's function. The context is a *Task or
// a *Light. If the function does not return, call ends its task.
//
// On the way it leaves the pool's mark on the stack; see mark.
//
//go:noinline
func call(ctx context.Context, m mark, fn Func) (returned bool, err error) {
	if m > 1 && m%2 == 0 {
		return zero(ctx, m/2, fn)
	} else if m > 1 {
		return one(ctx, m/2, fn)
	}
	defer func() {
		if !returned {
			crash(ctx, recover())
		}
	}()
	err = fn(ctx)
	return true, err
}

func crash(ctx context.Context, recovered any) {
	t, ok := ctx.(*Task)
	if !ok {
		t = ctx.(*Light).handOver()
	}
	o, err := t.host.crashOutcome(recovered)
	defer t.end(o, err)
	t.host.Report(t, err)
}

// crashOutcome returns the outcome of a call that did not return, given what
// recover did. It must be called while the panicking stack is still there.
func (h *Host) crashOutcome(recovered any) (Outcome, error) {
	if recovered == nil {
		return Exited, errs.ErrGoexit
	}
	return Panicked, h.hooks.Panic(recovered, debug.Stack())
}

// guard calls f, and rescue if f does not return. A panic stops here; an exit
// cannot be stopped, and goes on once rescue returns.
func guard(f func(), rescue func(recovered any)) {
	returned := false
	defer func() {
		if !returned {
			rescue(recover())
		}
	}()
	f()
	returned = true
}

// Each calls f on every item, even if one of the calls exits the goroutine.
func Each[T any](items []T, f func(T)) {
	defer func() {
		if len(items) > 0 {
			Each(items, f)
		}
	}()
	for len(items) > 0 {
		item := items[0]
		items = items[1:]
		f(item)
	}
}

// callHook calls a hook, whose panic must crash the program.
//
// Letting the panic unwind would not do: a hook may run above a waiting task
// or an HTTP handler, which would recover it and leave a task half finished.
// So it is raised again on a goroutine where nothing can.
func callHook(hook func()) {
	guard(hook, func(recovered any) {
		if recovered != nil {
			go panic(fmt.Sprintf("%v [in a magpie hook]\n\n%s", recovered, debug.Stack()))
			select {}
		}
	})
}

// Report hands an error to OnError.
func (h *Host) Report(ctx context.Context, err error) { callHook(func() { h.hooks.OnError(ctx, err) }) }

// Values returns a context with t's values, for a report before t has started.
func (t *Task) Values() context.Context { return context.WithoutCancel(t.ctx) }
