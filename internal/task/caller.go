package task

// This file answers the question that every call begins with: who is calling?

import (
	"context"
	"fmt"
	"time"

	"github.com/magpie/magpie/internal/errs"
)

// A Site is where a call comes from, as its context tells. The zero Site is that of
// a context which derives from no task of any pool.
type Site struct {
	Caller *Task  // the unfinished task that the context speaks for; nil outside
	parent *Task  // the same, unless Detach lies between
	links  uint32 // see Links
	linked bool   // the context derives from some task
}

// callerKey asks a context for the nearest task of a pool. The answer is a *Task, a
// *detachedTask if Detach lies between, noCaller if the context derives only from
// tasks that do not count, and otherwise nil. With no host it asks for any task.
type callerKey struct{ host *Host }

type (
	detachedTask Task
	noCaller     struct{}
)

// speakFor answers a callerKey.
func (t *Task) speakFor(key callerKey) any {
	if key.host == t.host || key.host == nil {
		return t
	}
	if f, ok := t.ctx.(*flattened); ok {
		if caller := f.speakFor(key.host); caller != nil {
			return caller
		}
	}
	if !t.isolated() && key.host.Owner != nil {
		if caller := t.ctx.Value(key); caller != nil {
			return caller
		}
	}
	return noCaller{}
}

// taskIn returns the task in an answer to a callerKey, if there is one.
func taskIn(answer any) (t *Task, detached bool) {
	if d, ok := answer.(*detachedTask); ok {
		return (*Task)(d), true
	}
	t, _ = answer.(*Task)
	return t, false
}

// Locate returns the site of a call to h's pool. It calls the methods of ctx, so
// that Bind and Attach need not, and can run under a lock.
func (h *Host) Locate(ctx context.Context) Site {
	if t, ok := ctx.(*Task); ok && t.host == h && !t.load().finished() {
		return Site{t, t, t.links(), true}
	}
	if answer := ctx.Value(callerKey{h}); answer != nil {
		return locateLinked(ctx, answer)
	}
	return Site{}
}

func locateLinked(ctx context.Context, answer any) Site {
	nearest, _ := taskIn(ctx.Value(callerKey{}))
	at := Site{linked: true}
	if d, ok := ctx.(*detached); ok {
		ctx = d.ctx
	}
	if nearest != nil {
		if at.links = nearest.links(); Of(ctx) == nil {
			at.links++
		}
	}
	if t, detached := taskIn(answer); t != nil && !t.load().finished() {
		if at.Caller = t; !detached {
			if at.parent = t; t.depth > realDepth {
				t.real()
			}
		}
	}
	return at
}

// Parent returns the task whose subtasks are made at the site, or nil.
func (at Site) Parent() *Task { return at.parent }

// Plain reports whether the context derives from no task. Only such a context may
// be given to a Light.
func (at Site) Plain() bool { return !at.linked }

// Links returns how many tasks in the context's chain a layer of the user's keeps alive.
func (at Site) Links() uint32 { return at.links }

// Outside returns the site as it is once its caller has finished.
func (at Site) Outside() Site { return Site{links: at.links, linked: at.linked} }

var errTooManyLinks = fmt.Errorf("%w: %d tasks in a row were each submitted with a context derived from the one before, "+
	"which keeps them all in memory; resubmit with the task's own context, or with Detach of it", errs.ErrTooDeep, MaxDepth)

// RefuseChain returns the error for a submission with more Links than MaxDepth. A
// task that resubmits itself seldom looks at the result, so OnError is told too.
func (h *Host) RefuseChain(ctx context.Context) error {
	h.Report(ctx, errTooManyLinks)
	return errTooManyLinks
}

// Detach returns a context that never ends, and that speaks for the same task as
// ctx without making subtasks of it.
func Detach(ctx context.Context) context.Context {
	if IsDetached(ctx) {
		return ctx
	}
	return &detached{ctx}
}

type detached struct{ ctx context.Context }

func (*detached) Deadline() (time.Time, bool) { return time.Time{}, false }
func (*detached) Done() <-chan struct{}       { return nil }
func (*detached) Err() error                  { return nil }
func (*detached) String() string              { return "magpie.Detach" }

func (d *detached) Value(key any) any {
	if isCancelKey(key) {
		return nil
	}
	value := d.ctx.Value(key)
	if _, ok := key.(callerKey); ok {
		if t, ok := value.(*Task); ok {
			return (*detachedTask)(t)
		}
	}
	return value
}

// IsDetached reports whether ctx is itself the result of Detach.
func IsDetached(ctx context.Context) bool {
	_, ok := ctx.(*detached)
	return ok
}
