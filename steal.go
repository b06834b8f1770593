package magpie

import (
	"math"
	"sync"
	"sync/atomic"

	"github.com/magpie/magpie/internal/admit"
	"github.com/magpie/magpie/internal/park"
	"github.com/magpie/magpie/internal/racy"
	"github.com/magpie/magpie/internal/seat"
	"github.com/magpie/magpie/internal/task"
)

// Each seat has a deque of inside work, behind a lock. The lock is not only for
// thieves: any goroutine may hold a task's context, and so push to, or take from,
// the deque of that task's seat.
//
// A deque that may hold work is marked in the pool's roster. The first push marks
// it and only a look that finds it empty unmarks it, so a busy worker writes
// nothing that others share.

// A local is all that the pool keeps for one seat. It outlives the seat's
// retirement, since tasks may still refer to it and the seat may be used again.
type local struct {
	// Fixed by newLocal.
	pool *Pool
	id   uint
	home *local // whose deque takes this seat's inside work: its own, or the common one

	seat    seat.Seat
	handed  admit.Entry // by fillSeat, to the worker that takes the seat next
	stage   admit.Stage
	account task.Account
	turns   atomic.Uint32 // tasks that RunPending has found
	stolen  atomic.Uint64

	mu       sync.Mutex
	deque    deque       // guarded by mu
	accepted uint64      // guarded by mu
	marked   atomic.Bool // written under mu
	_        park.Pad
}

func (p *Pool) newLocal() *local {
	l := &local{pool: p}
	l.home, l.seat.Owner = l, l
	l.account.Init(&p.host, l)
	if p.config.Strategy == SharedQueue && p.common != nil {
		l.home = p.common
	}
	l.id = p.locals.Add(l)
	return l
}

func localOf(a *task.Account) *local { return a.Owner.(*local) }

// dequeOf returns the local whose deque takes the inside work of an account's seat.
func dequeOf(a *task.Account) *local { return localOf(a).home }

// accept counts a new inside task, and queues it unless it is nil.
func (l *local) accept(t *task.Task) error {
	l.mu.Lock()
	if l.pool.host.Aborted() {
		l.mu.Unlock()
		return ErrShutdown
	}
	if l.accepted++; t == nil {
		l.mu.Unlock()
	} else {
		l.pushAndUnlock(t)
	}
	return nil
}

// release queues a task that has been accepted before.
func (l *local) release(t *task.Task) {
	l.mu.Lock()
	l.pushAndUnlock(t)
}

func (l *local) pushAndUnlock(t *task.Task) {
	if l.deque.push(t); !l.marked.Load() {
		l.marked.Store(true)
		l.pool.locals.Mark(l.id)
	}
	l.mu.Unlock()
	if racy.Point(); l.open() {
		l.pool.seats.Notify()
	}
	t.AlertWatchers()
}

// open reports whether workers in other seats may take from l's deque.
func (l *local) open() bool { return l.pool.config.Strategy != LocalQueues || l.seat.Vacant() }

// takeNewest claims the newest task in l's deque. If kin is not nil, it does so
// only if kin includes that task's parent; otherwise only if no outside work that
// goes ahead of it is queued.
func (l *local) takeNewest(a *task.Account, kin *task.Lineage) *task.Task {
	l.mu.Lock()
	defer l.mu.Unlock()
	for t := l.deque.newest(); t != nil; t = l.deque.newest() {
		if kin != nil && !kin.Includes(t.Parent()) || kin == nil && l.pool.queue.HasWorkOf(t.Yields()) {
			return nil
		}
		if t.Claim(a) {
			l.deque.newest() // drops the entry
			return t
		}
	}
	if kin == nil {
		l.oldest() // unmarks the deque
	}
	return nil
}

// takeOldest claims the oldest task in l's deque.
func (l *local) takeOldest(a *task.Account) *task.Task {
	if !l.mu.TryLock() {
		park.Pause(80) // a deque this busy holds tiny tasks, which its owner runs faster alone
		l.mu.Lock()
	}
	defer l.mu.Unlock()
	for t := l.oldest(); t != nil; t = l.oldest() {
		if t.Claim(a) {
			l.deque.oldest() // drops the entry
			return t
		}
	}
	return nil
}

// oldest returns the oldest task in l's deque, or unmarks it. The caller holds the lock.
func (l *local) oldest() *task.Task {
	t := l.deque.oldest()
	if t == nil && l.marked.Load() {
		l.marked.Store(false)
		l.pool.locals.Unmark(l.id)
	}
	return t
}

// steal claims the oldest task of the first other deque that has one, starting skip
// places beyond l's neighbour. A volunteer may take from any deque.
func (l *local) steal(skip uint, volunteer bool) *task.Task {
	p := l.pool
	for victim := range p.locals.MarkedFrom(l.id + 1 + skip) {
		if victim == l.home || !volunteer && !victim.open() {
			continue
		}
		if t := victim.takeOldest(&l.account); t != nil {
			if !volunteer && victim != p.common && p.config.Strategy == WorkStealing {
				l.stolen.Add(1)
			}
			return t
		}
	}
	return nil
}

// hasInsideWork reports whether a worker in a seat, which may be nil, would find a
// task in some deque.
func (p *Pool) hasInsideWork(seat *local) bool {
	for l := range p.locals.MarkedFrom(0) {
		if l == seat || l.open() {
			l.mu.Lock()
			t := l.oldest()
			if l.mu.Unlock(); t != nil {
				return true
			}
		}
	}
	return false
}

// search returns queued tasks whose parent kin includes: all of them, or some from the
// first deque that has one. It ends early once the ancestor is ready, so all that a
// long search costs a waiter is time that it would have slept.
func (l *local) search(kin *task.Lineage, all bool) (found []*task.Task) {
	for victim := range l.pool.locals.MarkedFrom(l.id + 1) {
		s := search{kin: kin, all: all, found: found, left: math.MaxUint32, limit: math.MaxInt}
		for more := true; more && !kin.Ancestor().Ready(); {
			victim.mu.Lock()
			more = victim.oldest() != nil && victim.deque.search(&s)
			victim.mu.Unlock()
		}
		if found = s.found; len(found) > 0 && !all {
			break
		}
	}
	return found
}
