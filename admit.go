package magpie

// Admission of outside work: what happens when a ring is full.
//
// A blocked submitter never competes for a place. It joins a line, and whoever
// frees a place pushes the first one's entry for it. The submitter joins and
// then tries the ring again; a consumer pops and then looks at the line. So one
// of them sees the other, and nobody waits beside a free place.

import (
	"container/list"
	"context"
	"runtime"
	"sync"
	"sync/atomic"
)

// A lane is the ring of one priority, and the submitters waiting to get in.
type lane struct {
	pool    *Pool
	blocked atomic.Int32 // the length of line
	ring    ring

	holdOff atomic.Int32 // see spinForRoom

	mu   sync.Mutex
	line list.List // of *submitter
}

type submitter struct {
	entry   entry
	verdict chan error // receives one value, sent under the lane's lock
}

// enqueue puts outside work into the shared queue, or applies policy. The
// context bounds only the wait for room.
func (p *Pool) enqueue(ctx context.Context, e entry, priority Priority, policy FullPolicy) error {
	l := p.queue.slot(priority).Load()
	if l == nil {
		if l = p.openLane(priority); l == nil {
			return ErrShutdown
		}
	}
	if err := l.push(e); err != ErrQueueFull {
		return err
	}
	if err := l.overflow(ctx, e, policy); err != ErrQueueFull || policy != CallerRuns {
		return err
	}
	return p.runOnCaller(e)
}

// push adds e, unless there is no room or others are waiting for it.
func (l *lane) push(e entry) error {
	if l.blocked.Load() > 0 {
		return ErrQueueFull
	}
	err := l.ring.push(e)
	if err == nil {
		racy()
		l.pool.notify()
	}
	return err
}

// overflow gets an entry into a lane that was full, if the policy has a way to.
func (l *lane) overflow(ctx context.Context, e entry, policy FullPolicy) error {
	l.spinForRoom(policy == Block)
	for {
		l.admit()
		if err := l.push(e); err != ErrQueueFull {
			return err
		}
		if l.clearHead(policy == DropOldest) {
			continue
		}
		switch policy {
		case Reject, CallerRuns:
			return ErrQueueFull
		case DropOldest:
			runtime.Gosched() // the oldest entry is still being written
		default:
			return l.waitForRoom(ctx, e)
		}
	}
}

// clearHead removes the oldest entry if it will never run, or if evict is set.
// It reports whether there may now be room.
func (l *lane) clearHead(evict bool) bool {
	e, head, ok := l.ring.peek()
	if !ok {
		return l.ring.empty()
	}
	var expired error
	if e.fn == nil {
		t := e.ctx.(*task)
		expired = t.inheritedError()
		evict = evict || expired != nil || t.is(isClaimed)
	}
	if !evict {
		return false
	}
	if !l.ring.popAt(head) {
		return true
	}
	l.admit()
	switch {
	case !l.claim(e):
	case expired != nil:
		l.pool.taskOf(e).passOver(canceled, expired)
	default:
		l.pool.taskOf(e).passOver(evicted, ErrDropped)
	}
	return true
}

func (l *lane) waitForRoom(ctx context.Context, e entry) error {
	if err := contextError(ctx); err != nil {
		return err
	}
	s := &submitter{entry: e, verdict: make(chan error, 1)}
	l.mu.Lock()
	place := l.line.PushBack(s)
	l.blocked.Add(1)
	l.mu.Unlock()
	racy()
	l.admit() // the second look

	own := ctx
	if e.fn == nil { // a group's member has a source other than ctx
		own = e.ctx.(*task).source()
	}
	select {
	case err := <-s.verdict:
		return err
	case <-ctx.Done():
	case <-own.Done():
		ctx = own
	}
	l.mu.Lock()
	answered := len(s.verdict) > 0
	if !answered {
		l.line.Remove(place)
		l.blocked.Add(-1)
	}
	l.mu.Unlock()
	if answered {
		return <-s.verdict
	}
	return contextError(ctx)
}

// admit lets blocked submitters in, in order, while there is room. If the ring
// is closed, it turns them all away.
func (l *lane) admit() {
	if l.blocked.Load() > 0 {
		l.admitSlowly()
	}
}

func (l *lane) admitSlowly() {
	admitted := false
	l.mu.Lock()
	for first := l.line.Front(); first != nil; first = l.line.Front() {
		s := first.Value.(*submitter)
		err := l.ring.push(s.entry)
		if err == ErrQueueFull {
			break
		}
		admitted = admitted || err == nil
		l.line.Remove(first)
		l.blocked.Add(-1)
		s.verdict <- err
	}
	l.mu.Unlock()
	if admitted {
		l.pool.notify()
	}
}

// take claims the oldest entry in l.
func (l *lane) take() entry {
	for {
		e := l.ring.pop()
		if e.none() {
			return e
		}
		if l.admit(); e.fn != nil || l.claim(e) {
			return e
		}
	}
}

// claim claims an entry that was just popped.
func (l *lane) claim(e entry) bool {
	if e.claim() {
		return true
	}
	l.pool.unpopped.Add(^uint32(0))
	return false
}

// taskOf returns the task of a claimed entry.
func (p *Pool) taskOf(e entry) *task {
	if e.fn != nil {
		return p.newGoTask(e.ctx, e.fn)
	}
	return e.ctx.(*task)
}

// runOnCaller accepts e and runs it here.
func (p *Pool) runOnCaller(e entry) error {
	if !p.beginVisit() {
		return ErrShutdown
	}
	defer p.endVisit()
	p.unqueued.Add(1)
	if e.claim() {
		p.unpopped.Add(1)
		p.common.runNested(p.taskOf(e))
	}
	return nil
}
