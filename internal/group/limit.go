package group

// A round with a limit has that many slots, and a member needs one to be queued.
// Those that find none stand in one line: an outside submitter in person, and an
// inside one by leaving its member there, accepted but held.

import (
	"context"
	"sync/atomic"

	"github.com/magpie/magpie/internal/errs"
	"github.com/magpie/magpie/internal/gate"
	"github.com/magpie/magpie/internal/task"
)

type slots struct {
	limit   int64
	taken   atomic.Int64
	line    gate.Line[*member]
	exposed atomic.Pointer[task.Task] // the latest scope through which an abort can find the line
}

func (s *slots) take() bool {
	for n := s.taken.Load(); n < s.limit; n = s.taken.Load() {
		if s.taken.CompareAndSwap(n, n+1) {
			return true
		}
	}
	return false
}

// Grant gives m a slot, and queues it if it was held.
func (s *slots) Grant(m *member) error {
	if m.hasSlot = s.take(); !m.hasSlot {
		return errs.ErrQueueFull
	}
	if m.heldFor != nil {
		m.list()
		m.round.group.scheduler.Release(&m.task, m.heldFor)
	}
	return nil
}

// takeSlot gives m a slot if one is free, or the caller may block for one. It may
// return ErrInside.
func (m *member) takeSlot(ctx context.Context, block bool) error {
	g := m.round.group
	s, host := m.round.slots, g.scheduler.Host()
	if m.hasSlot = s.line.Len() == 0 && s.take(); m.hasSlot || !block {
		return nil
	}
	caller := host.Parkers().NewOutsider()
	defer caller.Done()
	return s.line.Wait(s, m, caller.Parker, func() error {
		if m.round.stopped.Load() || host.Closed() {
			return errs.ErrShutdown // which a failure replaces
		}
		return caller.ParkUntil(ctx, g.ctx, host.Closing())
	})
}

// backlog accepts a member that has entered without a slot, and puts it in line.
func (m *member) backlog(a *task.Account) error {
	r, scope, scheduler := m.round, m.task.Parent(), m.round.group.scheduler
	if r.slots.exposed.Swap(scope) != scope {
		scope.OnAbort(r.CancelQueued)
	}
	if err := scheduler.Accept(a); err != nil {
		return m.withdraw(err)
	}
	m.heldFor = a
	if r.slots.line.Join(r.slots, m); r.stopped.Load() || scheduler.Host().Aborted() { // since m entered
		r.CancelQueued()
	}
	return nil
}

func (m *member) leaveSlot() {
	if m.hasSlot {
		s := m.round.slots
		s.taken.Add(-1)
		s.line.Admit(s)
	}
}
