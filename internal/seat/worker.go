package seat

// A worker is seated, searching or asleep. Waking one is slow, so Notify does it
// only if nobody is searching and a seat is free. Whoever makes one of those
// conditions true therefore takes a second look at the queues:
//
//   - a searcher that gives up, after it has stopped counting as one;
//   - a searcher that has found a task, likewise;
//   - anyone who leaves a seat, after freeing it.
//
// A submitter queues its task and then reads the conditions. Each side writes
// before it reads, and Go's atomics are sequentially consistent, so either the
// submitter wakes a worker or a second look finds the task. The model in
// internal/model checks this exhaustively.

import (
	"time"

	"github.com/magpie/magpie/internal/racy"
)

// A Worker is the state of a worker goroutine that concerns its Set.
type Worker struct {
	set    *Set
	wakeUp chan bool // true to search, false to leave
	index  int       // in set.sleepers, or -1; guarded by the set's lock
	spinner
}

func (w *Worker) run() {
	if w.await(false) {
		w.set.config.Work(w)
	}
}

// Notify makes sure that a worker will look for the task that was just queued.
func (s *Set) Notify() {
	if s.canWake.Load() {
		s.wakeOne()
	}
}

// NotifyIfWork is Notify for a caller that does not know whether a task is queued.
func (s *Set) NotifyIfWork() {
	if s.canWake.Load() && s.searching.Load() == 0 && s.config.HasWork() {
		s.wakeOne()
	}
}

// wakeOne wakes a worker for a free seat, unless one is searching.
func (s *Set) wakeOne() {
	if s.searching.Load() > 0 {
		return
	}
	s.mu.Lock()
	if s.searching.Load() == 0 {
		if s.growIfFull(); s.peek() != nil {
			s.wake()
		}
	}
	s.unlock()
}

// wake turns the latest sleeper, whose cache is warmest, into a searcher. That
// also leaves the earliest to reach IdleTimeout.
// The caller holds the lock, as for the two methods below.
func (s *Set) wake() {
	if n := len(s.sleepers); n > 0 {
		w := s.sleepers[n-1]
		s.searching.Add(1)
		s.waking.Add(1)
		s.removeSleeper(w)
		w.wakeUp <- true
	}
}

func (s *Set) addSleeper(w *Worker) {
	w.index = len(s.sleepers)
	s.sleepers = append(s.sleepers, w)
}

func (s *Set) removeSleeper(w *Worker) {
	if last := pop(&s.sleepers); last != w {
		s.sleepers[w.index], last.index = last, w.index
	}
	w.index = -1
}

// StartSearching is called by a seated worker before it leaves its seat. If it has
// just woken a goroutine, that is most likely waiting for the worker's processor.
func (w *Worker) StartSearching(woke bool) {
	w.inTheWay = woke
	w.set.searching.Add(1)
}

// StopSearching is called by a searcher that has found a seat and a task.
func (w *Worker) StopSearching() {
	w.found()
	racy.Point()
	w.set.searching.Add(-1)
	w.set.NotifyIfWork() // the second look
}

// Sit takes a seat, if it can, and calls find to get a task for it. If that returns
// false, it leaves the seat again.
func (w *Worker) Sit(find func(*Seat) bool) {
	s := w.set
	s.seating.Lock()
	defer s.seating.Unlock()
	seat := s.takeHanded() // before any other, since nobody else will be woken for it
	if seat == nil {
		seat = s.Take()
	}
	if seat != nil && !find(seat) {
		s.Leave(seat)
	}
}

func (s *Set) takeHanded() *Seat {
	if s.handedOut.Load() == 0 {
		return nil
	}
	s.mu.Lock()
	defer s.unlock()
	if len(s.handed) == 0 {
		return nil
	}
	return pop(&s.handed)
}

// Sleep blocks a searcher until it should search again, and returns true. If it
// returns false, the worker has left the set and its goroutine must end.
func (w *Worker) Sleep() bool {
	s := w.set
	racy.Point()
	s.mu.Lock()
	if len(s.handed) > 0 {
		s.unlock()
		return true
	}
	if s.addSleeper(w); s.workers > s.seats {
		s.dismiss(w)
	}
	grown := s.seats > s.Size()
	s.unlock()
	s.searching.Add(-1)
	racy.Point()
	s.NotifyIfWork() // the second look
	return w.await(grown)
}

func (w *Worker) await(timed bool) bool {
	for timed {
		select {
		case search := <-w.wakeUp:
			return w.woken(search)
		case <-time.After(w.set.config.IdleTimeout):
			timed = w.expire()
			w.set.NotifyIfWork() // a searcher may have been about to take the retired seat
		}
	}
	return w.woken(<-w.wakeUp)
}

// woken returns search. If that is false, it is the worker's last act.
func (w *Worker) woken(search bool) bool {
	s := w.set
	if w.inTheWay = false; search {
		s.waking.Add(-1)
		return true
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.live--; s.live == 0 {
		close(s.stopped)
	}
	return false
}
