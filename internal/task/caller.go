package task

// This file answers the question that every call begins with, "who is calling?",
// and gives a new task its place in the family accordingly.

import (
	"context"
	"time"
)

// A Site is where a call comes from, as its context tells.
type Site struct {
	Caller *Task // the unfinished task that the context speaks for; nil outside
	parent *Task // the same, unless Detach lies between
}

// callerKey asks a context for the nearest task of a pool. The answer is a
// *Task, a *detachedTask if Detach lies between, or nil.
type callerKey struct{ host *Host }

type detachedTask Task

func (t *Task) speakFor(key callerKey) any {
	switch {
	case key.host == t.host:
		return t
	case key.host.Owner == nil, t.host.Owner == nil, t.origin == nil:
		// A task of no pool is outside every pool, and work that outlives
		// its caller does not speak for it.
		return nil
	}
	return t.ctx.Value(key)
}

// generation is the difference in depth between a task and its subtask. It
// leaves room for the scope between a task and the members of its group.
const generation = 2

// realDepth is the depth from which a task's context is made real when it is
// wrapped. Otherwise Err would pass through every wrapper up to the root.
const realDepth = 16 * generation

// Locate returns the site of a call to h's pool. It is the only step of a
// submission that calls the methods of ctx, so that the rest can hold locks.
func (h *Host) Locate(ctx context.Context) Site {
	var at Site
	if t, ok := ctx.(*Task); ok && t.host == h {
		at = Site{t, t}
	} else {
		switch t := ctx.Value(callerKey{h}).(type) {
		case nil:
			return at
		case *Task:
			if at = (Site{t, t}); t.depth > realDepth {
				t.real()
			}
		case *detachedTask:
			at.Caller = (*Task)(t)
		}
	}
	if at.Caller.load().finished() {
		return Site{}
	}
	return at
}

// Parent returns the task whose subtasks are made at the site, or nil.
func (at Site) Parent() *Task { return at.parent }

// Bind gives t a context, and makes it a subtask if that context's site is inside.
func (t *Task) Bind(ctx context.Context, at Site) { t.bind(ctx, at.parent, generation) }

func (t *Task) bind(ctx context.Context, parent *Task, step uint32) {
	if parent != nil && Of(ctx) == parent {
		t.bindUnder(parent, parent.ctx, step)
		return
	}
	t.ctx, t.origin, t.parent, t.root, t.depth = ctx, t, parent, t, step
	if parent != nil {
		t.root, t.depth = parent.root, parent.depth+step
	} else if d, ok := ctx.(*detached); ok && t.host.owns(d.ctx) {
		t.bindValues(ctx)
		t.depth = step
	}
}

// BindMember makes t a subtask of a scope that has adopted it, with the scope's
// cancellation and the values of ctx.
func (t *Task) BindMember(ctx context.Context, scope *Task) {
	if t.host.owns(ctx) {
		ctx = Of(ctx).ctx
	}
	t.bindUnder(scope, ctx, generation/2)
}

func (t *Task) bindUnder(parent *Task, values context.Context, step uint32) {
	t.ctx, t.origin, t.parent, t.root, t.depth = values, parent.origin, parent, parent.root, parent.depth+step
}

// bindValues makes t a root with the values of ctx and nothing else.
func (t *Task) bindValues(ctx context.Context) {
	t.ctx, t.origin, t.parent, t.root, t.depth = valuesOf(ctx), nil, nil, t, generation
}

// TooDeep reports whether t has more than that many generations above it.
func (t *Task) TooDeep(generations uint32) bool { return t.depth > (generations+1)*generation }

// owns reports whether ctx is itself a task of h.
func (h *Host) owns(ctx context.Context) bool {
	t := Of(ctx)
	return t != nil && t.host == h
}

// valuesOf strips from ctx the layers that add no values, so that tasks which
// start one another for ever do not keep their forerunners alive.
func valuesOf(ctx context.Context) context.Context {
	for {
		switch layer := ctx.(type) {
		case *Task:
			ctx = layer.ctx
		case *Light:
			ctx = layer.ctx
		case *detached:
			ctx = layer.ctx
		default:
			return ctx
		}
	}
}

// Detach returns a context that never ends, and that speaks for the same task as
// ctx without making subtasks of it.
func Detach(ctx context.Context) context.Context {
	if _, ok := ctx.(*detached); ok {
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
