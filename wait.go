package magpie

// An inside waiter runs the awaited task or its descendants, and nothing else.
// The awaited task cannot finish before they do, so whatever the waiter stacks
// on top of itself is something that it had to wait for anyway: helping adds no
// edge to the graph of waits, and so no cycle. And a waiter sleeps only while
// none of those tasks is queued, so no wait depends on a free worker.

import "context"

// wait returns nil once t is ready, or the reason for giving up.
func (t *task) wait(ctx context.Context) error {
	if ctx == nil {
		return errNilContext
	}
	if t.is(isReady) {
		return nil
	}
	// The usual inside wait is for a queued subtask with the caller's own
	// context. That needs no look at ctx, since start takes one.
	if parent := t.parent; ctx == parent && t.origin != t && parent.worker.height() < maxHeight && t.claim() {
		parent.worker.runCounting(t, oneHigher+oneClaimed)
		if t.is(isReady) {
			return nil
		}
	}
	caller, _ := t.pool.caller(ctx)
	if caller == nil {
		return t.block(ctx, nil)
	}
	return t.help(ctx, caller, maxHeight, nil)
}

// join waits until t is ready, whatever has become of ctx. It ignores the limit
// on height, so it is for tasks that have been interrupted and will not start,
// or that stand for plain calls. The caller may be nil.
func (t *task) join(caller *task) {
	if caller == nil || t.help(context.Background(), caller, noHeightLimit, nil) != nil {
		<-t.whenReady()
	}
}

// block waits for t without helping. It also returns nil when or is closed.
func (t *task) block(ctx context.Context, or <-chan struct{}) error {
	if t.spinUntilReady() {
		return nil
	}
	return t.park(ctx, or)
}

func (t *task) park(ctx context.Context, or <-chan struct{}) error {
	select {
	case <-t.whenReady():
	case <-or:
	case <-ctx.Done():
		if !t.is(isReady) {
			return contextError(ctx)
		}
	}
	return nil
}

// help runs t, or its queued descendants, until t is ready. If claimKnown is not
// nil, it claims descendants that a search of the deques would miss or be slow to find.
func (t *task) help(ctx context.Context, caller *task, limit int32, claimKnown func() *task) error {
	w, kin := caller.worker, lineageOf(t)
	if t.is(isClaimed) && kin.includes(caller) {
		return ErrDeadlock
	}
	for !t.is(isReady) {
		if err := contextError(ctx); err != nil {
			return err
		}
		if w.height() >= limit {
			return ErrTooDeep
		}
		if t.claim() {
			w.runCounting(t, oneHigher+oneClaimed)
		} else if next := t.awaitDescendant(ctx, w, &kin, claimKnown); next != nil {
			w.runNested(next)
		}
	}
	return nil
}

// awaitDescendant claims a queued descendant of t. If there is none, it returns
// nil once there may be one, t is ready, or ctx has ended.
func (t *task) awaitDescendant(ctx context.Context, w *worker, kin *lineage, claimKnown func() *task) *task {
	for range waiterSpins {
		if next := w.takeUnder(kin, claimKnown); next != nil || t.is(isReady) {
			return next
		}
		if !t.pool.yield() {
			break
		}
	}
	tree := t.needTree()
	watch := tree.watch(*kin)
	racy()
	next := w.takeUnder(kin, claimKnown) // the second look
	if next == nil {
		_ = t.park(ctx, watch.bell) // help finds out what woke it
	}
	*kin = tree.unwatch(watch)
	return next
}

var closedChannel = func() chan struct{} {
	c := make(chan struct{})
	close(c)
	return c
}()

// whenReady returns a channel that is closed once t is ready.
func (t *task) whenReady() <-chan struct{} {
	done := closedChannel
	t.unlessReady(func(x *extra) {
		if x.done == nil {
			x.done = make(chan struct{})
		}
		done = x.done
	})
	return done
}

// onReady has callback called once t is ready, which may be at once.
func (t *task) onReady(callback func()) {
	if !t.unlessReady(func(x *extra) { x.callbacks = append(x.callbacks, callback) }) {
		t.callBack(callback)
	}
}

// unlessReady calls f, under the lock, if publish is sure to see what f does.
// Otherwise t is ready, and it returns false.
func (t *task) unlessReady(f func(*extra)) bool {
	if t.is(isReady) {
		return false
	}
	x := t.needExtra()
	racy()
	x.mu.Lock()
	defer x.mu.Unlock()
	if t.is(isReady) {
		return false
	}
	f(x)
	return true
}
