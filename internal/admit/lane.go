package admit

import (
	"sync/atomic"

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
	_     park.Pad

	skipSpins atomic.Int32 // see Spin
}

// Push adds e behind everything that is queued. It returns ErrQueueFull if there
// is no room or others are waiting for it, and ErrShutdown after Close.
func (l *Lane) Push(e Entry) error {
	if l.queue.Flush(); l.line.Len() > 0 {
		return errs.ErrQueueFull
	}
	err := l.ring.Push(e)
	if err == nil {
		racy.Point()
		l.queue.config.Seats.Notify()
	}
	return err
}

// Spin lets a full lane that is draining fast get half empty. A producer that
// refills each place as it is freed fights the consumer for every cache line, and
// one that sleeps for it costs the consumer a wake-up. If the lane is draining
// slowly, the next few submitters do not try.
func (l *Lane) Spin(skips int32) {
	const looks, pause, fast = 24, 20, 4 // fast is places freed in a pause
	if l.skipSpins.Load() > 0 {
		l.skipSpins.Add(-1)
		return
	}
	pushed, popped := l.ring.Counts()
	for i := 0; i < looks && int(pushed-popped) > l.queue.config.Size/2; i++ {
		before := popped
		park.Pause(pause)
		if pushed, popped = l.ring.Counts(); popped-before < fast {
			l.skipSpins.Store(skips)
			return
		}
	}
}

// room is the permits of a lane's line.
type room Lane

func (r *room) Grant(e Entry) error {
	if e.Task != nil && e.Task.Moot() {
		return errs.ErrInterrupted
	}
	err := r.ring.Push(e)
	if err == nil {
		r.queue.config.Seats.Notify()
	}
	return err
}

// Await blocks until e is in the ring, the queue closes, or the context of either
// the submitter or e's task ends. It may also return ErrInside.
func (l *Lane) Await(e Entry) error {
	source := e.Ctx
	if e.Task != nil {
		source = e.Task.Source()
	}
	caller := l.queue.config.Host.NewOutsider()
	defer caller.Done()
	return l.line.Wait((*room)(l), e, caller.Parker, func() error { return caller.ParkUntil(e.Ctx, source, nil) })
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
func (l *Lane) hasWork() bool { return l != nil && l.ring.CanPop() }

// take claims the oldest entry.
func (l *Lane) take(a *task.Account) Entry {
	for {
		if e := l.ring.Pop(); e.None() || !l.claim(e, a).None() {
			return e
		}
	}
}

// claim passes on the place of an entry that was just popped, and returns the
// entry unless somebody else has claimed its task.
func (l *Lane) claim(e Entry, a *task.Account) Entry {
	if l.line.Len() > 0 {
		l.line.Admit((*room)(l))
		a.NoteWake()
	}
	if e.Task != nil && !e.Task.ClaimPopped(a) {
		return Entry{}
	}
	return e
}
