package admit

// A request that makes a small group and waits for it will most likely run the
// members itself, in a free seat. Passing them through the ring would have all
// such requests fight over its ends for nothing. So while nothing is queued,
// members first go to a stage, which belongs to that seat.
//
// A stage only delays a push. Whoever pushes anything else flushes every stage
// into the ring first, so order and the bound on places hold; and a searching
// worker flushes what it has seen twice, so a member starts with no waiter too.

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/magpie/magpie/internal/task"
)

// stageSize is how many members a stage holds. There are never more stages in use
// than an empty ring has room for.
const stageSize = 16

// A Stage holds the first members of one scope. The zero value is not in use.
type Stage struct {
	mu         sync.Mutex
	tasks      *[stageSize]*task.Task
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

// Stage adds a member to s and returns true, if s can take it. Nothing else may be queued.
func (q *Queue) Stage(s *Stage, t *task.Task) bool {
	s.mu.Lock()
	if !s.inUse {
		s.mu.Unlock()
		q.use(s)
		s.mu.Lock()
	}
	if s.head == s.tail {
		s.head, s.tail, s.seen = 0, 0, false
	}
	ok := s.inUse && s.tail < stageSize && (s.tail == 0 || s.holds(t.Parent())) && !q.config.Host.Closed()
	if ok {
		s.tasks[s.tail] = t
		s.tail++
		s.accepted++
	}
	if s.mu.Unlock(); ok {
		q.config.Notify()
	}
	return ok
}

func (s *Stage) holds(scope *task.Task) bool {
	return s.head < s.tail && s.tasks[s.head].Parent() == scope
}

func (s *Stage) pop() (t *task.Task) {
	t, s.tasks[s.head] = s.tasks[s.head], nil
	s.head++
	return t
}

func (q *Queue) use(s *Stage) {
	q.stages.mu.Lock()
	defer q.stages.mu.Unlock()
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.inUse && (len(q.stages.inUse)+1)*stageSize <= q.config.Size {
		if s.inUse = true; s.tasks == nil {
			s.tasks = new([stageSize]*task.Task)
		}
		q.stages.inUse = append(q.stages.inUse, s)
		q.stages.any.Store(true)
	}
}

// TakeStaged claims the oldest of scope's members in s, or returns nil.
func (s *Stage) TakeStaged(scope *task.Task, a *task.Account) (t *task.Task) {
	s.mu.Lock()
	for t == nil && s.holds(scope) {
		if t = s.pop(); !t.Claim(a) {
			t = nil
		}
	}
	s.mu.Unlock()
	return t
}

// TakeMember claims the task whose turn it is, if that is a member of scope.
func (q *Queue) TakeMember(scope *task.Task, a *task.Account) *task.Task {
	for l := q.Lane(Normal); !q.mixed(); {
		t, pos, _ := l.ring.Peek()
		if t == nil || t.Parent() != scope {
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

// FlushSeen is Flush for a searcher. It leaves alone the stages that have filled
// since the last call, and reports whether there are any.
func (q *Queue) FlushSeen() bool { return q.stages.any.Load() && q.flush(true) }

func (q *Queue) flush(onlySeen bool) (left bool) {
	all, normal := &q.stages, q.Lane(Normal)
	all.mu.Lock()
	defer all.mu.Unlock()
	all.inUse = slices.DeleteFunc(all.inUse, func(s *Stage) bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		if onlySeen && s.head < s.tail && !s.seen {
			s.seen = true
			return false
		}
		all.accepted += s.accepted
		for s.inUse, s.accepted = false, 0; s.head < s.tail; {
			if t := s.pop(); normal.push(Entry{Task: t}) == nil {
				all.accepted--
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
		return s.head < s.tail
	})
}

// count returns Tally.Staged. The caller holds the lock.
func (all *stages) count() uint64 {
	n := all.accepted
	for _, s := range all.inUse {
		s.mu.Lock()
		n += s.accepted
		s.mu.Unlock()
	}
	return n
}
