package admit

// A request that makes a small group and waits for it will most likely run the
// members itself, in a free seat. Passing them through the ring would have all
// such requests fight over its ends for nothing. So while nothing is queued,
// members first go to a stage, which belongs to that seat, and have no Task yet.
//
// A stage only delays a push. Whoever pushes anything else flushes every stage
// into the ring first, so order and the bound on places hold; and a searching
// worker flushes what it has seen twice, so a member starts with no waiter too.

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/magpie/magpie/internal/park"
	"github.com/magpie/magpie/internal/task"
)

// stageSize is how many members a stage holds. There are never more stages in use
// than an empty ring has room for.
const stageSize = 16

// A Member is a function that a scope has adopted.
type Member struct {
	Ctx context.Context
	Fn  task.Func
}

// A Group makes the task of a member that leaves its stage for the ring.
type Group interface {
	NewMember(ctx context.Context, fn task.Func, scope *task.Task) *task.Task
}

// A Stage holds the first members of one scope. The zero value is not in use.
type Stage struct {
	mu         sync.Mutex
	scope      *task.Task // nil while the stage is empty
	group      Group
	members    *[stageSize]Member
	head, tail int
	inUse      bool
	seen       bool   // by a searcher, since the stage was last empty
	accepted   uint64 // since it came into use
}

type stages struct {
	any      atomic.Bool // whether inUse is not empty
	mu       sync.Mutex
	inUse    []*Stage
	accepted uint64 // by stages that are no longer in use, less what was pushed
}

// Stage adds a member to s and returns true, if s holds its siblings and has room.
// With first, which says that nothing is queued, s may also be empty.
func (q *Queue) Stage(s *Stage, m Member, scope *task.Task, g Group, first bool) bool {
	s.mu.Lock()
	if first && !s.inUse {
		s.mu.Unlock()
		q.use(s)
		s.mu.Lock()
	}
	ok := s.inUse && s.tail < stageSize && (first && s.scope == nil || s.scope == scope) && !q.config.Host.Closed()
	if ok {
		if s.members[s.tail] = m; s.scope == nil {
			s.scope, s.group, s.seen = scope, g, false
		}
		s.tail++
		s.accepted++
	}
	if s.mu.Unlock(); ok {
		q.config.Seats.Notify()
	}
	return ok
}

func (s *Stage) pop() (m Member) {
	m, s.members[s.head] = s.members[s.head], m
	if s.head++; s.head == s.tail {
		s.scope, s.group, s.head, s.tail = nil, nil, 0, 0
	}
	return m
}

func (q *Queue) use(s *Stage) {
	q.stages.mu.Lock()
	defer q.stages.mu.Unlock()
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.inUse && (len(q.stages.inUse)+1)*stageSize <= q.config.Size {
		if s.inUse = true; s.members == nil {
			s.members = new([stageSize]Member)
		}
		q.stages.inUse = append(q.stages.inUse, s)
		q.stages.any.Store(true)
	}
}

// Take removes the oldest of scope's members, and returns how many there were.
func (s *Stage) Take(scope *task.Task) (m Member, n int) {
	s.mu.Lock()
	if s.scope == scope {
		n = s.tail - s.head
		m = s.pop()
	}
	s.mu.Unlock()
	return m, n
}

// TakeMember claims the task whose turn it is, if that is a member of scope.
func (q *Queue) TakeMember(scope *task.Task, a *task.Account) *task.Task {
	for l := q.Lane(0); !q.mixed(); {
		pos := l.ring.Head()
		t, _, ok := l.ring.Peek(pos)
		if !ok || t == nil || t.Parent() != scope {
			break
		}
		if !l.claim(l.ring.PopAt(pos), a).None() {
			return t
		}
	}
	return nil
}

// Flush moves every staged task to the ring.
func (q *Queue) Flush() {
	if q.stages.any.Load() {
		q.flush(false)
	}
}

// FlushStale is Flush for a searcher. It leaves alone the stages that have filled since
// the last call. If there are any, it gives their callers some microseconds to come and
// run the members, unless there is other work.
func (q *Queue) FlushStale(hasWork func() bool) {
	if q.stages.any.Load() && q.flush(true) {
		for i := 0; i < 64 && !hasWork(); i++ {
			park.Pause(1)
		}
	}
}

func (q *Queue) flush(onlySeen bool) (left bool) {
	all := &q.stages
	defer q.config.Seats.NotifyIfWork()
	all.mu.Lock()
	defer all.mu.Unlock()
	all.inUse = slices.DeleteFunc(all.inUse, func(s *Stage) bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		if onlySeen && s.scope != nil && !s.seen {
			s.seen = true
			return false
		}
		all.accepted += s.accepted
		for s.inUse, s.accepted = false, 0; s.scope != nil; {
			g, scope := s.group, s.scope
			m := s.pop()
			if t := g.NewMember(m.Ctx, m.Fn, scope); q.normal.ring.Push(Entry{Task: t}) == nil {
				all.accepted--
				q.arrived.Store(true)
			} else { // a push or Close raced with Stage
				q.config.Spill(t)
			}
		}
		return true
	})
	all.any.Store(len(all.inUse) > 0)
	return len(all.inUse) > 0
}

// HasStaged reports whether Flush would find a task.
func (q *Queue) HasStaged() bool {
	if !q.stages.any.Load() {
		return false
	}
	q.stages.mu.Lock()
	defer q.stages.mu.Unlock()
	return slices.ContainsFunc(q.stages.inUse, func(s *Stage) bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		return s.scope != nil
	})
}

// count returns how many tasks stages have accepted and not pushed. The caller holds the lock.
func (all *stages) count() uint64 {
	n := all.accepted
	for _, s := range all.inUse {
		s.mu.Lock()
		n += s.accepted
		s.mu.Unlock()
	}
	return n
}
