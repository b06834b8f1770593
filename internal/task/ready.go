package task

// A waiter leaves its parker, a channel or a callback in the task and then reads
// the state; publish changes the state and then looks for those. So one of them
// sees the other.

import (
	"github.com/magpie/magpie/internal/call"
	"github.com/magpie/magpie/internal/park"
	"github.com/magpie/magpie/internal/racy"
)

// publish makes t's future ready.
func (t *Task) publish(a *Account) {
	if !t.Ready() {
		t.add(isReady)
	}
	if parker := t.sleeper.Load(); parker != nil {
		a.NoteWake()
		parker.Unpark()
	}
	x := t.extra.Load()
	if x == nil {
		return
	}
	x.mu.Lock()
	done, callbacks := x.done, x.callbacks
	x.callbacks = nil
	x.mu.Unlock()
	if done != nil {
		a.NoteWake()
		close(done)
	}
	call.Each(callbacks, t.callBack)
}

// Sleep parks once, and returns at the latest when t is ready or one of the
// channels, which may be nil, is closed. For t's first sleeper it allocates nothing.
func (t *Task) Sleep(parker *park.Parker, a, b <-chan struct{}) {
	racy.Point()
	if !t.sleeper.CompareAndSwap(nil, parker) {
		parker.Park(a, b, t.WhenReady())
		return
	}
	if !t.Ready() { // the second look
		parker.Park(a, b, nil)
	}
	t.sleeper.Store(nil)
}

// Closed is a channel that is closed.
var Closed = func() chan struct{} {
	c := make(chan struct{})
	close(c)
	return c
}()

// WhenReady returns a channel that is closed once t is ready.
func (t *Task) WhenReady() <-chan struct{} {
	done := Closed
	t.unlessReady(func(x *extra) {
		if x.done == nil {
			x.done = make(chan struct{})
		}
		done = x.done
	})
	return done
}

// OnReady has callback called once t is ready, which may be at once.
func (t *Task) OnReady(callback func()) {
	if !t.unlessReady(func(x *extra) { x.callbacks = append(x.callbacks, callback) }) {
		t.callBack(callback)
	}
}

// callBack calls a callback, and reports its panic or exit like a task's.
func (t *Task) callBack(callback func()) {
	call.Guard(callback, func(recovered any) {
		_, err := t.host.crashOutcome(recovered)
		t.host.Report(t, err)
	})
}

// unlessReady calls f, under the lock, if publish is sure to see what f does.
// Otherwise t is ready, and it returns false.
func (t *Task) unlessReady(f func(*extra)) bool {
	if t.Ready() {
		return false
	}
	x := ensure(&t.extra)
	racy.Point()
	x.mu.Lock()
	defer x.mu.Unlock()
	if t.Ready() {
		return false
	}
	f(x)
	return true
}
