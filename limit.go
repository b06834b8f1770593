package magpie

// A group with a Limit has that many slots, and a member needs one to be queued.
// An inside member that finds none waits in the backlog, and is handed the slot
// of one that ends. An outside submitter waits for the baton, which wakes one of
// them at a time to look again.

import "context"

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
		m.round.queued.push(next)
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

// exposeBacklog lets ShutdownNow find the backlog until the scope has finished.
// The caller holds the lock.
func (r *round) exposeBacklog(g *Group, w *worker) {
	if r.exposed != r.scope {
		r.exposed = r.scope
		c := &canceller{cancel: func(error) { g.cancelQueued(r) }}
		w.cancellers.add(c)
		r.scope.onReady(func() { w.cancellers.remove(c) })
	}
}
