package magpie

import (
	"cmp"
	"context"

	"github.com/magpie/magpie/internal/admit"
	"github.com/magpie/magpie/internal/seat"
	"github.com/magpie/magpie/internal/task"
)

// A scheduler is a Pool as a group.Scheduler. The type keeps these methods out of the API.
type scheduler Pool

func (p *Pool) scheduler() *scheduler { return (*scheduler)(p) }
func (s *scheduler) pool() *Pool      { return (*Pool)(s) }

func (s *scheduler) Host() *task.Host                      { return &s.host }
func (s *scheduler) Queue() *admit.Queue                   { return &s.queue }
func (s *scheduler) Prompt() bool                          { return s.seats.Awake() && s.seats.HasFree() }
func (s *scheduler) Shrinking() bool                       { return s.seats.Shrinking() }
func (s *scheduler) Leave(a *task.Account)                 { s.seats.Leave(&localOf(a).seat) }
func (s *scheduler) StageOf(a *task.Account) *admit.Stage  { return &localOf(a).stage }
func (s *scheduler) HasInsideWork(a *task.Account) bool    { return s.pool().hasInsideWork(localOf(a)) }
func (s *scheduler) Parallelism() int                      { return max(s.seats.Size(), s.config.MaxWorkers) }
func (s *scheduler) Refuse(err error) error                { return s.pool().refuse(err) }
func (s *scheduler) Accept(a *task.Account) error          { return dequeOf(a).accept(nil) }
func (s *scheduler) Release(t *task.Task, a *task.Account) { dequeOf(a).release(t) }

func (s *scheduler) Submit(ctx context.Context, t *task.Task, b task.Body) error {
	t.Init(&s.host, b)
	return s.pool().submit(ctx, t, false, nil, neverShed)
}

func (s *scheduler) FreeSeat() *task.Account {
	return cmp.Or(accountOf(s.seats.Peek()), s.host.Common())
}
func (s *scheduler) Idle() bool { return !s.pool().hasWork() }

func (s *scheduler) Sit(ifIdle bool) *task.Account {
	if ifIdle {
		if s.queue.Flush(); !s.Idle() {
			return nil
		}
	}
	return accountOf(s.seats.Take())
}

func accountOf(s *seat.Seat) *task.Account {
	if s == nil {
		return nil
	}
	return &s.Owner.(*local).account
}

func (s *scheduler) Offer(t, caller *task.Task) error {
	if caller != nil {
		return s.pool().admitInside(t, caller)
	}
	return s.queue.Lane(0).Push(admit.Entry{Task: t})
}

func (s *scheduler) Overflow(ctx context.Context, t *task.Task, refuse func(error) error) error {
	return s.pool().overflow(s.queue.Lane(0), admit.Entry{Ctx: ctx, Task: t}, s.config.WhenFull, refuse)
}

func (s *scheduler) ClaimNewest(a *task.Account, kin *task.Lineage) *task.Task {
	return dequeOf(a).takeNewest(a, kin)
}

func (s *scheduler) Search(a *task.Account, kin *task.Lineage, all bool) []*task.Task {
	return localOf(a).search(kin, all)
}
