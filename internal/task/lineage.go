package task

// A Lineage tells whether tasks descend from an ancestor. It remembers its last
// answer, so a question costs only the distance from the one before.
type Lineage struct {
	ancestor, last *Task
	answer         bool
}

// LineageOf returns the lineage of t.
func LineageOf(t *Task) Lineage { return Lineage{t, t, true} }

// Includes reports whether t, which may be nil, is the ancestor or descends from it.
func (l *Lineage) Includes(t *Task) bool {
	if t == nil || t.root != l.ancestor.root || t.depth < l.ancestor.depth {
		return false
	}
	a, b := t, l.last
	for a != b && a.depth > l.ancestor.depth {
		if a.depth >= b.depth {
			a = a.parent
		} else {
			b = b.parent
		}
	}
	if a != b {
		l.answer = a == l.ancestor
	}
	l.last = t
	return l.answer
}

// Ancestor returns the task whose lineage l is.
func (l *Lineage) Ancestor() *Task { return l.ancestor }
