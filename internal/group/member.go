package group

// This file is a member's way into a group and out again.

import (
	"cmp"
	"context"

	"github.com/magpie/magpie/internal/admit"
	"github.com/magpie/magpie/internal/errs"
	"github.com/magpie/magpie/internal/racy"
	"github.com/magpie/magpie/internal/task"
)

type member struct {
	task  task.Task
	fn    task.Func
	round *round
	next  *member // in a memberList

	hasSlot bool
	heldFor *task.Account      // whose deque it will go to, if it had to wait for a slot
	unblock context.CancelFunc // ends the submitter's wait for room; guarded by the group's lock
}

func (m *member) Run(ctx context.Context) error { return m.fn(ctx) }

func (m *member) Ended(t *task.Task, o task.Outcome, err error) {
	m.fn = nil
	defer m.leaveSlot()
	if m.round.Ended(t, o, err); m.hasSlot && m.round.slots.line.Len() > 0 && t.Expired() != nil {
		m.round.CancelQueued() // or the next held member would have to wait for a worker to skip it
	}
}

// Ended and Run make a round the Body of members that have started without a task.
func (r *round) Ended(_ *task.Task, o task.Outcome, err error) {
	if o != task.Succeeded {
		r.fail(err, !r.group.keepGoing || o == task.Shed)
	}
}

func (*round) Run(context.Context) error { panic("magpie: a scope has no function") }

// Go adds a member.
func (g *Group) Go(ctx context.Context, fn task.Func) error {
	for {
		if err := g.current().add(ctx, fn); err == nil || err != errs.ErrRetry { // the test for nil is much the quicker
			return err
		}
	}
}

func (r *round) add(ctx context.Context, fn task.Func) error {
	g, s := r.group, r.group.scheduler
	at, err := s.Host().Locate(ctx), errs.FromContext(g.ctx)
	caller, before := at.Caller, r.scope.Load()
	var m *member
	var scope *task.Task
	if err == nil && max(at.Links(), g.links) > task.MaxDepth {
		err = s.Host().RefuseChain(ctx)
	}
	if err == nil && g.limit > 0 {
		m = r.newMember(fn)
		if err = m.takeSlot(ctx, caller == nil); err == errs.ErrInside {
			caller, err = s.Host().Anonymous(), nil
		}
	}
	if err == nil {
		scope, err = r.enter(caller)
	}
	if err != nil {
		if m != nil {
			m.leaveSlot()
		}
		if err == errs.ErrRetry && !r.stopped.Load() {
			return err
		}
		return r.refuse(err)
	}

	caller = cmp.Or(caller, scope.Parent()) // whoever waits for the group's maker must find the member
	if m == nil {
		if caller == nil && at.Plain() && r.ticket.Load() == nil && r.stage(ctx, fn, scope, scope != before) {
			return nil
		}
		m = r.newMember(fn)
	}
	if m.task.BindMember(ctx, at, scope); caller == nil {
		return m.queueOutside(ctx, before == nil)
	}
	if ticket := r.ticket.Load(); ticket != nil {
		ticket.Exempt()
	}
	if m.task.Inherit(caller); g.limit > 0 && !m.hasSlot {
		return m.backlog(caller.Account())
	}
	m.list()
	return m.queued(ctx, s.Offer(&m.task, caller))
}

// queueOutside puts a bound member in the shared queue. A round with a deadline is
// shed, or begins, as a whole, so its first member gets the ticket for all.
func (m *member) queueOutside(ctx context.Context, first bool) error {
	r, s := m.round, m.round.group.scheduler
	if first {
		if deadline, ok := m.task.Deadline(); ok {
			r.ticket.CompareAndSwap(nil, s.Queue().Lane(0).NewTicket(deadline, true))
		}
	}
	ticket := r.ticket.Load()
	if ticket != nil {
		m.task.SetTicket(ticket)
	}
	if m.list(); ticket != nil && ticket.Ride(&m.task) {
		return m.queued(ctx, nil)
	}
	err := m.queued(ctx, s.Offer(&m.task, nil))
	if err == nil && ticket != nil {
		ticket.Admitted()
	}
	return err
}

// queued goes on from an attempt to queue a listed member.
func (m *member) queued(ctx context.Context, err error) error {
	switch {
	case err == errs.ErrQueueFull:
		return m.overflow(ctx)
	case err != nil:
		return m.withdraw(err)
	case m.round.stopped.Load(): // CancelQueued may have come too early for it
		m.task.Cancel()
	}
	return nil
}

// GoSpare adds a spare member for a running one, and returns its task unless it was
// refused. Like Fail, it is for a group that is waited for only once, and has no limit.
func (g *Group) GoSpare(caller *task.Task, fn task.Func) *task.Task {
	scope, err := g.first.enter(caller)
	if err != nil {
		return nil
	}
	m := g.first.newMember(fn)
	m.task.BindMember(caller, g.scheduler.Host().Locate(caller), scope)
	m.task.Inherit(caller)
	m.task.MarkSpare()
	if m.list(); m.queued(caller, g.scheduler.Offer(&m.task, caller)) != nil {
		return nil
	}
	return &m.task
}

func (r *round) newMember(fn task.Func) *member {
	m := &member{round: r, fn: fn}
	m.task.Init(r.group.scheduler.Host(), m)
	m.task.StartClock()
	return m
}

// list lets waiters find a bound member, wherever it is or will be queued.
func (m *member) list() {
	g := m.round.group
	g.mu.Lock()
	m.round.queued.push(m)
	g.mu.Unlock()
	racy.Point()
	m.task.AlertWatchers()
}

// stage tries to leave a member in a stage, for an outside Wait to run.
func (r *round) stage(ctx context.Context, fn task.Func, scope *task.Task, first bool) bool {
	s := r.group.scheduler
	if first {
		if h := s.Host(); scope.Account() == h.Common() || h.Timed() || !s.Idle() {
			return false
		}
		r.staged.Store(true)
	}
	if !r.staged.Load() || !s.Queue().Stage(s.StageOf(scope.Account()), admit.Member{Ctx: ctx, Fn: fn}, scope, r, first) {
		return false
	}
	if racy.Point(); scope.Watched() || r.stopped.Load() { // they looked too early
		r.unstage()
	}
	return true
}

// NewMember implements admit.Group.
func (r *round) NewMember(ctx context.Context, fn task.Func, scope *task.Task) *task.Task {
	m := r.newMember(fn)
	m.task.BindMember(ctx, task.Site{}, scope)
	m.list()
	return &m.task
}

// enter counts one more member in the round's scope, or in a new one if that has
// finished, and returns the scope.
func (r *round) enter(caller *task.Task) (*task.Task, error) {
	// A round cannot be over while its scope is unfinished, so this needs no lock.
	if scope := r.scope.Load(); scope != nil && !r.stopped.Load() && scope.Adopt() {
		return scope, nil
	}
	g := r.group
	g.mu.Lock()
	defer g.mu.Unlock()
	scope := r.scope.Load()
	switch {
	case r.stopped.Load(), r != g.round.Load(): // refused with the failure, or a Wait came and went
		return nil, errs.ErrRetry
	case scope != nil && scope.Adopt():
		return scope, nil
	}
	var account *task.Account
	if maker := cmp.Or(g.site.Parent(), caller); maker != nil {
		account = maker.Account()
	} else {
		account = g.scheduler.FreeSeat()
	}
	scope = new(task.Task)
	scope.Init(g.scheduler.Host(), r)
	err := scope.OpenScope(g.ctx, g.site, caller, account)
	switch err {
	case nil:
		r.scope.Store(scope)
		r.queued.clear()
	case errs.ErrRetry:
		g.site = g.site.Outside()
	}
	return scope, err
}

// overflow deals with a member that found the queue full. Meanwhile an inside
// waiter can claim it, since that may be in the only seat that could make room.
func (m *member) overflow(ctx context.Context) error {
	g := m.round.group
	ctx, unblock := context.WithCancel(ctx)
	defer unblock()
	g.mu.Lock()
	m.unblock = unblock
	g.mu.Unlock()
	if m.task.Claimed() {
		unblock()
	}
	err := g.scheduler.Overflow(ctx, &m.task, m.withdraw)
	g.mu.Lock()
	m.unblock = nil
	g.mu.Unlock()
	if err == nil && (m.round.stopped.Load() || m.task.Expired() != nil) { // CancelQueued may have passed it by
		m.task.Cancel()
	}
	return err
}

// withdraw undoes enter for a member that the pool refused, and returns why. If a
// waiter has got to the member first, it is accepted after all.
func (m *member) withdraw(why error) (err error) {
	m.task.Withdraw(func() { // before the scope can finish, and so let Wait return
		err, m.fn = m.round.refuse(why), nil
		m.leaveSlot()
	})
	return err
}
