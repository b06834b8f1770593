package magpie

// The ring is a bounded first-in, first-out queue without a lock, after Dmitry
// Vyukov's. A compare-and-swap on tail or head wins a slot, and the slot's stamp
// hands it from the producer to the consumer and back.
//
// A position is a lap, a flag bit and an index, from high bits to low. That
// allows any size without a division. The flag in tail closes the ring, in the
// same word that producers compete for, so none can slip in after it. The flag
// in head pins the oldest entry while someone reads it.

import (
	"context"
	"math/bits"
	"runtime"
	"sync/atomic"
)

// cacheLinePad keeps what is before it off the cache line of what is after it.
// Many processors fetch lines in pairs.
type cacheLinePad [128]byte

// An entry is a task, as its own context, with a nil fn; or else the arguments
// of a call of Go. Those get their task from the worker that takes them, which
// spares the producer the allocation and the worker a cache miss.
type entry struct {
	ctx context.Context
	fn  goFunc
}

func (e entry) none() bool { return e.ctx == nil }

// entry returns the entry for t, which is none if t is nil.
func (t *task) entry() entry {
	if t == nil {
		return entry{}
	}
	return entry{ctx: t}
}

// claim reports whether the caller won the right, and the duty, to end e's task.
func (e entry) claim() bool { return e.fn != nil || e.ctx.(*task).claim() }

type slot struct {
	stamp atomic.Uint64 // the lap for which the slot is free, plus one once it is filled
	entry entry
}

type ring struct {
	slots []slot
	flag  uint64 // the least power of two that is above every index
	_     cacheLinePad
	head  atomic.Uint64
	_     cacheLinePad
	tail  atomic.Uint64
	_     cacheLinePad
}

func (r *ring) init(size int) {
	r.slots = make([]slot, size)
	r.flag = 1 << bits.Len(uint(size-1))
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

// push adds e, or returns ErrShutdown or ErrQueueFull. A ring is full only if
// every place is taken: push waits for a consumer that is leaving one.
func (r *ring) push(e entry) error {
	for {
		tail := r.tail.Load()
		if tail&r.flag != 0 {
			return ErrShutdown
		}
		s, lap, next := r.locate(tail)
		switch {
		case s.stamp.Load() == lap:
			if r.tail.CompareAndSwap(tail, next) {
				racy()
				s.entry = e
				s.stamp.Store(lap + 1)
				return nil
			}
			backOff()
		case r.head.Load()&^r.flag+r.oneLap() == tail:
			return ErrQueueFull
		case r.tail.Load() == tail:
			runtime.Gosched()
		}
	}
}

// pop removes the oldest entry, or returns none. It finds none while the
// producer of the oldest is still writing; that producer then wakes a worker.
func (r *ring) pop() entry {
	for {
		head := r.head.Load() &^ r.flag // so the swap fails while the entry is pinned
		if s, lap, next := r.locate(head); s.stamp.Load() == lap+1 {
			if r.head.CompareAndSwap(head, next) {
				return r.vacate(s, lap)
			}
			backOff()
		}
		if _, ok := r.front(); !ok {
			return entry{}
		}
	}
}

// vacate empties a slot that the caller has won, for the lap after this.
func (r *ring) vacate(s *slot, lap uint64) (e entry) {
	racy()
	e, s.entry = s.entry, entry{}
	s.stamp.Store(lap + r.oneLap())
	return e
}

// front returns the position of the oldest entry, if that can be popped.
func (r *ring) front() (head uint64, ok bool) {
	for {
		head = r.head.Load()
		if head&r.flag != 0 {
			runtime.Gosched()
			continue
		}
		if s, lap, _ := r.locate(head); s.stamp.Load() == lap+1 {
			return head, true
		}
		if r.head.Load() == head {
			return 0, false
		}
	}
}

// popAt removes the entry that peek found at head, and reports whether it was still there.
func (r *ring) popAt(head uint64) bool {
	s, lap, next := r.locate(head)
	won := r.head.CompareAndSwap(head, next)
	if won {
		r.vacate(s, lap)
	}
	return won
}

// peek returns the oldest entry and its position.
func (r *ring) peek() (e entry, head uint64, ok bool) {
	for {
		if head, ok = r.front(); !ok {
			return entry{}, 0, false
		}
		if r.head.CompareAndSwap(head, head|r.flag) {
			racy()
			s, _, _ := r.locate(head)
			e = s.entry
			r.head.Store(head)
			return e, head, true
		}
	}
}

// close makes every later push fail. What is queued stays.
func (r *ring) close() { r.tail.Or(r.flag) }

// empty reports whether no place is taken, even by a producer that is still writing.
func (r *ring) empty() bool { return r.head.Load()&^r.flag == r.tail.Load()&^r.flag }

// pushed and popped return how many entries ever were.
func (r *ring) pushed() uint64 { return r.count(r.tail.Load()) }
func (r *ring) popped() uint64 { return r.count(r.head.Load()) }

// len returns about how many places are taken.
func (r *ring) len() int {
	popped := r.popped()
	return int(r.pushed() - popped)
}

func (r *ring) count(pos uint64) uint64 {
	return pos/r.oneLap()*uint64(len(r.slots)) + pos&(r.flag-1)
}
