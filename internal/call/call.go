// Package call guards a pool against the code that it calls: functions, callbacks
// and hooks, any of which may panic or call runtime.Goexit.
package call

import (
	"context"
	"fmt"
	"runtime/debug"
)

// A Context is what a user's function is called with.
type Context interface {
	context.Context
	// Crashed is called if the function does not return, with what recover did,
	// while the panicking stack is still there.
	Crashed(recovered any)
}

// Func is the one place that calls a user's function. The context must be a Context.
// On the way it leaves a pool's mark on the stack.
//
//go:noinline
func Func(ctx context.Context, m Mark, fn func(context.Context) error) (returned bool, err error) {
	if m > 1 && m%2 == 0 {
		return zero(ctx, m/2, fn)
	} else if m > 1 {
		return one(ctx, m/2, fn)
	}
	defer func() {
		if !returned {
			ctx.(Context).Crashed(recover())
		}
	}()
	err = fn(ctx)
	return true, err
}

// Guard calls f, and rescue if f does not return. A panic stops here; an exit
// cannot be stopped, and goes on once rescue returns.
func Guard(f func(), rescue func(recovered any)) {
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

// Hook calls a hook, whose panic must crash the program.
//
// Letting the panic unwind would not do: a hook may run above a waiting task
// or an HTTP handler, which would recover it and leave a task half finished.
// So it is raised again on a goroutine where nothing can.
func Hook(hook func()) {
	Guard(hook, func(recovered any) {
		if recovered != nil {
			go panic(fmt.Sprintf("%v [in a magpie hook]\n\n%s", recovered, debug.Stack()))
			select {}
		}
	})
}
