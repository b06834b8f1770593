package group

// This file is a member's way into a group and out again.

import (
	"cmp"
	"context"

	"github.com/magpie/magpie/internal/errs"
	"github.com/magpie/magpie/internal/racy"
	"github.com/magpie/magpie/internal/task"
)

type member struct {
	task  task.Task
	fn    func(context.Context) error
	round *round
	next  *member // in a memberList

	hasSlot bool
	heldFor *task.Account      // whose deque it will go to, if it had to wait for a slot
	unblock context.CancelFunc // ends the submitter's wait for room; guarded by the group's lock
}

func (m *member) Run(ctx context.Context) error { return m.fn(ctx) }

func (m *member) Ended(t *task.Task, o task.Outcome) {
	m.fn = nil
	defer m.leaveSlot()
	if o != task.Succeeded {
		m.round.fail(t.Result(), !m.round.group.keepGoing)
	}
}

// Go adds a member.
func (g *Group) Go(ctx context.Context, fn func(context.Context) error) error {
	for {
		if err := g.add(ctx, fn); err != errs.ErrRetry {
			return err
		}
	}
}

func (g *Group) add(ctx context.Context, fn func(context.Context) error) error {
	host, m := g.scheduler.Host(), &member{fn: fn}
	m.task.Init(host, m)
	m.task.StartClock()
	at := host.Locate(ctx)
	err := errs.FromContext(g.ctx)
	if err == nil && g.limit > 0 {
		err = g.takeSlot(ctx, m, at.Caller == nil)
	}

	g.mu.Lock()
	if err = m.enter(g, at, err); err != nil {
		if err != errs.ErrRetry {
			err = m.round.refuse(err)
		}
		g.mu.Unlock()
		m.leaveSlot()
		return err
	}
	r := m.round
	caller := cmp.Or(at.Caller, r.scope.Parent()) // whoever waits for the group's maker must find m
	if g.limit > 0 && !m.hasSlot {
		g.mu.Unlock()
		return m.hold(caller.Account())
	}
	err = g.scheduler.Offer(&m.task, caller)
	if err == nil {
		if r.queued.push(m); caller == nil {
			m.task.AlertWatchers() // who find it in the list
		}
	}
	g.mu.Unlock()
	racy.Point()
	switch err {
	case nil:
		return nil
	case errs.ErrQueueFull:
		return m.overflow(ctx)
	}
	return m.withdraw(err)
}

// enter makes m a subtask of the round's scope, or of a new one if that has
// finished, unless there is a reason to refuse it. The caller holds the lock.
func (m *member) enter(g *Group, at task.Site, refusal error) error {
	m.round = cmp.Or(m.round, g.current())
	r := m.round
	switch {
	case r.stopped:
		return r.errs[0]
	case refusal != nil:
		return refusal
	case r != g.current(): // a Wait came and went while the caller was taking a slot
		return errs.ErrRetry
	}
	if r.scope == nil || !r.scope.Adopt() {
		scope, maker := new(task.Task), cmp.Or(g.site.Parent(), at.Caller)
		var account *task.Account
		if maker != nil {
			account = maker.Account()
		} else {
			account = g.scheduler.FreeSeat()
		}
		if err := scope.OpenScope(g.site, at.Caller, account); err != nil {
			if err == errs.ErrRetry {
				g.site = g.site.Outside()
			}
			return err
		}
		r.scope = scope
		r.queued.clear()
	}
	m.task.BindMember(r.scope, at)
	return nil
}

// overflow deals with a member that found the queue full. Meanwhile an inside
// waiter can claim it, since that may be in the only seat that could make room.
func (m *member) overflow(ctx context.Context) error {
	r, g := m.round, m.round.group
	ctx, unblock := context.WithCancel(ctx)
	defer unblock()
	g.mu.Lock()
	m.unblock = unblock
	r.queued.push(m)
	g.mu.Unlock()
	m.task.AlertWatchers()
	err := g.scheduler.Overflow(ctx, &m.task, m.withdraw)
	g.mu.Lock()
	m.unblock = nil
	g.mu.Unlock()
	if err == nil && m.task.Expired() != nil { // CancelQueued may have passed it by
		m.task.Cancel()
	}
	return err
}

// withdraw undoes enter for a member that the pool refused, and returns why. If a
// waiter has got to the member first, it is accepted after all.
func (m *member) withdraw(why error) (err error) {
	m.task.Withdraw(func() { // before the scope can finish, and so let Wait return
		g := m.round.group
		g.mu.Lock()
		err, m.fn = m.round.refuse(why), nil
		g.mu.Unlock()
		m.leaveSlot()
	})
	return err
}
