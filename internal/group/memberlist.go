package group

// A memberList is a first-in, first-out list of members that may not have been
// claimed. A member is in at most one. Its group's lock guards it.
type memberList struct {
	first, last *member
	credit      int // pushes until the next sweep, less minSweepInterval
}

const minSweepInterval = 32

func (l *memberList) push(m *member) {
	if l.credit--; l.credit < -minSweepInterval {
		l.sweep()
	}
	l.append(m)
}

func (l *memberList) append(m *member) {
	if l.first == nil {
		l.first = m
	} else {
		l.last.next = m
	}
	l.last = m
}

func (l *memberList) pop() *member {
	m := l.first
	if m != nil {
		if l.first, m.next = m.next, nil; l.first == nil {
			l.last = nil
		}
	}
	return m
}

// clear unlinks the members, or a kept context of one would keep the rest alive.
// It is for when all are claimed, and is cheaper than sweep, which reads each state.
func (l *memberList) clear() {
	for l.pop() != nil {
	}
	l.credit = 0
}

// sweep drops the claimed members. Each one that it keeps puts off the next
// sweep by a push, so the cost of a push is constant on average.
func (l *memberList) sweep() {
	old := *l
	*l = memberList{}
	for m := old.pop(); m != nil; m = old.pop() {
		if !m.task.Claimed() {
			l.append(m)
			l.credit++
		}
	}
}
