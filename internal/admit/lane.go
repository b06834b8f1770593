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
	queue         *Queue
	priority      int
	ring          Ring
	ahead, behind sideList
	line          gate.Line[Entry]
	_             park.Pad

	skipSpins atomic.Int32 // see Spin
	history   history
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
		l.queue.announce()
	}
	return err
}

// Spin lets a full lane that is draining fast get half empty. A producer that
// refills each place as it is freed fights the consumer for every cache line, and
// one that sleeps for it costs the consumer a wake-up. If the lane is draining
// slowly, the next submitters do not try: a few if they would otherwise block,
// which is dear, and many if not.
func (l *Lane) Spin(wouldBlock bool) {
	const looks, pause, fast = 12, 40, 4 // fast is places freed in a pause
	if l.skipSpins.Load() > 0 {
		l.skipSpins.Add(-1)
		return
	}
	pushed, popped := l.ring.Counts()
	for i := 0; i < looks && int(pushed-popped) > l.queue.config.Size/2; i++ {
		before := popped
		park.Pause(pause)
		if pushed, popped = l.ring.Counts(); popped-before < fast {
			if l.skipSpins.Store(64); wouldBlock {
				l.skipSpins.Store(8)
			}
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
		r.queue.announce()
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
	caller := l.queue.config.Host.Parkers().NewOutsider()
	defer caller.Done()
	return l.line.Wait((*room)(l), e, caller.Parker, func() error { return caller.ParkUntil(e.Ctx, source, nil) })
}

// ClearDead removes the oldest entry if it will never run. It reports whether there
// may now be room.
func (l *Lane) ClearDead() bool {
	l.line.Admit((*room)(l))
	return l.EvictOldest(func(t *task.Task) bool { return t != nil && (t.Claimed() || t.Expired() != nil) })
}

// EvictOldest drops the oldest entry if evict returns true for its task, which is nil
// if it has none yet. It reports whether there may now be room.
func (l *Lane) EvictOldest(evict func(*task.Task) bool) bool {
	pos := l.ring.Head()
	t, _, ok := l.ring.Peek(pos)
	for stall := park.Stall(0); !ok; t, _, ok = l.ring.Peek(pos) {
		if pushed, popped := l.ring.Counts(); pushed == popped || l.ring.Head() != pos {
			return true
		}
		stall.Wait() // the oldest entry is still being written
	}
	if !evict(t) {
		return l.ring.Head() != pos
	}
	host := l.queue.config.Host
	if e := l.claim(l.ring.PopAt(pos), host.Common()); !e.None() {
		t = e.NeedTask(host)
		if expired := t.Expired(); expired != nil {
			t.Skip(host.Common(), task.Canceled, expired)
		} else {
			t.Skip(host.Common(), task.Evicted, errs.ErrDropped)
		}
	}
	return true
}

// TaskOf is Entry.NeedTask for an entry of l, whose priority the task must pass on.
func (l *Lane) TaskOf(e Entry) *task.Task {
	if e.Task == nil {
		e.Task = e.NeedTask(l.queue.config.Host)
		e.Task.SetPriority(l.priority)
	}
	return e.Task
}

// hasWork reports whether l, which may be nil, has outside work to take.
func (l *Lane) hasWork() bool { return l != nil && (l.ahead.any() || l.ring.CanPop()) }

// take claims the entry whose turn it is.
func (l *Lane) take(a *task.Account) Entry {
	if t := l.ahead.take(a); t != nil {
		return Entry{Task: t}
	}
	for e := l.ring.Pop(); !e.None(); e = l.ring.Pop() {
		if e.Task == nil && l.priority != 0 { // only a task can pass its priority on
			e.Task = l.TaskOf(e)
		}
		if !l.claim(e, a).None() {
			return e
		}
	}
	return Entry{Task: l.behind.take(a)}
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
