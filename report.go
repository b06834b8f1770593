package magpie

// This file guards the pool against the code that it calls: functions,
// callbacks and hooks, any of which may panic or call runtime.Goexit.

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"
)

// crashOutcome returns the outcome of a call that did not return, given what
// recover did. It must be called while the panicking stack is still there.
func crashOutcome(recovered any) (outcome, error) {
	if recovered == nil {
		return exited, ErrGoexit
	}
	return panicked, &PanicError{Value: recovered, Stack: debug.Stack()}
}

// orElse calls f, and rescue if f does not return. A panic stops here; an exit
// cannot be stopped, and goes on once rescue returns.
func orElse(f func(), rescue func(error)) {
	returned := false
	defer func() {
		if !returned {
			_, err := crashOutcome(recover())
			rescue(err)
		}
	}()
	f()
	returned = true
}

// each calls f on every item, even if one of the calls exits the goroutine.
func each[T any](items []T, f func(T)) {
	defer func() {
		if len(items) > 0 {
			each(items, f)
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
	orElse(hook, func(err error) {
		if p, ok := errors.AsType[*PanicError](err); ok {
			go panic(fmt.Sprintf("%v [in a magpie hook]\n\n%s", p.Value, p.Stack))
			select {}
		}
	})
}

// report hands an error to OnError.
func (p *Pool) report(ctx context.Context, err error) {
	onError := p.config.OnError
	if onError == nil {
		onError = logError
	}
	callHook(func() { onError(ctx, err) })
}

func logError(ctx context.Context, err error) {
	attrs := []slog.Attr{slog.Any("error", err)}
	if p, ok := err.(*PanicError); ok && p != nil { //nolint:errorlint // a wrapped one was logged when it happened
		attrs = append(attrs, slog.String("stack", string(p.Stack)))
	}
	slog.LogAttrs(ctx, slog.LevelError, "magpie: task failed", attrs...)
}
