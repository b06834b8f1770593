package magpie

import (
	"cmp"
	"context"
	"math"

	"github.com/magpie/magpie/internal/errs"
	"github.com/magpie/magpie/internal/group"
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
	pool    *Pool
	invalid error
	group   group.Group
}

// NewGroup returns an empty group whose members run on p, with the deadline and
// cancellation of ctx. If ctx is inside, they are its task's subtasks.
//
// If an argument is bad, Go and Wait return [ErrInvalid].
func NewGroup(ctx context.Context, p *Pool, c GroupConfig) *Group {
	g := &Group{pool: p, invalid: p.check(ctx)}
	if g.invalid == nil && c.Limit != 0 {
		g.invalid = errs.CheckRange("GroupConfig.Limit", c.Limit, 0, math.MaxInt)
	}
	if g.invalid == nil {
		g.group.Init(ctx, p.scheduler(), c.Limit, c.KeepGoing)
	}
	return g
}

func (g *Group) check(ctx context.Context) error {
	if g == nil {
		return errs.Invalid("the group must not be nil")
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
// An outside group with a deadline is shed whole or not at all; see [ErrDropped].
// In a crowded queue, up to 256 further members go in with its first.
//
// Go returns nil if fn was accepted. A group that has failed refuses with its
// error, also a call that was waiting. A refusal does not fail the group, but Wait
// returns it if no member failed, so it is safe to ignore Go's result.
func (g *Group) Go(ctx context.Context, fn func(context.Context) error) error {
	err := g.check(ctx)
	switch {
	case err == nil && fn != nil:
		return g.group.Go(ctx, fn)
	case g == nil:
		return err
	case g.invalid != nil || !g.pool.valid():
		return g.pool.refuse(err)
	default:
		return g.group.Refuse(cmp.Or(err, errNilFunc))
	}
}

// Wait returns when every member has finished. Inside, it runs them and helps
// with their subtasks, as [Future.Wait] does. Outside, it may run them on the
// calling goroutine, as [Run] does.
//
// It returns the first failure, never a cancellation that this caused; a panic
// is a [*PanicError]. With [GroupConfig.KeepGoing] it joins all of them. If ctx
// ends, Wait interrupts the members, waits only for the functions that have
// started, and returns the error of [Checkpoint].
//
// After Wait the group is as new. Wait by a member returns [ErrDeadlock].
func (g *Group) Wait(ctx context.Context) error {
	if err := g.check(ctx); err != nil {
		return err
	}
	return g.group.Wait(ctx)
}
