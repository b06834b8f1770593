package seat

import (
	"context"

	"github.com/magpie/magpie/internal/errs"
)

// Resize adds seats at once, and retires surplus ones as they become free.
func (s *Set) Resize(size int) {
	s.mu.Lock()
	if !s.stopping {
		s.resize(size)
	}
	s.unlock()
	s.NotifyIfWork()
	s.config.Left()
}

// Size returns the size that was last set.
func (s *Set) Size() int { return int(s.size.Load()) }

// Stop retires every seat for good. It returns false if it has been called before.
func (s *Set) Stop() bool {
	s.mu.Lock()
	defer s.unlock()
	first := !s.stopping
	s.stopping, s.config.Max = true, 0
	s.resize(0)
	return first
}

// AwaitStop returns nil once the last worker has left, or else the error of ctx when that ends.
func (s *Set) AwaitStop(ctx context.Context) error {
	select {
	case <-s.stopped:
	case <-ctx.Done():
		select {
		case <-s.stopped:
		default:
			return errs.FromContext(ctx)
		}
	}
	return nil
}

// Shrinking reports whether whoever is in a seat should leave it after this task.
func (s *Set) Shrinking() bool { return s.surplus.Load() > 0 }

func (s *Set) resize(size int) {
	for s.size.Store(int32(size)); s.seats < size; {
		s.grow()
	}
	s.surplus.Store(int32(s.seats - size))
	s.shrink()
}

func (s *Set) growIfFull() {
	if s.seats < s.config.Max && s.peek() == nil {
		s.grow()
	}
}

// grow adds a free seat, and a sleeping worker unless one is to spare.
func (s *Set) grow() {
	if len(s.retired) == 0 {
		s.retired = append(s.retired, s.config.NewSeat())
	}
	s.list(pop(&s.retired))
	if s.seats++; s.workers < s.seats {
		s.workers++
		s.live++
		w := &Worker{set: s, wakeUp: make(chan bool, 1)}
		s.addSleeper(w)
		go w.run()
	}
}

// shrink retires free seats while there are too many. If that is not enough, no
// seat is left in the list, so the next one to be left comes here too.
func (s *Set) shrink() {
	for s.Shrinking() && s.retireSeat() {
		if len(s.sleepers) > 0 { // or else a searcher leaves in place of sleeping
			s.dismiss(s.sleepers[0])
		}
	}
}

func (s *Set) retireSeat() bool {
	seat := s.take()
	if seat == nil {
		return false
	}
	seat.state.Store(retired)
	s.retired = append(s.retired, seat)
	s.seats--
	s.surplus.Store(max(s.surplus.Load()-1, 0))
	return true
}

func (s *Set) dismiss(w *Worker) {
	s.workers--
	s.removeSleeper(w)
	w.wakeUp <- false
}

// expire dismisses a sleeper that has reached IdleTimeout, if it can be spared.
// It reports whether the sleeper should try again later.
func (w *Worker) expire() (again bool) {
	s := w.set
	s.mu.Lock()
	defer s.unlock()
	if w.index < 0 || s.seats <= s.Size() {
		return false
	}
	if !s.retireSeat() { // callers are in all the seats that workers are not
		return true
	}
	s.dismiss(w)
	return false
}
