// Package fork makes most joins of a recursion two plain calls.
//
// Some joins are guarded: the second argument is noted on a stack while the first
// is evaluated. Now and then the oldest note, which stands for the largest piece of
// work, is promoted to a real subtask that another worker can steal. A guarded join
// defers a wait for that subtask, in case of a panic. That is too dear for every
// join, so only the outermost few are guarded, and those that go deeper than any before.
//
// Two things keep promotion rare. A recursion keeps only a few promoted tasks
// that nobody has taken. And it may promote only so often, after an opening
// burst, so that work too short to share does not pay for sharing.
package fork

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/magpie/magpie/internal/group"
	"github.com/magpie/magpie/internal/task"
)

const (
	joinsPerPoll = 256
	forkInterval = 5 * time.Microsecond
	forksAtOnce  = 4 // per worker: the burst that forkInterval allows
	remindAfter  = 200 * time.Microsecond
)

// A recursion is what the Stacks of one call of Run share.
type recursion struct {
	group     group.Group
	scheduler group.Scheduler

	alerts   atomic.Uint32 // changes when every Stack should poll: on a steal, a reminder or the end
	queued   atomic.Int32  // promoted tasks that have not started
	paidUpTo atomic.Int64  // the Host.Now at which all forks so far were due

	anyAbandoned atomic.Bool // spares the failure of a deep recursion a walk from each branch to the top

	reminding atomic.Bool // the reminder is set
	reminder  atomic.Pointer[time.Timer]
}

// A Maker makes the Stack for one task, and the function that evaluates an argument with it.
type Maker[In, Out any] func() (*Stack[In, Out], func(In) (Out, error))

// Run implements magpie.Recurse.
func Run[In, Out any](ctx context.Context, s group.Scheduler, in In, maker Maker[In, Out]) (Out, error) {
	var out, zero Out
	r := &recursion{scheduler: s}
	r.group.Init(ctx, s, 0, false)
	_ = r.group.Go(ctx, func(ctx context.Context) (err error) { // Wait returns a refusal
		defer context.AfterFunc(ctx, func() { r.alerts.Add(1) })()
		out, err = maker.evaluate(r, task.Of(ctx), nil, in)
		return err
	})
	defer func() {
		if timer := r.reminder.Load(); timer != nil {
			timer.Stop()
		}
	}()
	if err := r.group.Wait(ctx); err != nil {
		return zero, err
	}
	return out, nil
}

// mayFork reports whether another task may be promoted now, and counts it if so.
// Stacks that race here may overshoot a little, which does no harm.
func (r *recursion) mayFork() bool {
	others := r.scheduler.Parallelism() - 1
	if int(r.queued.Load()) >= 2*others {
		return false
	}
	now := r.scheduler.Host().Now()
	due := max(now, time.Duration(r.paidUpTo.Load())) + forkInterval
	if due-now > time.Duration(others+2)*forksAtOnce*forkInterval {
		r.remind()
		return false
	}
	r.paidUpTo.Store(int64(due))
	r.queued.Add(1)
	return true
}

// remind makes the Stacks poll again soon, after a promotion was put off. Their
// own next poll is many joins away, and the work may be about to turn slow.
func (r *recursion) remind() {
	if !r.reminding.Load() && !r.reminding.Swap(true) {
		r.reminder.Store(time.AfterFunc(remindAfter, func() {
			r.reminding.Store(false)
			r.alerts.Add(1)
		}))
	}
}

// fail stops the recursion, and returns its first failure.
func (r *recursion) fail(err error) error {
	defer r.alerts.Add(1)
	return r.group.Fail(err)
}
