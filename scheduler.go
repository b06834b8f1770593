package magpie

import (
	"context"

	"github.com/magpie/magpie/internal/admit"
	"github.com/magpie/magpie/internal/task"
	"github.com/magpie/magpie/internal/wait"
)

// A scheduler is a Pool as the layers below see it: a group.Scheduler and a
// wait.Pool. The separate type keeps these methods out of the API.
type scheduler Pool

var _ wait.Pool = (*scheduler)(nil)

func (p *Pool) scheduler() *scheduler { return (*scheduler)(p) }
func (s *scheduler) pool() *Pool      { return (*Pool)(s) }

func (s *scheduler) Host() *task.Host                      { return &s.host }
func (s *scheduler) Queue() *admit.Queue                   { return &s.queue }
func (s *scheduler) Prompt() bool                          { return s.seats.Awake() && s.seats.HasFree() }
func (s *scheduler) Shrinking() bool                       { return s.seats.Shrinking() }
func (s *scheduler) Leave(a *task.Account)                 { s.pool().leave(localOf(a)) }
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
	if free := s.seats.Peek(); free != nil {
		return &free.Owner.(*local).account
	}
	return s.host.Common()
}

func (s *scheduler) Idle() bool { return !s.pool().hasWork() }

func (s *scheduler) Sit(ifIdle bool) *task.Account {
	if ifIdle {
		if s.queue.Flush(); s.pool().hasWork() {
			return nil
		}
	}
	if l := s.pool().takeSeat(); l != nil {
		return &l.account
	}
	return nil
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
