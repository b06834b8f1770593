package magpie

// A waiter that has nothing to help with sleeps, and must wake when a
// descendant of the awaited task is queued. The waiter sets a watch and then
// looks at the deques again; a submitter queues and then looks for watches. So
// one of them sees the other.
//
// Watches belong to the tree of tasks, so a submitter meets only those of its
// own. Having found that none concerns it, it remembers so until the next watch
// is set, and its subtasks inherit that.

import (
	"sync"
	"sync/atomic"
)

// A tree is what a top task shares with all its descendants.
type tree struct {
	interrupted atomic.Int32  // unfinished tasks that have been interrupted
	epoch       atomic.Uint32 // zero if there is no watch, and new with each one

	mu        sync.Mutex
	lastEpoch uint32
	watches   map[*task]*watch // by awaited task
}

// A watch is shared by the sleeping waiters of one task. The tree's lock guards it.
type watch struct {
	kin      lineage
	bell     chan struct{} // closed to wake them
	sleepers int
}

// tree returns t's tree, or nil if nobody has needed it.
func (t *task) tree() *tree {
	if x := t.top.extra.Load(); x != nil {
		return x.tree.Load()
	}
	return nil
}

func (t *task) needTree() *tree { return ensure(&t.top.needExtra().tree) }

func (tr *tree) watch(kin lineage) *watch {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	w := tr.watches[kin.root]
	if w == nil {
		if tr.watches == nil {
			tr.watches = make(map[*task]*watch)
		}
		w = &watch{kin: kin, bell: make(chan struct{})}
		tr.watches[kin.root] = w
		tr.lastEpoch = max(tr.lastEpoch+1, 1)
		tr.epoch.Store(tr.lastEpoch)
	}
	w.sleepers++
	return w
}

// unwatch undoes watch, and returns what the lineage has learnt meanwhile.
func (tr *tree) unwatch(w *watch) lineage {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	if w.sleepers--; w.sleepers == 0 && tr.watches[w.kin.root] == w {
		tr.ring(w)
	}
	return w.kin
}

// ring wakes the sleepers of w and removes it. The caller holds the lock.
func (tr *tree) ring(w *watch) {
	close(w.bell)
	delete(tr.watches, w.kin.root)
	if len(tr.watches) == 0 {
		tr.epoch.Store(0)
	}
}

// alertHelpers wakes whoever sleeps in a wait for an ancestor of t, which has
// just been queued. A task's quiet is an epoch in which there was no such wait.
func (t *task) alertHelpers() {
	tr := t.tree()
	if tr == nil || t.parent == nil {
		return
	}
	epoch := tr.epoch.Load()
	if epoch == 0 {
		return
	}
	if t.parent.quiet.Load() != epoch {
		epoch = tr.ringAbove(t.parent)
		t.parent.quiet.Store(epoch)
	}
	t.quiet.Store(epoch)
}

// ringAbove rings the watches on t and its ancestors, and returns the epoch.
// Trees can be very deep or have very many sleepers, so it goes the shorter way.
func (tr *tree) ringAbove(t *task) uint32 {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	if len(tr.watches) < int(t.depth/generation) {
		for _, w := range tr.watches {
			if w.kin.includes(t) {
				tr.ring(w)
			}
		}
	} else {
		for ; t != nil; t = t.parent {
			if w := tr.watches[t]; w != nil {
				tr.ring(w)
			}
		}
	}
	return tr.lastEpoch
}

// A lineage tells whether tasks descend from root. It remembers its last
// answer, so a question costs only the distance from the one before.
type lineage struct {
	root, last *task
	answer     bool
}

func lineageOf(root *task) lineage { return lineage{root, root, true} }

// includes reports whether t, which may be nil, is the root or descends from it.
func (l *lineage) includes(t *task) bool {
	if t == nil || t.top != l.root.top || t.depth < l.root.depth {
		return false
	}
	a, b := t, l.last
	for a != b && a.depth > l.root.depth {
		if a.depth >= b.depth {
			a = a.parent
		} else {
			b = b.parent
		}
	}
	if a != b {
		l.answer = a == l.root
	}
	l.last = t
	return l.answer
}
