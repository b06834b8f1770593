package magpie

import (
	"context"
	"fmt"
	"log/slog"

	"github.com/magpie/magpie/internal/errs"
)

// Match these errors with [errors.Is]: they may be wrapped.
var (
	// ErrInvalid reports a nil or out-of-range argument, which the message names.
	ErrInvalid = errs.ErrInvalid

	// ErrQueueFull refuses a task for which there was no room.
	ErrQueueFull = errs.ErrQueueFull

	// ErrShutdown refuses a task that came too late. [Pool.ShutdownNow] also
	// makes it the outcome of queued tasks and the cause of running ones, where
	// it also matches [context.Canceled].
	ErrShutdown = errs.ErrShutdown

	// ErrDropped is the outcome of a task evicted under [DropOldest].
	//
	// It is also that of outside work which an overloaded pool has shed, because it
	// had waited too long to meet its deadline and others were waiting behind it.
	// That error matches [context.DeadlineExceeded] too.
	ErrDropped = errs.ErrDropped

	// ErrInterrupted is the cause of a context ended by [Future.Interrupt], or
	// by the failure of the group or loop that its task belongs to. There it
	// also matches [context.Canceled].
	ErrInterrupted = errs.ErrInterrupted

	// ErrGoexit is the outcome of a task whose goroutine called runtime.Goexit.
	ErrGoexit = errs.ErrGoexit

	// ErrDeadlock is returned in place of a wait that could only end after
	// its caller had.
	ErrDeadlock = errs.ErrDeadlock

	// ErrTooDeep refuses a subtask more than 100,000 generations deep, a wait
	// that would stack more than 100,000 tasks on one goroutine, and a task whose
	// context wraps those of more than 100,000 forerunners.
	ErrTooDeep = errs.ErrTooDeep
)

var (
	errNilContext = errs.Invalid("ctx must not be nil")
	errNilFunc    = errs.Invalid("fn must not be nil")
	errNilPool    = errs.Invalid("the pool must not be nil, and must come from New")
)

// A PanicError is the outcome of a task that panicked.
// It is used as a *PanicError.
type PanicError struct {
	Value any    // what was passed to panic
	Stack []byte // the stack of the panicking goroutine
}

// Error describes the value, without the stack.
func (e *PanicError) Error() string {
	return fmt.Sprintf("magpie: panic: %v", e.Value)
}

// Unwrap returns Value if that is an error, and otherwise nil.
func (e *PanicError) Unwrap() error {
	err, _ := e.Value.(error)
	return err
}

func checkFunc(isNil bool) error {
	if isNil {
		return errNilFunc
	}
	return nil
}

// logError is the default OnError.
func logError(ctx context.Context, err error) {
	attrs := []slog.Attr{slog.Any("error", err)}
	if p, ok := err.(*PanicError); ok && p != nil { //nolint:errorlint // a wrapped one was logged when it happened
		attrs = append(attrs, slog.String("stack", string(p.Stack)))
	}
	slog.LogAttrs(ctx, slog.LevelError, "magpie: task failed", attrs...)
}
