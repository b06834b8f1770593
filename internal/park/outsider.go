package park

import (
	"cmp"
	"context"
	"time"

	"github.com/magpie/magpie/internal/errs"
)

// A task that forgets to pass on its context looks like an outside caller, and if
// it slept like one it would keep the seat that its own work needs. Only the stack
// can tell the two apart, and reading that costs as much as the sleep itself. So a
// caller sleeps for a moment first, which for most is long enough; only a pool that
// has lately met a forgetful task has its callers look at once.

const (
	doubtAfter   = time.Millisecond
	promptChecks = 1024 // after a forgetful task has been found
)

// An Outsider is a caller whose context is outside the pool, while it has to wait.
type Outsider struct {
	*Parker
	cache         *Cache
	slept, proven bool
}

// NewOutsider returns an Outsider for the calling goroutine. Call Done when the wait is over.
func (c *Cache) NewOutsider() Outsider {
	return Outsider{Parker: c.Get(), cache: c, proven: c == nil}
}

// Done gives up the parker.
func (o *Outsider) Done() { o.cache.Put(o.Parker) }

// MayPark must be called before each Park. It returns false if the goroutine is
// running one of the pool's tasks.
func (o *Outsider) MayPark() bool {
	c := o.cache
	switch {
	case o.proven, o.slept && o.alarmSet.Load():
	case !o.slept && c.promptChecks.Load() <= 0:
		o.setAlarm(doubtAfter)
		o.slept = true
	case c.inside():
		c.promptChecks.Store(promptChecks)
		return false
	default:
		if o.proven = true; !o.slept {
			c.promptChecks.Add(-1)
		}
	}
	return true
}

// ParkUntil is for the sleep of a gate.Line. It parks until woken, or until a context
// or a channel ends. In place of parking it returns the error of a context that has
// ended, or ErrInside.
func (o *Outsider) ParkUntil(a, b context.Context, or <-chan struct{}) error {
	if err := cmp.Or(errs.FromContext(a), errs.FromContext(b)); err != nil {
		return err
	}
	if !o.MayPark() {
		return errs.ErrInside
	}
	o.Park(a.Done(), b.Done(), or)
	return nil
}
