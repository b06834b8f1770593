package magpie

import (
	"math/bits"

	"github.com/magpie/magpie/internal/task"
)

const (
	minDequeSize  = 16
	keptDequeSize = 1024 // an empty deque gives up a larger buffer
)

// A deque is a growing double-ended queue of tasks. Its user locks it.
//
// An entry goes stale when its task is claimed behind the deque's back. Stale
// entries are dropped as they come to either end, or when the buffer is full.
//
// Neighbours with one parent form a run, which a search accepts or rejects whole,
// so that a waiter's cost does not grow with somebody else's backlog.
type deque struct {
	entries    []dequeEntry // the length is a power of two, or zero
	head, tail uint32       // the oldest entry, and one past the newest; they wrap around
}

type dequeEntry struct {
	task  *task.Task
	first uint32 // where this entry's run began
}

func (d *deque) len() uint32 { return d.tail - d.head }

func (d *deque) at(i uint32) *dequeEntry { return &d.entries[i&uint32(len(d.entries)-1)] }

func (d *deque) push(t *task.Task) {
	if d.newest(); int(d.len()) == len(d.entries) {
		d.makeRoom()
	}
	d.append(t)
}

func (d *deque) append(t *task.Task) {
	first := d.tail
	if d.len() > 0 {
		if before := d.at(d.tail - 1); before.task.Parent() == t.Parent() {
			first = before.first
		}
	}
	*d.at(d.tail) = dequeEntry{t, first}
	d.tail++
}

// makeRoom moves the live entries to a buffer that they fill at most half of.
func (d *deque) makeRoom() {
	old, live := *d, 0
	for i := old.head; i != old.tail; i++ {
		if !old.at(i).task.Claimed() {
			live++
		}
	}
	d.entries, d.tail = make([]dequeEntry, 1<<bits.Len(uint(max(2*live, minDequeSize)-1))), d.head
	for i := old.head; i != old.tail; i++ {
		if t := old.at(i).task; !t.Claimed() {
			d.append(t)
		}
	}
}

// newest and oldest return the live task at one end, or nil if there is none.
func (d *deque) newest() *task.Task {
	for ; d.len() > 0; d.tail-- {
		e := d.at(d.tail - 1)
		if !e.task.Claimed() {
			return e.task
		}
		e.task = nil
	}
	return nil
}

func (d *deque) oldest() *task.Task {
	for ; d.len() > 0; d.head++ {
		e := d.at(d.head)
		if !e.task.Claimed() {
			return e.task
		}
		e.task = nil
	}
	if len(d.entries) > keptDequeSize {
		d.entries = nil
	}
	return nil
}

// A search looks through one deque for tasks whose parent kin includes.
//
// Unless it wants all, having found one it goes on for as long again as that took. So the cost of
// passing other tasks is shared by all that it finds, however they are mixed.
type search struct {
	kin          *task.Lineage
	all          bool
	found        []*task.Task
	left         uint32 // the entries still to be seen, counting from the oldest
	steps, limit int
}

// searchSteps is how long a search holds a deque's lock at a time.
const searchSteps = 1024

// search looks at the oldest entry, and then goes through the runs from the other
// end. It reports whether it should be called again. Entries only ever move towards
// the old end, so a change between two calls hides none that was there at the start.
func (d *deque) search(s *search) (more bool) {
	if t := d.oldest(); t != nil && !s.all && s.kin.Includes(t.Parent()) {
		s.found = append(s.found, t)
		return false
	}
	s.left = min(s.left, d.len())
	for pause := s.steps + searchSteps; s.left > 0 && s.steps < s.limit && s.steps < pause; s.steps++ {
		first := d.at(d.head+s.left-1).first - d.head
		if first >= s.left { // the start of the run has left the deque
			first = 0
		}
		if s.kin.Includes(d.at(d.head + first).task.Parent()) {
			for i := first; i < s.left && s.steps < s.limit; i, s.steps = i+1, s.steps+1 {
				if t := d.at(d.head + i).task; !t.Claimed() {
					if s.found = append(s.found, t); !s.all {
						s.limit = min(s.limit, 2*s.steps)
					}
				}
			}
		}
		s.left = first
	}
	return s.left > 0 && s.steps < s.limit
}
