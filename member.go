package magpie

// This file is a member's way into a group and out again.

import (
	"cmp"
	"context"
)

type member struct {
	task    task
	fn      func(context.Context) error
	group   *Group
	round   *round
	next    *member // in a memberList
	hasSlot bool    // written under the group's lock, before the member is queued

	unblock context.CancelFunc // ends the submitter's wait for room, if it found none
}

func (m *member) run(ctx context.Context) error { return m.fn(ctx) }

func (m *member) ended(t *task, o outcome) {
	m.fn = nil
	defer m.leaveSlot(t.worker)
	if o != succeeded {
		m.group.fail(m.round, t.err, !m.group.config.KeepGoing)
	}
}

// add submits a member. It returns errOutside if it should be called again.
func (g *Group) add(ctx context.Context, fn func(context.Context) error) error {
	m := &member{group: g, fn: fn}
	m.task.pool, m.task.body = g.pool, m
	m.task.startClock()
	caller, _ := g.pool.caller(ctx)

	g.mu.Lock()
	if err := m.enter(ctx, caller == nil); err != nil {
		defer g.mu.Unlock()
		g.passBaton()
		return g.refuse(m.round, err)
	}
	err := m.place(caller)
	if err == ErrQueueFull {
		ctx, m.unblock = context.WithCancel(ctx)
		defer m.unblock()
	}
	g.mu.Unlock()
	racy()
	if err == ErrQueueFull {
		err = m.overflow(ctx)
	} else if err != nil {
		err = m.withdraw(err)
	}
	return err
}

// enter makes m a subtask of the group's scope, with a slot if it needs one and
// can have one. An outside caller waits for that. The caller holds the lock.
func (m *member) enter(ctx context.Context, outside bool) error {
	g, limit := m.group, m.group.config.Limit
	for m.round = g.current(); ; {
		if m.round.stopped {
			return m.round.errs[0]
		}
		if m.round != g.current() { // a Wait came and went while the caller was blocked
			m.round = g.current()
			continue
		}
		if err := contextError(g.ctx); err != nil {
			return err
		}
		if !outside || limit == 0 || m.round.slots < limit {
			break
		}
		if err := g.awaitBaton(ctx); err != nil {
			return err
		}
	}
	r := m.round
	if err := r.adopt(g); err != nil {
		return err
	}
	if g.pool.owns(ctx) {
		ctx = asTask(ctx).ctx
	}
	m.task.bindUnder(r.scope, ctx, generation/2)
	if m.hasSlot = r.slots < limit; m.hasSlot {
		if r.slots++; r.slots < limit {
			g.passBaton()
		}
	}
	return nil
}

// adopt counts one more member in the round's scope, or in a new one if that
// has finished. The caller holds the lock.
func (r *round) adopt(g *Group) error {
	if r.scope != nil && r.scope.adopt() {
		return nil
	}
	scope := &task{pool: g.pool, worker: g.pool.common}
	scope.state.Store(uint64(isClaimed | isEnded | state(noOutcome)<<outcomeShift | oneSubtask))
	for {
		_, parent := g.pool.caller(g.ctx)
		scope.bind(g.ctx, parent, generation/2)
		if parent == nil {
			break
		}
		if scope.tooDeep() {
			return ErrTooDeep
		}
		if parent.adopt() {
			scope.worker = parent.worker
			break
		}
	}
	r.scope = scope
	r.queued.clear()
	return nil
}

// place puts m in a deque, the shared queue or the backlog. It returns errOutside
// if the caller's task has just finished. The caller holds the lock.
//
// After ErrQueueFull it must call overflow. Meanwhile an inside waiter can claim
// m, since its own worker may be the only one that could make room. The pool has
// not counted m yet, so a visit keeps shutdown from trusting the counts.
func (m *member) place(caller *task) (err error) {
	g, r, t := m.group, m.round, &m.task
	caller = cmp.Or(caller, r.scope.parent) // whoever waits for the group's maker must find m
	switch {
	case caller == nil:
		err = g.pool.queue.slot(Normal).Load().push(t.entry())
		if err == ErrQueueFull && !g.pool.beginVisit() {
			err = ErrShutdown
		}
		if err != ErrShutdown {
			r.queued.push(m)
			t.alertHelpers()
		}
	case m.hasSlot || g.config.Limit == 0:
		if err = caller.worker.accept(t, caller, nil); err == nil {
			r.queued.push(m)
		}
	default:
		r.exposeBacklog(g, caller.worker)
		if err = caller.worker.accept(nil, caller, nil); err == nil {
			r.backlog.push(m)
		}
	}
	return err
}

// overflow applies the pool's policy to a member that found the queue full.
func (m *member) overflow(ctx context.Context) error {
	p, e := m.group.pool, m.task.entry()
	defer p.endVisit()
	returned := false
	defer func() {
		if !returned { // the hook of a task that was cleared away exited the goroutine
			_ = m.withdraw(ErrGoexit)
		}
	}()
	err := p.queue.slot(Normal).Load().overflow(ctx, e, p.config.WhenFull)
	returned = true
	if err == ErrQueueFull && p.config.WhenFull == CallerRuns {
		err = p.runOnCaller(e)
	}
	if err != nil {
		err = m.withdraw(err)
	}
	return err
}

// withdraw undoes enter for a member that the pool refused, and returns why. If a
// waiter or a failure has got to the member first, it is accepted after all.
func (m *member) withdraw(why error) error {
	g, p := m.group, m.group.pool
	p.visitors.Add(1)
	defer p.endVisit()
	if !m.task.claim() {
		p.unqueued.Add(1)
		return nil
	}
	if why != errOutside { // before the release, which lets Wait return
		g.mu.Lock()
		if m.round.stopped {
			why = m.round.errs[0]
		}
		why = g.refuse(m.round, why)
		g.mu.Unlock()
	}
	m.fn, m.task.body = nil, nil
	m.leaveSlot(p.common)
	m.task.parent.release().finish(p.common)
	return why
}
