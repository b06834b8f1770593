package task

import (
	"context"
	"runtime/debug"

	"github.com/magpie/magpie/internal/call"
	"github.com/magpie/magpie/internal/errs"
)

// Crashed implements call.Context.
func (t *Task) Crashed(recovered any) {
	o, err := t.host.crashOutcome(recovered)
	defer t.end(o, err)
	t.host.Report(t, err)
}

// Crashed implements call.Context.
func (l *Light) Crashed(recovered any) { l.handOver().Crashed(recovered) }

// crashOutcome returns the outcome of a call that did not return, given what
// recover did. It must be called while the panicking stack is still there.
func (h *Host) crashOutcome(recovered any) (Outcome, error) {
	if recovered == nil {
		return Exited, errs.ErrGoexit
	}
	return Panicked, h.hooks.Panic(recovered, debug.Stack())
}

// Report hands an error to OnError.
func (h *Host) Report(ctx context.Context, err error) {
	call.Hook(func() { h.hooks.OnError(ctx, err) })
}

// Values returns a context with t's values, for a report before t has started.
func (t *Task) Values() context.Context { return context.WithoutCancel(t.ctx) }
