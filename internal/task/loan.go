package task

// A task that waits lends its seat to what the wait runs. Any goroutine may wait
// with the task's context, but the seat holds one of them at a time, and the rest
// stand in line. The exception is a goroutine that is running one of the pool's
// tasks: it has a seat anyway, and may well be the one that the line waits for.

import (
	"github.com/magpie/magpie/internal/errs"
	"github.com/magpie/magpie/internal/park"
)

// A Loan is the use of a task's seat to run one other task. It ends with Run or Return.
type Loan struct {
	lender *Task
	height uint32 // of the task that is to run; an estimate, unless it is near MaxDepth
}

// Borrow returns a loan of t's seat, if the calling goroutine may have one now.
func (t *Task) Borrow() (Loan, bool) {
	if t.borrowAlone() {
		return Loan{t, t.height + 1}, true
	}
	if !t.host.Running() {
		return Loan{}, false
	}
	return t.Share(), true
}

func (t *Task) borrowAlone() bool {
	return t.addUnless(func(s state) bool { return s.loans() > 0 }, oneLoan)
}

// Share returns a loan of t's seat, whoever else has one.
func (t *Task) Share() Loan {
	// The other loans may be beneath this one on the stack, so they add to its height.
	return Loan{t, t.height + t.add(oneLoan).loans()}
}

// RunFor runs t in the seat of a caller that waits for it, if t is still queued and
// the loan takes no thought. It reports whether t is now ready.
func (t *Task) RunFor(caller *Task) bool {
	if !t.Claimed() && caller.height+1 < MaxDepth && caller.borrowAlone() {
		if loan := (Loan{caller, caller.height + 1}); t.Claim(caller.account) {
			loan.Run(t)
		} else {
			loan.Return()
		}
	}
	return t.Ready()
}

// AwaitLoan is Borrow for a goroutine that has to stand in line. See gate.Line.Wait.
func (t *Task) AwaitLoan(parker *park.Parker, sleep func() error) (Loan, error) {
	return Loan{t, 1}, ensure(&ensure(&t.extra).borrowers).Wait(lender{}, t, parker, sleep)
}

type lender struct{}

func (lender) Grant(t *Task) error {
	if !t.borrowAlone() {
		return errs.ErrQueueFull
	}
	return nil
}

// TooHigh reports whether the calling goroutine already has MaxDepth tasks on its stack.
func (l *Loan) TooHigh() bool { return l.height >= MaxDepth && l.measure() >= MaxDepth }

func (l *Loan) measure() uint32 {
	l.height = uint32(max(l.lender.host.mark.OnStack(MaxDepth), 1))
	return l.height
}

// Account returns the account of the seat.
func (l Loan) Account() *Account { return l.lender.account }

// Run starts a claimed task in the seat, and then ends the loan.
func (l Loan) Run(t *Task) {
	defer l.Return()
	t.height = l.height
	t.Start(l.lender.account)
}

// Return ends a loan that ran nothing.
func (l Loan) Return() {
	l.lender.sub(oneLoan)
	if x := l.lender.extra.Load(); x != nil {
		if line := x.borrowers.Load(); line != nil {
			line.Admit(lender{})
		}
	}
}
