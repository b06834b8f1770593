package task

import (
	"context"
	"slices"
	"weak"
)

// This file gives a new task its place in the family, and its context.
//
// A task that takes only the values of a context keeps none of the tasks that the
// context is made of. Otherwise tasks that start one another for ever would keep
// all their forerunners alive.

// generation is the difference in depth between a task and its subtask. It
// leaves room for the scope between a task and the members of its group.
const generation = 2

// realDepth is the depth from which a task's context is made real when it is
// wrapped. Otherwise Err would pass through every wrapper up to the root.
const realDepth = 16 * generation

// A task's traits are flags, and above them its Site's Links.
const (
	isolates uint32 = 1 << iota // its context speaks for no task beneath it in the chain
	isHigh
	isLow
	isSpare   // see MarkSpare
	hasTicket // see Ticket
	oneLink
)

func (t *Task) isolated() bool { return t.traits&isolates != 0 || t.host.Owner == nil }
func (t *Task) links() uint32  { return t.traits / oneLink }

// IsMember reports whether t is a subtask of a scope.
func (t *Task) IsMember() bool { return t.parent != nil && t.parent.depth%generation != 0 }

// TooDeep reports whether t has more than that many generations above it.
func (t *Task) TooDeep(generations uint32) bool { return t.depth > (generations+1)*generation }

// Bind gives t a context, and makes it a subtask if that context's site is inside.
func (t *Task) Bind(ctx context.Context, at Site) { t.bind(ctx, at, generation) }

func (t *Task) bind(ctx context.Context, at Site, step uint32) {
	parent := at.parent
	if parent != nil && Of(ctx) == parent {
		t.ctx, t.traits = parent.ctx, parent.traits&^(isSpare|hasTicket)
		t.bindUnder(parent, step)
		return
	}
	t.ctx, t.traits, t.origin, t.parent, t.root, t.depth = ctx, at.links*oneLink, t, parent, t, step
	if parent != nil {
		t.root, t.depth = parent.root, parent.depth+step
	} else if at.linked && IsDetached(ctx) {
		t.origin = nil
		t.flatten()
	}
}

// BindMember makes t a subtask of a scope that has adopted it, with the scope's
// cancellation and the values of ctx.
func (t *Task) BindMember(ctx context.Context, at Site, scope *Task) {
	t.ctx, t.traits = ctx, max(at.links, scope.links())*oneLink
	if t.bindUnder(scope, generation/2); at.linked {
		t.flatten()
	}
}

func (t *Task) bindUnder(parent *Task, step uint32) {
	t.origin, t.parent, t.root, t.depth = parent.origin, parent, parent.root, parent.depth+step
}

// bindValues makes t a root with the values of ctx and nothing else: work that
// outlives its caller does not speak for it.
func (t *Task) bindValues(ctx context.Context, at Site) {
	t.ctx, t.traits, t.origin, t.parent, t.root, t.depth = ctx, at.links*oneLink|isolates, nil, nil, t, generation
	if at.linked {
		t.flatten()
	}
}

// flattened stands for layers that add no values: tasks, and Detach. It remembers the
// nearest task of each other pool among them, without keeping that task alive.
type flattened struct {
	context.Context
	callers []weakCaller
}

type weakCaller struct {
	host     *Host
	task     weak.Pointer[Task] // an unfinished task is always reachable by other means
	detached bool
}

// speakFor answers a callerKey, or returns nil if no task of h was among the layers.
func (f *flattened) speakFor(h *Host) any {
	for _, c := range f.callers {
		switch t := c.task.Value(); {
		case c.host != h:
		case t == nil:
			return noCaller{}
		case c.detached:
			return (*detachedTask)(t)
		default:
			return t
		}
	}
	return nil
}

// flatten strips the layers that add no values from t's context.
func (t *Task) flatten() {
	var callers []weakCaller
	wanted := func(h *Host) bool {
		return h != t.host && h.Owner != nil && !t.isolated() && !h.stopped.Load() &&
			!slices.ContainsFunc(callers, func(c weakCaller) bool { return c.host == h })
	}
	for detach := false; ; {
		switch layer := t.ctx.(type) {
		case *Light:
			t.ctx = layer.needTask()
		case *Task:
			if wanted(layer.host) {
				callers = append(callers, weakCaller{layer.host, weak.Make(layer), detach})
			}
			if f, ok := layer.ctx.(*flattened); ok {
				for _, c := range f.callers {
					if c.detached = c.detached || detach; wanted(c.host) {
						callers = append(callers, c)
					}
				}
			}
			if t.ctx = layer.ctx; layer.isolated() {
				t.traits |= isolates
			}
		case *flattened:
			t.ctx = layer.Context
		case *detached:
			t.ctx, detach = layer.ctx, true
		default:
			if detach && t.links() > 0 && !t.isolated() { // the tasks beneath the user's layer are detached too
				t.ctx = &detached{layer}
			}
			if callers != nil {
				t.ctx = &flattened{t.ctx, callers}
			}
			return
		}
	}
}
