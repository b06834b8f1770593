// Package errs makes the errors that every layer returns. Package magpie
// exports and documents them.
package errs

import (
	"context"
	"errors"
	"fmt"
)

var (
	ErrInvalid     = errors.New("magpie: invalid argument")
	ErrQueueFull   = errors.New("magpie: queue is full")
	ErrShutdown    = errors.New("magpie: pool is shut down")
	ErrDropped     = errors.New("magpie: task dropped from a full queue")
	ErrInterrupted = errors.New("magpie: task interrupted")
	ErrGoexit      = errors.New("magpie: task called runtime.Goexit")
	ErrDeadlock    = errors.New("magpie: task would wait for itself")
	ErrTooDeep     = errors.New("magpie: tasks nested too deeply")

	// ErrShed is the outcome of a task that was dropped because it would be too late.
	ErrShed error = shed{}

	// ErrRetry tells a submitter to begin again, because the task or the round
	// of a group that it meant to join has just ended. It never reaches users.
	ErrRetry = errors.New("magpie: try again")

	// ErrInside tells an outside caller, in place of sleeping, that it is running
	// one of the pool's tasks and must go on as an inside one. It never reaches users.
	ErrInside = errors.New("magpie: caller is a task")
)

type shed struct{}

func (shed) Error() string {
	return "magpie: task shed from an overloaded queue, too late to meet its deadline"
}
func (shed) Unwrap() []error { return []error{ErrDropped, context.DeadlineExceeded} }

// Invalid returns an ErrInvalid with a reason.
func Invalid(why string) error { return fmt.Errorf("%w: %s", ErrInvalid, why) }

// CheckRange returns an ErrInvalid unless least <= n <= most.
func CheckRange[N ~int | ~int64](name string, n, least, most N) error {
	if n < least || n > most {
		return Invalid(fmt.Sprintf("%s is %v, want %v to %v", name, n, least, most))
	}
	return nil
}

// FromContext returns nil while ctx is live, and after that an error that
// matches both its Err and its Cause.
func FromContext(ctx context.Context) error {
	err := ctx.Err()
	if err == nil {
		return nil
	}
	cause := context.Cause(ctx)
	if Is(cause, err) {
		return cause
	}
	return Both(err, cause)
}

// Both is fmt.Errorf("%w: %w", err, cause), formatted only on demand.
func Both(err, cause error) error { return &both{err, cause} }

type both [2]error

func (e *both) Error() string   { return fmt.Sprintf("%v: %v", e[0], e[1]) }
func (e *both) Unwrap() []error { return e[:] }

// Is is errors.Is for users' errors, whose methods may panic. Those of a nil
// pointer, returned as an error by mistake, usually do.
func Is(err, target error) bool {
	defer func() { _ = recover() }()
	return errors.Is(err, target)
}
