package magpie

// A group's members are the subtasks of a scope: a task without a function,
// which finishes when they have. That gives them a context to be interrupted
// through, and gives Wait one task to help with. A group that falls idle gets a
// new scope with its next member, so it never keeps its maker from finishing.

import (
	"cmp"
	"context"
	"errors"
	"math"
	"sync"
)

// GroupConfig configures a [Group].
type GroupConfig struct {
	// Limit is the most member functions that may have started and not
	// returned. Zero means no limit but the pool's.
	Limit int

	// KeepGoing stops a member's failure from interrupting the others, and
	// makes Wait join all their errors.
	KeepGoing bool
}

// A Group is a set of tasks that are waited for together, and that the first
// failure interrupts. Make one with [NewGroup]. Its methods may be called from
// any number of goroutines, and members may add members.
type Group struct {
	ctx     context.Context
	pool    *Pool
	config  GroupConfig
	invalid error

	mu    sync.Mutex
	round *round        // nil after Wait; see current
	first round         // saves most groups an allocation
	baton chan struct{} // tells one submitter blocked by Limit to look again
}

// A round is a group's state from one Wait to the next. The group's lock guards it.
type round struct {
	scope   *task      // the latest; nil before the first member
	queued  memberList // members that may not have started, so that nobody need search for them
	slots   int        // members that count against Limit
	backlog memberList // members accepted inside, and waiting for a slot
	exposed *task      // the latest scope whose backlog ShutdownNow can find

	errs     []error
	stopped  bool // by errs[0] or by Wait's context: members are interrupted, and new ones refused
	canceled bool // errs includes a cancellation
	refusal  error
}

// NewGroup returns an empty group whose members run on p, with the deadline and
// cancellation of ctx. If ctx is inside, they are its task's subtasks.
//
// If an argument is bad, Go and Wait return [ErrInvalid].
func NewGroup(ctx context.Context, p *Pool, c GroupConfig) *Group {
	g := &Group{ctx: ctx, pool: p, config: c}
	g.invalid = cmp.Or(p.check(ctx), checkRange("GroupConfig.Limit", c.Limit, 0, math.MaxInt))
	g.round = &g.first
	return g
}

func (g *Group) check(ctx context.Context) error {
	if g == nil {
		return invalid("the group must not be nil")
	}
	if g.invalid != nil {
		return g.invalid
	}
	return g.pool.check(ctx)
}

// Go adds fn to the group. Its context has the values of ctx, and ends with the
// group's context, on another member's failure, or when Wait's context ends.
//
// Outside, Go waits while [GroupConfig.Limit] is reached, and handles a full
// queue as [Config.WhenFull] says; ctx bounds only that waiting. Inside, it
// never blocks, and keeps members beyond the limit in a backlog.
//
// Go returns nil if fn was accepted. A group that has failed refuses with its
// error. A refusal does not fail the group, but Wait returns it if no member
// failed, so it is safe to ignore Go's result.
func (g *Group) Go(ctx context.Context, fn func(context.Context) error) error {
	if g == nil {
		return g.check(ctx)
	}
	if err := cmp.Or(g.check(ctx), checkFunc(fn == nil)); err != nil {
		g.mu.Lock()
		defer g.mu.Unlock()
		return g.refuse(g.current(), err)
	}
	for {
		if err := g.add(ctx, fn); err != errOutside {
			return err
		}
	}
}

// refuse counts a refusal, keeps it for Wait, and returns it. The caller holds the lock.
func (g *Group) refuse(r *round, err error) error {
	r.refusal = cmp.Or(r.refusal, err)
	return g.pool.refusal(err)
}

// Wait returns when every member has finished. Inside, it runs them and helps
// with their subtasks, as [Future.Wait] does.
//
// It returns the first failure, never a cancellation that this caused; a panic
// is a [*PanicError]. With [GroupConfig.KeepGoing] it joins all of them. If ctx
// ends, Wait interrupts the members, still waits for those that have started and
// for their subtasks, and returns the error of [Checkpoint].
//
// After Wait the group is as new. Wait by a member returns [ErrDeadlock].
func (g *Group) Wait(ctx context.Context) error {
	if err := g.check(ctx); err != nil {
		return err
	}
	caller, _ := g.pool.caller(ctx)
	g.mu.Lock()
	r := g.current()
	for r.scope != nil && !r.scope.is(isReady) {
		scope := r.scope
		g.mu.Unlock()
		if kin := lineageOf(scope); kin.includes(caller) {
			return ErrDeadlock
		}
		g.await(ctx, r, scope, caller)
		g.mu.Lock()
	}
	defer g.mu.Unlock()
	if g.round == r {
		g.round = nil
	}
	r.queued.clear()
	if len(r.errs) > 1 {
		return errors.Join(r.errs...)
	}
	if len(r.errs) == 1 {
		return r.errs[0]
	}
	return r.refusal
}

// current returns the round that is under way. The caller holds the lock.
func (g *Group) current() *round {
	if g.round == nil {
		g.round = new(round)
	}
	return g.round
}

// await returns when scope is ready. If that takes more than waiting, because
// ctx has ended or a member has exited this goroutine, it stops the round.
func (g *Group) await(ctx context.Context, r *round, scope, caller *task) {
	err := ErrGoexit
	defer func() {
		if err != nil {
			defer scope.join(caller)
			g.fail(r, err, true)
		}
	}()
	if caller != nil {
		err = scope.help(ctx, caller, maxHeight, func() *task { return g.claimQueued(r, caller.worker) })
	} else {
		err = g.block(ctx, r, scope)
	}
}

// block is await for an outside caller.
func (g *Group) block(ctx context.Context, r *round, scope *task) error {
	if err := scope.block(ctx, g.ctx.Done()); err != nil || scope.is(isReady) {
		return err
	}
	g.cancelQueued(r) // the group's context has ended
	return scope.park(ctx, nil)
}

// claimQueued claims a member of r for w, wherever it is queued.
func (g *Group) claimQueued(r *round, w *worker) *task {
	g.mu.Lock()
	defer g.mu.Unlock()
	for m := r.queued.pop(); m != nil; m = r.queued.pop() {
		if m.task.claim() {
			if m.unblock != nil {
				m.unblock()
			}
			w.nested.Add(oneClaimed)
			return &m.task
		}
	}
	return nil
}

// fail records err, and then stops the round if stop is set.
func (g *Group) fail(r *round, err error, stop bool) {
	cancellation := matches(err, context.Canceled) || matches(err, context.DeadlineExceeded) || matches(err, ErrInterrupted)
	echo := cancellation && g.ctx.Err() != nil // of the end of the group's context

	g.mu.Lock()
	wasStopped := r.stopped
	repeated := echo && r.canceled
	if !wasStopped && !repeated || g.config.KeepGoing && !cancellation {
		r.errs = append(r.errs, err)
		r.canceled = r.canceled || echo
	}
	r.stopped = wasStopped || stop
	scope := r.scope
	g.mu.Unlock()

	if stop && !wasStopped {
		scope.interrupt()
		g.cancelQueued(r)
	}
}

// cancelQueued passes over the members of r that have not started, so that Wait
// is not held up by the unrelated work ahead of them.
func (g *Group) cancelQueued(r *round) {
	var queued []*member
	g.mu.Lock()
	for _, list := range []*memberList{&r.queued, &r.backlog} {
		for m := list.pop(); m != nil; m = list.pop() {
			queued = append(queued, m)
		}
	}
	g.passBaton()
	g.mu.Unlock()
	each(queued, func(m *member) { m.task.cancel() })
}
