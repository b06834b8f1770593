package magpie

import (
	"context"
	"math/bits"
	"sync/atomic"

	"github.com/magpie/magpie/internal/admit"
	"github.com/magpie/magpie/internal/park"
	"github.com/magpie/magpie/internal/racy"
	"github.com/magpie/magpie/internal/task"
)

// The ring is a bounded first-in, first-out queue without a lock, after Dmitry
// Vyukov's. A compare-and-swap on tail or head wins a slot, and the slot's stamp
// hands it from the producer to the consumer and back.
//
// A position is a lap, a flag bit and an index, from high bits to low. That
// allows any size without a division. The flag in tail closes the ring, in the
// same word that producers compete for, so none can slip in after it.

type slot struct {
	stamp atomic.Uint64             // the lap for which the slot is free, plus one once it is filled
	task  atomic.Pointer[task.Task] // atomic so that Peek need not own the slot
	ctx   context.Context
	fn    task.Func
}

// A ring is an admit.Ring.
type ring struct {
	slots []slot
	flag  uint64 // the least power of two that is above every index
	_     park.Pad
	head  atomic.Uint64
	_     park.Pad
	tail  atomic.Uint64
	_     park.Pad
}

func newRing(size int) *ring {
	return &ring{slots: make([]slot, size), flag: 1 << bits.Len(uint(size-1))}
}

func (r *ring) oneLap() uint64 { return 2 * r.flag }

// locate returns the slot and the lap of an unflagged position, and the position after it.
func (r *ring) locate(pos uint64) (s *slot, lap, next uint64) {
	index := pos & (r.flag - 1)
	lap, next = pos-index, pos+1
	if index+1 == uint64(len(r.slots)) {
		next = lap + r.oneLap()
	}
	return &r.slots[index], lap, next
}

// backOff is for the loser of a race for an end of the ring. Letting the winner have
// a run of turns is faster than passing the cache line back and forth.
func backOff() { park.Pause(10) }

// Push reports a full ring only if every place is taken: it waits for a consumer
// that is leaving one.
func (r *ring) Push(e admit.Entry) error {
	for stall := park.Stall(0); ; {
		tail := r.tail.Load()
		if tail&r.flag != 0 {
			return ErrShutdown
		}
		s, lap, next := r.locate(tail)
		switch {
		case s.stamp.Load() == lap:
			if r.tail.CompareAndSwap(tail, next) {
				racy.Point()
				if e.Task != nil {
					s.task.Store(e.Task)
				} else {
					s.ctx, s.fn = e.Ctx, e.Fn
				}
				s.stamp.Store(lap + 1)
				return nil
			}
			backOff()
		case r.head.Load()+r.oneLap() == tail:
			return ErrQueueFull
		case r.tail.Load() == tail:
			stall.Wait()
		}
	}
}

// Pop finds nothing while the producer of the oldest entry is still writing. That
// producer then wakes a worker.
func (r *ring) Pop() admit.Entry {
	for {
		head := r.head.Load()
		if s, lap, next := r.locate(head); s.stamp.Load() == lap+1 {
			if r.head.CompareAndSwap(head, next) {
				racy.Point()
				return s.vacate(lap + r.oneLap())
			}
			backOff()
		} else if r.head.Load() == head {
			return admit.Entry{}
		}
	}
}

// vacate empties a slot that the caller has won, and frees it for a lap.
func (s *slot) vacate(lap uint64) admit.Entry {
	e := admit.Entry{Task: s.task.Load(), Ctx: s.ctx, Fn: s.fn}
	if s.ctx, s.fn = nil, nil; e.Task != nil {
		s.task.Store(nil)
	}
	s.stamp.Store(lap)
	return e
}

func (r *ring) CanPop() bool {
	for {
		head := r.head.Load()
		if s, lap, _ := r.locate(head); s.stamp.Load() == lap+1 {
			return true
		} else if r.head.Load() == head {
			return false
		}
	}
}

func (r *ring) Head() uint64 { return r.head.Load() }

func (r *ring) Peek(pos uint64) (t *task.Task, next uint64, ok bool) {
	s, lap, next := r.locate(pos)
	ok = s.stamp.Load() == lap+1
	return s.task.Load(), next, ok
}

func (r *ring) PopAt(head uint64) admit.Entry {
	s, lap, next := r.locate(head)
	if !r.head.CompareAndSwap(head, next) {
		return admit.Entry{}
	}
	return s.vacate(lap + r.oneLap())
}

func (r *ring) Close() { r.tail.Or(r.flag) }

func (r *ring) Counts() (pushed, popped uint64) {
	popped = r.count(r.head.Load())
	return r.count(r.tail.Load()), popped
}

func (r *ring) count(pos uint64) uint64 {
	return pos/r.oneLap()*uint64(len(r.slots)) + pos&(r.flag-1)
}
