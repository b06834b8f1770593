package admit

import (
	"context"

	"github.com/magpie/magpie/internal/errs"
	"github.com/magpie/magpie/internal/gate"
	"github.com/magpie/magpie/internal/park"
	"github.com/magpie/magpie/internal/racy"
	"github.com/magpie/magpie/internal/task"
)

// A Lane is the ring of one priority, and the submitters waiting to get in.
type Lane struct {
	queue *Queue
	ring  Ring
	line  gate.Line[Entry]
}

// Push adds e behind everything that is queued. It returns ErrQueueFull if there
// is no room or others are waiting for it, and ErrShutdown after Close.
func (l *Lane) Push(e Entry) error {
	if l.queue.Flush(); l.line.Len() > 0 {
		return errs.ErrQueueFull
	}
	return l.push(e)
}

func (l *Lane) push(e Entry) error {
	err := l.ring.Push(e)
	if err == nil {
		racy.Point()
		l.queue.config.Notify()
	}
	return err
}

// room is the permits of a lane's line.
type room Lane

func (r *room) Grant(e Entry) error {
	if e.Task != nil && e.Task.Moot() {
		return errs.ErrInterrupted
	}
	return (*Lane)(r).push(e)
}

// Await blocks until e is in the ring, the queue closes, or the context of either
// the submitter or e's task ends.
func (l *Lane) Await(ctx context.Context, e Entry) error {
	source, parkers := ctx, l.queue.config.Host.Parkers
	if e.Task != nil {
		source = e.Task.Source()
	}
	parker := parkers.Get()
	defer parkers.Put(parker)
	return l.line.Wait((*room)(l), e, parker, func() error { return parker.ParkUntil(ctx, source, nil) })
}

// ClearHead removes the oldest entry if it will never run or, with evict, even if
// it would. It reports whether there may now be room.
func (l *Lane) ClearHead(evict bool) bool {
	l.line.Admit((*room)(l))
	t, pos, ok := l.ring.Peek()
	if !ok { // the lane has drained, or its oldest entry is still being written
		pushed, popped := l.ring.Counts()
		for stall := park.Stall(0); evict && pushed != popped && !l.hasWork(); pushed, popped = l.ring.Counts() {
			stall.Wait()
		}
		return evict || pushed == popped
	}
	var expired error
	if t != nil {
		expired = t.Expired()
		evict = evict || expired != nil || t.Claimed()
	}
	if !evict {
		return false
	}
	host := l.queue.config.Host
	switch e := l.claim(l.ring.PopAt(pos), host.Common()); {
	case e.None():
	case expired != nil:
		t.Skip(host.Common(), task.Canceled, expired)
	default:
		e.NeedTask(host).Skip(host.Common(), task.Evicted, errs.ErrDropped)
	}
	return true
}

// hasWork reports whether l, which may be nil, has an entry to pop.
func (l *Lane) hasWork() bool { return l != nil && l.peekOK() }

func (l *Lane) peekOK() bool {
	_, _, ok := l.ring.Peek()
	return ok
}

// take claims the oldest entry.
func (l *Lane) take(a *task.Account) Entry {
	for {
		e := l.ring.Pop()
		if e.None() || !l.claim(e, a).None() {
			return e
		}
	}
}

// claim passes on the place of an entry that was just popped, and returns the
// entry unless somebody else has claimed its task.
func (l *Lane) claim(e Entry, a *task.Account) Entry {
	if l.line.Len() > 0 {
		l.line.Admit((*room)(l))
	}
	if e.Task != nil && !e.Task.ClaimPopped(a) {
		return Entry{}
	}
	return e
}
