package magpie

// This file answers the question that every call begins with: who is calling?

import (
	"context"
	"time"
)

// callerKey asks a context for the nearest task of a pool. The answer is a
// *task, a *detachedTask if Detach lies between, or nil.
type callerKey struct{ pool *Pool }

type detachedTask task

// caller returns the unfinished task that ctx speaks for, or nil if the call is
// outside. The parent is the same task, or nil if ctx is detached from it.
func (p *Pool) caller(ctx context.Context) (caller, parent *task) {
	if t := asTask(ctx); t != nil && t.pool == p {
		caller, parent = t, t
	} else {
		switch t := ctx.Value(callerKey{p}).(type) {
		case *task:
			caller, parent = t, t
		case *detachedTask:
			caller = (*task)(t)
		}
	}
	if caller == nil || caller.load().finished() {
		return nil, nil
	}
	return caller, parent
}

// owns reports whether ctx is itself a task of p.
func (p *Pool) owns(ctx context.Context) bool {
	t := asTask(ctx)
	return t != nil && t.pool == p
}

// Detach returns a context with the values of ctx that never ends and has no
// deadline. If ctx is inside a pool, so is the result, for as long as its task
// is unfinished; but what is submitted with it is not that task's subtask, and
// may outlive it.
//
// Detach(nil) is nil, which the call it is passed to refuses with [ErrInvalid].
func Detach(ctx context.Context) context.Context {
	if _, ok := ctx.(*detached); ok || ctx == nil {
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
	if key == cancelKey {
		return nil
	}
	value := d.ctx.Value(key)
	if _, ok := key.(callerKey); ok {
		if t, ok := value.(*task); ok {
			return (*detachedTask)(t)
		}
	}
	return value
}
