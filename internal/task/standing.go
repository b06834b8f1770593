package task

// This file is what a task carries for the scheduler to rank it by. All of it is
// set after Bind, and before anybody else can see the task.

// Priority returns 1 for a task of high priority, -1 for low, and otherwise 0.
func (t *Task) Priority() int { return int(t.traits/isHigh%2) - int(t.traits/isLow%2) }

// SetPriority sets what Priority returns.
func (t *Task) SetPriority(priority int) {
	if t.traits &^= isHigh | isLow; priority > 0 {
		t.traits |= isHigh
	} else if priority < 0 {
		t.traits |= isLow
	}
}

// Inherit gives inside work the priority of the task that submits it.
func (t *Task) Inherit(caller *Task) {
	t.traits = t.traits&^(isHigh|isLow) | caller.traits&(isHigh|isLow)
}

// MarkSpare marks a task that only speeds up work which others will finish anyway.
func (t *Task) MarkSpare() { t.traits |= isSpare }

// Yields returns the lowest priority of outside work that goes ahead of t.
func (t *Task) Yields() int { return t.Priority() + 1 - int(t.traits/isSpare%2) }

// FreesASeat reports whether a running task's return would leave its seat to other
// work. It does not if a waiter or a volunteer is running it.
func (t *Task) FreesASeat() bool { return t.height == 0 }

// A Ticket follows outside work that has a deadline: one root, or the members of one scope.
type Ticket interface {
	// Begin is called when a task is about to start. It returns false if the work is shed.
	Begin() bool
	// Skipped is called when a task never will. It returns whether the work has been
	// shed, and the queued tasks that go with this one.
	Skipped() (shed bool, riders []*Task)
	// Finish is called when the root finishes. A group's ticket may have several in turn.
	Finish()
}

// SetTicket subjects t to a ticket. All that have one in a tree must have the same.
func (t *Task) SetTicket(ticket Ticket) {
	if t.traits |= hasTicket; t.root.ticket() == nil {
		ensure(&t.root.extra).ticket.Store(&ticket)
	}
}

// Ticket returns t's ticket, or nil.
func (t *Task) Ticket() Ticket {
	if t.traits&hasTicket == 0 {
		return nil
	}
	return t.root.ticket()
}

func (t *Task) ticket() Ticket {
	if x := t.extra.Load(); x != nil && x.ticket.Load() != nil {
		return *x.ticket.Load()
	}
	return nil
}
