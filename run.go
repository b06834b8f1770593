package magpie

// This file takes a claimed task through the steps that task.go describes.

// start runs a claimed task for w, unless it is too late for that.
func (t *task) start(w *worker) {
	t.worker = w
	if !t.undisturbed() {
		if err := t.inheritedError(); err != nil || t.pool.aborted.Load() {
			t.skip(canceled, err)
			return
		}
	}
	t.call()
}

// call calls t's function and ends t, however the function leaves.
func (t *task) call() {
	returned := false
	defer func() {
		if !returned {
			t.crash(recover())
		}
	}()
	err := t.body.run(t)
	returned = true
	t.end(outcomeOf(err), err)
}

// outcomeOf returns the outcome of a function that returned err.
func outcomeOf(err error) outcome {
	if err != nil {
		return failed
	}
	return succeeded
}

// crash ends a task whose function did not return; see crashOutcome.
func (t *task) crash(recovered any) {
	o, err := crashOutcome(recovered)
	defer t.end(o, err)
	t.pool.report(t, err)
}

// skip ends a claimed task without running it. ShutdownNow, if it has been
// called, is the reason for every such task, so that it can count them all.
func (t *task) skip(o outcome, err error) {
	if t.pool.aborted.Load() {
		o, err = discarded, ErrShutdown
		t.pool.discarded.Add(1)
	}
	t.end(o, err)
}

// passOver is skip for a goroutine that acts for no worker.
func (t *task) passOver(o outcome, err error) {
	t.pool.visitors.Add(1)
	defer t.pool.endVisit()
	t.worker = t.pool.common
	t.skip(o, err)
}

// end records the outcome of a claimed task.
func (t *task) end(o outcome, err error) {
	t.err = err
	if o <= exited && !t.undisturbed() {
		t.keepCause()
	}
	defer t.settle(o) // even if OnError exits the goroutine
	t.body.ended(t, o)
}

func (t *task) settle(o outcome) {
	if t.add(isEnded | state(o)<<outcomeShift).finished() {
		t.finish(t.worker)
	}
}

// finish finishes t, and then each ancestor that had nothing else to wait for.
// The receiver may be nil.
func (t *task) finish(w *worker) {
	defer func() {
		if t != nil { // a hook or callback exited the goroutine
			t.parent.release().finish(w)
		}
	}()
	for ; t != nil; t = t.parent.release() {
		s, body := t.load(), t.body
		t.body = nil
		if o := s.outcome(); o != noOutcome {
			w.outcomes[o].Add(1)
		}
		if s&isInterrupted != 0 || t.extra.Load() != nil {
			t.closeContext(s)
		}
		switch body := body.(type) {
		case goFunc, *member: // have no future
		case *timed:
			body.reportAndPublish(t)
		default:
			t.publish()
		}
	}
}

// publish makes t's future ready.
//
// Waiters make t.extra and then look at the state; publish changes the state
// and then looks for t.extra. So one of them sees the other.
func (t *task) publish() {
	t.add(isReady)
	x := t.extra.Load()
	if x == nil {
		return
	}
	x.mu.Lock()
	done, callbacks := x.done, x.callbacks
	x.callbacks = nil
	x.mu.Unlock()
	if done != nil {
		close(done)
	}
	each(callbacks, t.callBack)
}

// callBack calls a callback, and reports its panic or exit like a task's.
func (t *task) callBack(callback func()) {
	orElse(callback, func(err error) { t.pool.report(t, err) })
}
