// Package gate is the one way to wait for a permit, be that a place in the
// queue, a slot under a group's Limit, or the use of a task's seat.
//
// A request that is in line never competes for a permit: whoever frees one
// calls Admit, which takes it on behalf of the first in line. A requester joins
// the line and then calls Admit itself; a releaser frees the permit and then
// looks at the line. So one of them sees the other, and nobody waits beside a
// free permit.
package gate

import (
	"container/list"
	"sync"
	"sync/atomic"

	"github.com/magpie/magpie/internal/errs"
	"github.com/magpie/magpie/internal/park"
	"github.com/magpie/magpie/internal/racy"
)

// Permits are what a Line waits for.
type Permits[T any] interface {
	// Grant takes a permit for a request, under the line's lock. It returns
	// ErrQueueFull if there is none yet. Any other error turns the request away.
	Grant(T) error
}

// A Line serves requests in the order they came. The zero value is empty.
type Line[T any] struct {
	length   atomic.Int32
	mu       sync.Mutex
	requests list.List // of *request[T]
}

type request[T any] struct {
	value    T
	parker   *park.Parker // nil if no goroutine waits for the answer
	answer   error
	answered atomic.Bool
}

// Len returns the number of requests. A newcomer must not take a permit for
// itself unless that is zero.
func (l *Line[T]) Len() int { return int(l.length.Load()) }

// Join puts a request in line without waiting for it to be granted.
func (l *Line[T]) Join(permits Permits[T], value T) { l.add(permits, &request[T]{value: value}) }

// Wait puts a request in line and returns the answer of Grant. Until then it
// calls sleep, which must park on parker. If sleep returns an error, the request
// leaves the line with that error, unless it has just been answered.
func (l *Line[T]) Wait(permits Permits[T], value T, parker *park.Parker, sleep func() error) error {
	r := &request[T]{value: value, parker: parker}
	for place := l.add(permits, r); !r.answered.Load(); {
		if err := sleep(); err != nil {
			l.mu.Lock()
			if !r.answered.Load() {
				l.remove(place, err)
			}
			l.mu.Unlock()
		}
	}
	return r.answer
}

func (l *Line[T]) add(permits Permits[T], r *request[T]) *list.Element {
	racy.Point()
	l.mu.Lock()
	place := l.requests.PushBack(r)
	l.length.Add(1)
	l.mu.Unlock()
	racy.Point()
	l.Admit(permits) // the second look
	return place
}

// Admit grants requests, in order, for as long as there are permits.
func (l *Line[T]) Admit(permits Permits[T]) {
	if l.Len() == 0 {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for first := l.requests.Front(); first != nil; first = l.requests.Front() {
		err := permits.Grant(first.Value.(*request[T]).value)
		if err == errs.ErrQueueFull {
			return
		}
		l.remove(first, err)
	}
}

// Clear empties the line. Wait returns err, and Clear the values given to Join.
func (l *Line[T]) Clear(err error) (held []T) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for first := l.requests.Front(); first != nil; first = l.requests.Front() {
		if r := l.remove(first, err); r.parker == nil {
			held = append(held, r.value)
		}
	}
	return held
}

// remove answers a request. The caller holds the lock.
func (l *Line[T]) remove(place *list.Element, answer error) *request[T] {
	r := l.requests.Remove(place).(*request[T])
	l.length.Add(-1)
	r.answer = answer
	r.answered.Store(true)
	if r.parker != nil {
		r.parker.Unpark()
	}
	return r
}
