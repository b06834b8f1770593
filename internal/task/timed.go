package task

import (
	"context"
	"time"

	"github.com/magpie/magpie/internal/call"
)

// timed wraps the body of a task in a pool with OnFinish.
type timed struct {
	Body
	err                     error
	host                    *Host
	submitted, started, end time.Duration // values of Host.Now
}

const notStarted time.Duration = -1

// Timed reports whether tasks are timed.
func (h *Host) Timed() bool { return h.hooks.OnFinish != nil }

// StartClock notes the time of t's submission, if anyone is listening.
func (t *Task) StartClock() {
	if t.host.hooks.OnFinish != nil {
		t.wrapInTimed()
	}
}

//go:noinline // so that StartClock can be inlined
func (t *Task) wrapInTimed() {
	t.work = &timed{Body: t.work.(Body), host: t.host, submitted: t.host.Now(), started: notStarted}
}

func (b *timed) Run(ctx context.Context) error {
	b.started = b.host.Now()
	return b.Body.Run(ctx)
}

func (b *timed) Ended(t *Task, o Outcome, err error) {
	if b.err, b.end = err, b.host.Now(); b.started == notStarted {
		b.started = b.end
	}
	b.Body.Ended(t, o, err)
}

func (b *timed) reportAndPublish(t *Task, a *Account) {
	t.work = b.err
	defer t.publish(a)
	call.Hook(func() { b.host.hooks.OnFinish(t, b.started-b.submitted, b.end-b.started, b.err) })
}
