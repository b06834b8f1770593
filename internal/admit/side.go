package admit

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/magpie/magpie/internal/task"
)

// A sideList is a first-in, first-out list of accepted tasks that a lane serves
// besides its ring. They take no places.
type sideList struct {
	length atomic.Int32
	mu     sync.Mutex
	tasks  []*task.Task
}

func (l *Lane) pushSide(s *sideList, tasks []*task.Task) {
	if len(tasks) == 0 {
		return
	}
	if !l.queue.unusual.Load() {
		l.queue.unusual.Store(true)
	}
	s.mu.Lock()
	if len(s.tasks) == cap(s.tasks) {
		s.tasks = slices.DeleteFunc(s.tasks, (*task.Task).Claimed)
		s.tasks = slices.Grow(s.tasks, len(s.tasks)) // so that the next sweep is as far off
	}
	s.tasks = append(s.tasks, tasks...)
	s.length.Store(int32(len(s.tasks)))
	s.mu.Unlock()
	l.queue.announce()
}

// jump queues tasks ahead of the ring.
func (l *Lane) jump(tasks ...*task.Task) { l.pushSide(&l.ahead, tasks) }

// Advertise lets spare tasks, which are queued elsewhere, be taken after the lane's
// own work and before that of lower priorities.
func (l *Lane) Advertise(spares []*task.Task) { l.pushSide(&l.behind, spares) }

func (s *sideList) any() bool { return s.length.Load() > 0 }

// take claims the oldest task.
func (s *sideList) take(a *task.Account) (t *task.Task) {
	if !s.any() {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for t == nil && len(s.tasks) > 0 {
		if t, s.tasks[0], s.tasks = s.tasks[0], nil, s.tasks[1:]; !t.Claim(a) {
			t = nil
		}
	}
	s.length.Store(int32(len(s.tasks)))
	return t
}
