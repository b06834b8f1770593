package magpie

// This file is a member's way into a group and out again.

import "context"

type member struct {
	task    task
	fn      func(context.Context) error
	group   *Group
	round   *round
	next    *member // in a memberList; guarded by the group's lock
	hasSlot bool    // written under the group's lock, before the member is queued
}

func (m *member) run(ctx context.Context) error { return m.fn(ctx) }

func (m *member) ended(t *task, o outcome) {
	m.fn = nil
	defer m.leaveSlot(t.worker)
	if o != succeeded {
		m.group.fail(m.round, t.err, !m.group.config.KeepGoing)
	}
}

// add submits a member. It returns the round that took or refused it.
func (g *Group) add(ctx context.Context, fn func(context.Context) error) (*round, error) {
	m := &member{group: g, fn: fn}
	t := &m.task
	t.pool, t.body = g.pool, m
	t.startClock()
	caller, _ := g.pool.caller(ctx)

	g.mu.Lock()
	if err := m.enter(ctx, caller == nil); err != nil {
		g.passBaton()
		g.mu.Unlock()
		return m.round, err
	}
	err := m.acceptInside(caller)
	toRing := err == errOutside && caller == nil
	if toRing {
		m.round.outside.dropClaimed()
		m.round.outside.push(m)
	}
	g.mu.Unlock()

	if toRing {
		racy()
		err = g.pool.enqueue(ctx, entry{ctx: t}, Normal, g.pool.config.WhenFull)
	}
	switch {
	case err == nil || !m.withdraw():
		return m.round, nil
	case err == errOutside:
		return g.add(ctx, fn)
	}
	return m.round, err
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
	return nil
}

// acceptInside queues or backlogs m as inside work. It returns errOutside if no
// unfinished task vouches for that. The caller holds the lock.
func (m *member) acceptInside(caller *task) error {
	g, r := m.group, m.round
	if caller == nil {
		caller = r.scope.parent // whoever waits for the group's maker must find m
	}
	if caller == nil && !g.pool.closed.Load() {
		caller = r.waiter
	}
	switch {
	case caller == nil:
		return errOutside
	case m.hasSlot || g.config.Limit == 0:
		return caller.worker.accept(&m.task, caller, nil)
	}
	err := caller.worker.accept(nil, caller, nil)
	if err == nil {
		r.backlog.push(m)
	}
	return err
}

// withdraw undoes enter for a member that the pool refused. It fails if a waiter
// or a failure has got to the member first, which makes it accepted after all.
func (m *member) withdraw() bool {
	p := m.group.pool
	p.visitors.Add(1)
	defer p.endVisit()
	if !m.task.claim() {
		p.unqueued.Add(1)
		return false
	}
	m.fn, m.task.body = nil, nil
	m.leaveSlot(p.common)
	m.task.parent.release().finish(p.common)
	return true
}

// leaveSlot hands m's slot, if it has one, to the backlog or a blocked submitter.
func (m *member) leaveSlot(w *worker) {
	if !m.hasSlot {
		return
	}
	g := m.group
	g.mu.Lock()
	defer g.mu.Unlock()
	if next := m.round.backlog.pop(); next != nil {
		next.hasSlot = true
		w.requeue(&next.task)
		return
	}
	m.round.slots--
	g.passBaton()
}

// awaitBaton blocks until it is worth looking for a slot again. The caller holds
// the lock, which is released meanwhile, and must pass the baton on unless it
// takes the last slot or finds none.
func (g *Group) awaitBaton(ctx context.Context) error {
	if g.baton == nil {
		g.baton = make(chan struct{}, 1)
	}
	g.mu.Unlock()
	defer g.mu.Lock()
	select {
	case <-g.baton:
	case <-g.ctx.Done():
	case <-g.pool.closing:
		return ErrShutdown
	case <-ctx.Done():
		return contextError(ctx)
	}
	return nil
}

// passBaton is called with the lock held.
func (g *Group) passBaton() {
	select {
	case g.baton <- struct{}{}:
	default:
	}
}

// A memberList is a first-in, first-out list. A member is in at most one.
type memberList struct{ first, last *member }

func (l *memberList) push(m *member) {
	if l.first == nil {
		l.first = m
	} else {
		l.last.next = m
	}
	l.last = m
}

func (l *memberList) pop() *member {
	m := l.first
	if m != nil {
		if l.first, m.next = m.next, nil; l.first == nil {
			l.last = nil
		}
	}
	return m
}

// dropClaimed keeps a list of members that start in order no longer than their queue.
func (l *memberList) dropClaimed() {
	for l.first != nil && l.first.task.is(isClaimed) {
		l.pop()
	}
}
