// Package roster is a list that only grows, with a bitmap of marked items, so that
// a thief need not visit ten thousand empty deques to find one with work.
package roster

import (
	"iter"
	"math/bits"
	"sync/atomic"

	"github.com/magpie/magpie/internal/park"
)

// A Roster may be read and marked by any goroutine. The zero value is empty.
type Roster[T any] struct {
	state  atomic.Pointer[state[T]]
	_      park.Pad
	marked atomic.Int32
	_      park.Pad
}

type state[T any] struct {
	items []*T
	words []*word // one for each 64 items
}

type word struct {
	bits atomic.Uint64
	_    park.Pad
}

// Add appends an item and returns its index. Only one goroutine may add at a time.
func (r *Roster[T]) Add(item *T) uint {
	var s state[T]
	if old := r.state.Load(); old != nil {
		s = *old
	}
	if len(s.items)%64 == 0 {
		s.words = append(s.words, new(word))
	}
	s.items = append(s.items, item)
	r.state.Store(&s)
	return uint(len(s.items) - 1)
}

// All returns the items. The caller must not change the slice.
func (r *Roster[T]) All() []*T { return r.state.Load().items }

// Mark marks an item that is not marked, and Unmark does the opposite.
func (r *Roster[T]) Mark(i uint) {
	r.state.Load().words[i/64].bits.Or(1 << (i % 64))
	r.marked.Add(1)
}

func (r *Roster[T]) Unmark(i uint) {
	r.state.Load().words[i/64].bits.And(^(1 << (i % 64)))
	r.marked.Add(-1)
}

// AnyMarked reports whether MarkedFrom would yield anything.
func (r *Roster[T]) AnyMarked() bool { return r.marked.Load() > 0 }

// MarkedFrom yields the marked items in order, starting at an index and going round.
func (r *Roster[T]) MarkedFrom(from uint) iter.Seq[*T] {
	return func(yield func(*T) bool) {
		if !r.AnyMarked() {
			return
		}
		s := r.state.Load()
		from %= uint(len(s.items))
		n, early := uint(len(s.words)), uint64(1)<<(from%64)-1
		for i := uint(0); i <= n; i++ {
			w := (from/64 + i) % n
			marked := s.words[w].bits.Load()
			switch i {
			case 0:
				marked &^= early
			case n:
				marked &= early
			}
			for ; marked != 0; marked &= marked - 1 {
				if !yield(r.All()[w*64+uint(bits.TrailingZeros64(marked))]) {
					return
				}
			}
		}
	}
}
