package magpie

import (
	"context"

	"github.com/magpie/magpie/internal/admit"
	"github.com/magpie/magpie/internal/task"
)

// A scheduler is a Pool as a group.Scheduler, which is all that groups, loops,
// streams and recursion see of it. The separate type keeps these methods out of the API.
type scheduler Pool

func (p *Pool) scheduler() *scheduler { return (*scheduler)(p) }
func (s *scheduler) pool() *Pool      { return (*Pool)(s) }

func (s *scheduler) Host() *task.Host                      { return &s.host }
func (s *scheduler) Parallelism() int                      { return max(int(s.size.Load()), s.config.MaxWorkers) }
func (s *scheduler) Refuse(err error) error                { return s.pool().refuse(err) }
func (s *scheduler) Accept(a *task.Account) error          { return localOf(a).home.accept(nil) }
func (s *scheduler) Release(t *task.Task, a *task.Account) { localOf(a).home.release(t) }

func (s *scheduler) Submit(ctx context.Context, t *task.Task, b task.Body) error {
	t.Init(&s.host, b)
	return s.pool().submit(ctx, t, false, nil, queued)
}

func (s *scheduler) FreeSeat() *task.Account {
	if free := s.seats.Peek(); free != nil {
		return &free.Owner.(*local).account
	}
	return s.host.Common()
}

func (s *scheduler) Offer(t, caller *task.Task) error {
	p := s.pool()
	if caller == nil {
		l := localOf(t.Parent().Account())
		if l != p.common && l.seat.Vacant() && !p.hasWork() && p.queue.Stage(&l.stage, t) {
			return nil
		}
	}
	return p.offer(admit.Entry{Task: t}, caller, Normal)
}

func (s *scheduler) Overflow(ctx context.Context, t *task.Task, refuse func(error) error) error {
	p := s.pool()
	return p.overflow(ctx, p.lane(Normal), admit.Entry{Task: t}, p.config.WhenFull, refuse)
}

func (s *scheduler) ClaimNewest(a *task.Account, kin *task.Lineage) *task.Task {
	return localOf(a).home.takeNewest(a, kin)
}

func (s *scheduler) Search(a *task.Account, kin *task.Lineage) []*task.Task {
	return localOf(a).search(kin)
}
