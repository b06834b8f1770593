package task

// A waiter that has nothing to help with sleeps, and must wake when a descendant
// of the awaited task is queued. The waiter arms a watch and then looks at the
// queues again; a submitter queues and then looks for armed watches. So one of
// them sees the other.
//
// A submitter wakes only the first of a task's watchers, and disarms the watch.
// That watcher either arms it again or, on leaving, wakes the next.
//
// Watches belong to the tree of tasks, so a submitter meets only those of its
// own. Having found that none concerns it, it remembers so until the next one is
// armed, and its subtasks inherit that.

import (
	"container/list"
	"sync"
	"sync/atomic"

	"github.com/magpie/magpie/internal/park"
)

// A tree is what a root shares with all its descendants.
type tree struct {
	interrupted atomic.Int32  // unfinished tasks that have been interrupted
	epoch       atomic.Uint32 // zero if there is no watch, and new whenever one is armed

	mu        sync.Mutex
	lastEpoch uint32
	watches   map[*Task]*watch // by awaited task
}

// A watch is shared by the sleeping waiters of one task. The tree's lock guards it.
type watch struct {
	kin     Lineage
	armed   bool
	parkers list.List // of *park.Parker
}

// tree returns t's tree, or nil if nobody has needed it.
func (t *Task) tree() *tree {
	if x := t.root.extra.Load(); x != nil {
		return x.tree.Load()
	}
	return nil
}

func (t *Task) needTree() *tree { return ensure(&ensure(&t.root.extra).tree) }

// A Watcher is one waiter's part in a watch. The zero value is not watching.
type Watcher struct {
	watch *watch
	place *list.Element
}

// Arm makes sure that some watcher of kin's ancestor is unparked when the next
// descendant is queued. The caller must then search the queues, or call Stop.
func (w *Watcher) Arm(kin Lineage, parker *park.Parker) {
	tr := kin.ancestor.needTree()
	tr.mu.Lock()
	defer tr.mu.Unlock()
	if w.watch == nil {
		if tr.watches == nil {
			tr.watches = make(map[*Task]*watch)
		}
		if w.watch = tr.watches[kin.ancestor]; w.watch == nil {
			w.watch = &watch{kin: kin}
			tr.watches[kin.ancestor] = w.watch
		}
		w.place = w.watch.parkers.PushBack(parker)
	}
	if !w.watch.armed {
		w.watch.armed = true
		tr.lastEpoch = max(tr.lastEpoch+1, 1)
		tr.epoch.Store(tr.lastEpoch)
	}
}

// Watching reports whether Arm has been called since Stop.
func (w *Watcher) Watching() bool { return w.watch != nil }

// Stop leaves the watch, if any, to the next watcher.
func (w *Watcher) Stop(t *Task) {
	if w.watch == nil {
		return
	}
	tr := t.tree()
	tr.mu.Lock()
	defer tr.mu.Unlock()
	if w.watch.parkers.Remove(w.place); w.watch.parkers.Len() > 0 {
		w.watch.fire()
	} else if delete(tr.watches, t); len(tr.watches) == 0 {
		tr.epoch.Store(0)
	}
	*w = Watcher{}
}

func (w *watch) fire() {
	w.armed = false
	w.parkers.Front().Value.(*park.Parker).Unpark()
}

// Watched reports whether anybody may be watching t.
func (t *Task) Watched() bool {
	tr := t.tree()
	return tr != nil && tr.epoch.Load() != 0
}

// AlertWatchers is called when t has been queued. A task's unwatchedIn is an
// epoch in which no watch on it, or on an ancestor, was armed.
func (t *Task) AlertWatchers() {
	tr := t.tree()
	if tr == nil || t.parent == nil {
		return
	}
	epoch := tr.epoch.Load()
	if epoch == 0 {
		return
	}
	if t.parent.unwatchedIn.Load() != epoch {
		epoch = tr.fireAbove(t.parent)
		t.parent.unwatchedIn.Store(epoch)
	}
	t.unwatchedIn.Store(epoch)
}

// fireAbove fires the watches on t and its ancestors, and returns the epoch.
// Trees can be very deep or have very many watches, so it goes the shorter way.
func (tr *tree) fireAbove(t *Task) uint32 {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	if len(tr.watches) < int(t.depth/generation) {
		for _, w := range tr.watches {
			if w.armed && w.kin.Includes(t) {
				w.fire()
			}
		}
	} else {
		for ; t != nil; t = t.parent {
			if w := tr.watches[t]; w != nil && w.armed {
				w.fire()
			}
		}
	}
	return tr.lastEpoch
}
