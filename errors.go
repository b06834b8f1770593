package magpie

import (
	"context"
	"errors"
	"fmt"
)

// Match these errors with [errors.Is]: they may be wrapped.
var (
	// ErrInvalid reports a nil or out-of-range argument, which the message names.
	ErrInvalid = errors.New("magpie: invalid argument")

	// ErrQueueFull refuses a task for which there was no room.
	ErrQueueFull = errors.New("magpie: queue is full")

	// ErrShutdown refuses a task that came too late. [Pool.ShutdownNow] also
	// makes it the outcome of queued tasks and the cause of running ones.
	ErrShutdown = errors.New("magpie: pool is shut down")

	// ErrDropped is the outcome of a task evicted under [DropOldest].
	ErrDropped = errors.New("magpie: task dropped from a full queue")

	// ErrInterrupted is the cause of a context ended by [Future.Interrupt], or
	// by the failure of the group or loop that its task belongs to.
	ErrInterrupted = errors.New("magpie: task interrupted")

	// ErrGoexit is the outcome of a task whose goroutine called runtime.Goexit.
	ErrGoexit = errors.New("magpie: task called runtime.Goexit")

	// ErrDeadlock is returned in place of a wait that could only end after
	// its caller had.
	ErrDeadlock = errors.New("magpie: task would wait for itself")

	// ErrTooDeep refuses a subtask more than 100,000 generations deep, and a
	// wait that would stack more than 100,000 tasks on one worker.
	ErrTooDeep = errors.New("magpie: tasks nested too deeply")
)

var (
	errNilContext = invalid("ctx must not be nil")
	errNilPool    = invalid("the pool must not be nil, and must come from New")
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

func invalid(why string) error {
	return fmt.Errorf("%w: %s", ErrInvalid, why)
}

func checkFunc(isNil bool) error {
	if isNil {
		return invalid("fn must not be nil")
	}
	return nil
}

func checkRange[N ~int | ~int64](name string, n, least, most N) error {
	if n < least || n > most {
		return invalid(fmt.Sprintf("%s is %v, want %v to %v", name, n, least, most))
	}
	return nil
}

// contextError returns nil while ctx is live, and after that an error that
// matches both its Err and its Cause.
func contextError(ctx context.Context) error {
	err := ctx.Err()
	if err == nil {
		return nil
	}
	cause := context.Cause(ctx)
	if matches(cause, err) {
		return cause
	}
	return &causedError{err, cause}
}

// A causedError is fmt.Errorf("%w: %w", err, cause), formatted only on demand.
type causedError [2]error

func (e *causedError) Error() string   { return fmt.Sprintf("%v: %v", e[0], e[1]) }
func (e *causedError) Unwrap() []error { return e[:] }

// matches is errors.Is for users' errors, whose methods may panic. Those of a
// nil pointer, returned as an error by mistake, usually do.
func matches(err, target error) bool {
	defer func() { _ = recover() }()
	return errors.Is(err, target)
}
