// Package seat limits how many functions execute at once, and wakes a worker
// when there is both a task and a seat for it.
//
// A seat is the right to execute. There is one worker goroutine for each seat,
// but neither belongs to the other: a worker sits only while it has work, so a
// caller that arrives first can take the seat and spare both a hand-over.
//
// The package knows nothing of queues. Its user says whether there is work.
package seat

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/magpie/magpie/internal/park"
	"github.com/magpie/magpie/internal/racy"
)

// A Seat is the right to execute one function at a time.
type Seat struct {
	Owner any // what the package's user keeps for this seat
	state atomic.Uint32
}

// The states of a seat. One that is taken by way of the hint stays in the list of
// free seats until somebody meets it there, so that a caller who takes and leaves
// the same seat over and over writes nothing that other processors read.
const (
	retired uint32 = iota // also the state of a new seat
	free
	takenListed
	taken
)

// Vacant reports whether nobody is in the seat.
func (s *Seat) Vacant() bool { return s.state.Load() <= free }

// Config is what a Set needs of its user.
type Config struct {
	Max         int           // the set grows up to this size on demand
	IdleTimeout time.Duration // after which it shrinks again
	NewSeat     func() *Seat  // called under the set's lock
	Work        func(*Worker) // a worker's goroutine; it starts by searching
	Left        func()        // is called when a seat has been left or retired
	HasWork     func() bool   // whether a task is queued that a searcher could take
}

// A Set is the seats of one pool, and their workers.
type Set struct {
	config  Config
	stopped chan struct{}
	hint    sync.Pool // of *Seat: the one that this processor left last

	// Copies of the fields below, for reading without the lock.
	listed, unlisted, surplus, handedOut atomic.Int32
	canWake                              atomic.Bool
	_                                    park.Pad

	searching atomic.Int32 // workers that are awake and have no seat
	waking    atomic.Int32 // those of them that have not had a processor yet
	_         park.Pad

	seating  sync.Mutex // makes one step of taking a seat and finding its first task; see Hand
	mu       sync.Mutex
	size     atomic.Int32 // the last Resize, or zero after Stop; written under mu
	stopping bool
	seats    int       // that are not retired
	workers  int       // that have not been told to leave; at least seats
	live     int       // goroutines
	free     []*Seat   // in state free or takenListed
	handed   []*Seat   // taken on behalf of the next worker to search
	retired  []*Seat   // for reuse
	sleepers []*Worker // the latest last
}

// Init prepares an empty set.
func (s *Set) Init(c Config) { s.config, s.stopped = c, make(chan struct{}) }

// unlock brings the copies up to date, and releases the lock.
func (s *Set) unlock() {
	update(&s.listed, len(s.free))
	update(&s.unlisted, s.seats-len(s.free))
	update(&s.handedOut, len(s.handed))
	if can := len(s.free) > 0 && len(s.sleepers) > 0 || s.seats < s.config.Max; s.canWake.Load() != can {
		s.canWake.Store(can)
	}
	s.mu.Unlock()
}

func update(word *atomic.Int32, n int) {
	if word.Load() != int32(n) {
		word.Store(int32(n))
	}
}

// HasFree reports, cheaply, that a seat may be free.
func (s *Set) HasFree() bool { return s.listed.Load() > 0 }

// Take takes a free seat, or returns nil.
func (s *Set) Take() *Seat {
	if s.listed.Load() == 0 {
		return nil
	}
	if seat, ok := s.hint.Get().(*Seat); ok && seat.state.CompareAndSwap(free, takenListed) {
		return seat
	}
	s.mu.Lock()
	defer s.unlock()
	return s.take()
}

// Peek returns the seat that Take would, without taking it.
func (s *Set) Peek() *Seat {
	if s.listed.Load() == 0 {
		return nil
	}
	if seat, ok := s.hint.Get().(*Seat); ok && seat.state.Load() == free {
		s.hint.Put(seat)
		return seat
	}
	s.mu.Lock()
	defer s.unlock()
	return s.peek()
}

// peek drops taken seats from the end of the list until it finds a free one. Like
// take, list and the methods that change the size, it needs the lock held.
func (s *Set) peek() *Seat {
	for len(s.free) > 0 {
		seat := s.free[len(s.free)-1]
		if seat.state.Load() == free {
			return seat
		}
		if seat.state.CompareAndSwap(takenListed, taken) {
			pop(&s.free)
		}
	}
	return nil
}

func (s *Set) take() *Seat {
	for seat := s.peek(); seat != nil; seat = s.peek() {
		if seat.state.CompareAndSwap(free, taken) {
			return pop(&s.free)
		}
	}
	return nil
}

func pop[T any](list *[]T) T {
	last := (*list)[len(*list)-1]
	*list = (*list)[:len(*list)-1]
	return last
}

// Leave gives a seat back, and wakes a worker if a task was waiting for it.
func (s *Set) Leave(seat *Seat) {
	racy.Point()
	if !seat.state.CompareAndSwap(takenListed, free) {
		s.mu.Lock()
		s.list(seat)
		s.shrink()
		s.unlock()
	}
	s.hint.Put(seat)
	racy.Point()
	s.NotifyIfWork() // the second look
	s.config.Left()
}

func (s *Set) list(seat *Seat) {
	seat.state.Store(free)
	s.free = append(s.free, seat)
}

// Hand takes a seat, growing the set if need be, for a worker that has yet to
// arrive. It calls prepare to give the seat a task, and leaves the seat again if
// that returns false. It reports whether there was a seat. If not, every seat has had
// a task, since the lock excludes a worker that is half-way through Sit.
func (s *Set) Hand(prepare func(*Seat) bool) bool {
	s.seating.Lock()
	defer s.seating.Unlock()
	if s.listed.Load() == 0 && !s.canWake.Load() {
		return false
	}
	s.mu.Lock()
	s.growIfFull()
	seat := s.take()
	s.unlock()
	if seat == nil {
		return false
	}
	if !prepare(seat) {
		s.Leave(seat)
		return true
	}
	s.mu.Lock()
	defer s.unlock()
	s.handed = append(s.handed, seat)
	s.wake() // without a sleeper, some worker is searching, since this seat has none
	racy.Point()
	return true
}

// AnyHanded reports whether a seat from Hand is waiting for a worker.
func (s *Set) AnyHanded() bool { return s.handedOut.Load() > 0 }

// Count returns the number of seats, and how many of them are free.
func (s *Set) Count() (seats, idle int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, seat := range s.free {
		if seat.Vacant() {
			idle++
		}
	}
	return s.seats, idle
}

// Busy reports, cheaply, that some seat is sure to be left later. It may return
// false although one is taken.
func (s *Set) Busy() bool { return s.unlisted.Load() > 0 }
