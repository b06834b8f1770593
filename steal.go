package magpie

// Each worker has a deque of inside work, behind a lock. The lock is not only
// for thieves: any goroutine may hold a task's context, and so push to, or take
// from, the deque of that task's worker.
//
// A deque that may hold work is listed in a bitmap, so a thief need not visit
// ten thousand empty ones. The first push lists it and only a search that finds
// it empty takes it off, so a busy worker writes nothing that others share.

import (
	"errors"
	"iter"
	"math"
	"math/bits"
	"runtime"
	"sync/atomic"
)

const blockSize = 64

// A block is the part of the bitmap for blockSize workers.
type block struct {
	listed  atomic.Uint64
	_       cacheLinePad
	workers [blockSize]*worker // each is set before its bit first is
}

// errOutside says that the caller's task finished just now, so that the call is
// an outside one after all. It never reaches users.
var errOutside = errors.New("magpie: caller has finished")

// accept counts a new inside task on behalf of caller, and queues it unless it
// is nil. If parent is not nil, it adopts the task.
//
// Checking and counting under the lock is what keeps shutdown, which reads the
// count under the same lock, from missing a task.
func (w *worker) accept(t, caller, parent *task) error {
	home := w.home
	home.mu.Lock()
	switch {
	case w.pool.aborted.Load():
		home.mu.Unlock()
		return ErrShutdown
	case parent != nil && !parent.adopt(), parent == nil && caller.load().finished():
		home.mu.Unlock()
		return errOutside
	}
	home.accepted++
	if t == nil {
		home.mu.Unlock()
		return nil
	}
	home.pushAndUnlock(t)
	return nil
}

// requeue queues a task that is accepted elsewhere.
func (w *worker) requeue(t *task) {
	w.home.mu.Lock()
	w.home.pushAndUnlock(t)
}

func (w *worker) pushAndUnlock(t *task) {
	w.deque.push(t)
	if !w.listed.Load() {
		w.listed.Store(true)
		w.block.listed.Or(w.bit())
		w.pool.listed.Add(1)
	}
	w.mu.Unlock()
	racy()
	if w.open.Load() {
		w.pool.notify()
	} else {
		w.wakeIfAsleep()
	}
	t.alertHelpers()
}

func (w *worker) bit() uint64 { return 1 << (w.id % blockSize) }

// takeNewest claims the newest task in w's deque; see deque.takeNewest.
// Most calls find the deque unlisted, so that part is small enough to inline.
func (w *worker) takeNewest(kin *lineage) (t *task) {
	if w.listed.Load() {
		t = w.lockAndTakeNewest(kin)
	}
	return t
}

func (w *worker) lockAndTakeNewest(kin *lineage) *task {
	w.mu.Lock()
	t := w.deque.takeNewest(kin)
	w.mu.Unlock()
	return t
}

// takeOldest claims the oldest task in w's deque.
func (w *worker) takeOldest() *task {
	w.lockAsThief()
	defer w.mu.Unlock()
	if !w.stillListed() {
		return nil
	}
	return w.deque.takeOldest()
}

// search claims a descendant of kin's root from w's deque. A long search lets go
// of the lock as it goes, and ends once the root is ready, so that all it costs
// is time that the waiter would have slept.
func (w *worker) search(kin *lineage) (t *task) {
	for left := uint32(math.MaxUint32); ; runtime.Gosched() {
		w.lockAsThief()
		t, left = w.deque.takeUnder(kin, left)
		w.stillListed()
		w.mu.Unlock()
		if left == 0 || kin.root.is(isReady) {
			return t
		}
	}
}

func (w *worker) lockAsThief() {
	if !w.mu.TryLock() {
		relax(thiefPause) // a deque this busy holds tiny tasks, which its owner runs faster alone
		w.mu.Lock()
	}
}

func (w *worker) hasQueued() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.stillListed()
}

// stillListed reports whether w's deque holds work, and takes it off the list
// if not. The caller holds the lock.
func (w *worker) stillListed() bool {
	if w.listed.Load() && w.deque.empty() {
		w.listed.Store(false)
		w.block.listed.And(^w.bit())
		w.pool.listed.Add(-1)
	}
	return w.listed.Load()
}

// listedFrom yields the workers whose deques may hold work, in order of id,
// starting at from and going round.
func (p *Pool) listedFrom(from uint) iter.Seq[*worker] {
	return func(yield func(*worker) bool) {
		if p.listed.Load() == 0 {
			return
		}
		blocks := *p.blocks.Load()
		n := uint(len(blocks))
		early := uint64(1)<<(from%blockSize) - 1
		for i := uint(0); i <= n; i++ {
			b := blocks[(from/blockSize+i)%n]
			listed := b.listed.Load()
			switch i {
			case 0:
				listed &^= early
			case n:
				listed &= early
			}
			for ; listed != 0; listed &= listed - 1 {
				if !yield(b.workers[bits.TrailingZeros64(listed)]) {
					return
				}
			}
		}
	}
}

// steal claims the oldest task of the first deque that has one, starting skip
// places beyond w's neighbour. A volunteer may take from any deque.
func (w *worker) steal(skip uint, volunteer bool) *task {
	for victim := range w.pool.listedFrom(w.id + 1 + skip) {
		if !volunteer && !w.mayTakeFrom(victim) {
			continue
		}
		if t := victim.takeOldest(); t != nil {
			if !volunteer && victim != w && victim != w.pool.common {
				w.stolen.Add(1)
			}
			return t
		}
	}
	return nil
}

func (w *worker) mayTakeFrom(victim *worker) bool { return victim == w || victim.open.Load() }

// takeUnder claims a queued descendant of kin's root, wherever it is; see task.help.
func (w *worker) takeUnder(kin *lineage, claimKnown func() *task) *task {
	if !kin.root.load().hasSubtasks() {
		return nil
	}
	if t := w.home.takeNewest(kin); t != nil {
		return t
	}
	if claimKnown != nil {
		if t := claimKnown(); t != nil {
			return t
		}
	}
	for victim := range w.pool.listedFrom(w.id + 1) {
		if t := victim.search(kin); t != nil {
			return t
		}
	}
	return nil
}
