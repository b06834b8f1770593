package magpie

import (
	"github.com/magpie/magpie/internal/admit"
	"github.com/magpie/magpie/internal/errs"
	"github.com/magpie/magpie/internal/seat"
	"github.com/magpie/magpie/internal/task"
)

// A FullPolicy says what becomes of an outside task that finds the queue full.
// Inside work, [Pool.TryGo] and [TrySubmit] ignore it.
type FullPolicy int

const (
	// Block waits for room, the end of the context, or shutdown. Blocked
	// submitters are admitted in the order they came.
	Block FullPolicy = iota
	// Reject refuses the task with [ErrQueueFull].
	Reject
	// DropOldest evicts the oldest queued task of the same priority, whose
	// outcome is [ErrDropped].
	DropOldest
	// CallerRuns runs the task on the submitter's goroutine.
	CallerRuns

	fullPolicies // their number
)

// overflow applies a policy to an entry that found its lane full. If the entry is
// not accepted, even because a hook exits the goroutine, overflow calls refuse.
func (p *Pool) overflow(l *admit.Lane, e admit.Entry, policy FullPolicy, refuse func(error) error) (err error) {
	err = ErrGoexit
	defer func() {
		if err != nil {
			err = refuse(err)
		}
	}()
	// Every policy has the room that free seats and dead entries make. A submitter
	// that can block may leave the free seats to their workers.
	canBlock := policy == Block && e.Ctx.Err() == nil
	l.Spin(canBlock)
	if full := p.makeRoom(l, e, !canBlock); full != ErrQueueFull {
		return full
	}
	switch policy {
	case Block:
		if full := l.Await(e); full != errs.ErrInside {
			return full
		}
		return p.admitInside(l.TaskOf(e), p.host.Anonymous())
	case DropOldest:
		for {
			l.EvictOldest(func(*task.Task) bool { return true })
			if full := l.Push(e); full != ErrQueueFull {
				return full
			}
		}
	case CallerRuns:
		t, a := l.TaskOf(e), p.host.Common()
		if !t.IsMember() && t.Attach(nil, a) != nil {
			return ErrShutdown
		}
		if err = nil; t.ClaimUnqueued(a) {
			p.host.Anonymous().Share().Run(t)
		}
		return nil
	}
	return ErrQueueFull
}

// makeRoom pushes e if that takes no more than clearing away tasks that will never
// run or, with useSeats, handing tasks to seats that no worker has reached yet.
func (p *Pool) makeRoom(l *admit.Lane, e admit.Entry, useSeats bool) error {
	for {
		moved := l.ClearDead() || useSeats && p.seats.Hand(p.fillSeat)
		if err := l.Push(e); err != ErrQueueFull || !moved {
			return err
		}
	}
}

func (p *Pool) fillSeat(s *seat.Seat) bool {
	l := s.Owner.(*local)
	l.handed = p.queue.Take(&l.account)
	return !l.handed.None()
}
