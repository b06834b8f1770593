package magpie

import (
	"sync"
	"sync/atomic"
)

// maxPassedOver is how many tasks may go ahead of a waiting lower priority
// before it has a turn. Both lower ones may fall due together, so it stays
// a little under the 64 that is promised.
const maxPassedOver = 60

const priorities = int(High-Low) + 1

// A sharedQueue holds outside work, in one lane for each priority.
type sharedQueue struct {
	lanes [priorities]atomic.Pointer[lane] // highest first; made on first use
	sole  atomic.Pointer[lane]             // the lane of Normal, until there is another

	_          cacheLinePad
	mu         sync.Mutex // needed only while there is work of another priority than Normal
	passedOver [priorities]int
	_          cacheLinePad
}

func (q *sharedQueue) slot(priority Priority) *atomic.Pointer[lane] { return &q.lanes[High-priority] }

// each yields the lanes that exist.
func (q *sharedQueue) each(yield func(*lane) bool) {
	for i := range q.lanes {
		if l := q.lanes[i].Load(); l != nil && !yield(l) {
			return
		}
	}
}

// openLane makes the lane of a priority, and returns it unless the pool is closed.
func (p *Pool) openLane(priority Priority) *lane {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed.Load() {
		return nil
	}
	slot := p.queue.slot(priority)
	if slot.Load() == nil {
		l := &lane{pool: p}
		l.ring.init(p.config.QueueSize)
		if priority == Normal {
			p.queue.sole.Store(l)
		} else {
			p.queue.sole.Store(nil)
		}
		slot.Store(l)
	}
	return slot.Load()
}

// hasWork reports whether l, which may be nil, has an entry to pop.
func (l *lane) hasWork() bool {
	if l == nil {
		return false
	}
	_, ok := l.ring.front()
	return ok
}

func (q *sharedQueue) hasWork() bool {
	return q.slot(Normal).Load().hasWork() || q.mixed()
}

// len returns about how many places are taken.
func (q *sharedQueue) len() (n int) {
	for l := range q.each {
		n += l.ring.len()
	}
	return n
}

func (q *sharedQueue) mixed() bool {
	return q.slot(High).Load().hasWork() || q.slot(Low).Load().hasWork()
}

// take claims the task whose turn it is.
func (q *sharedQueue) take() entry {
	if !q.mixed() {
		return q.slot(Normal).Load().take()
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	for i := priorities - 1; i > 0; i-- {
		if q.passedOver[i] >= maxPassedOver {
			if e := q.takeFrom(i); !e.none() {
				return e
			}
		}
	}
	for i := range priorities {
		if e := q.takeFrom(i); !e.none() {
			return e
		}
	}
	return entry{}
}

// takeFrom gives lane i its turn. The caller holds the lock.
func (q *sharedQueue) takeFrom(i int) entry {
	q.passedOver[i] = 0
	l := q.lanes[i].Load()
	if l == nil {
		return entry{}
	}
	e := l.take()
	for j := i + 1; !e.none() && j < priorities; j++ {
		if q.lanes[j].Load().hasWork() {
			q.passedOver[j]++
		}
	}
	return e
}
