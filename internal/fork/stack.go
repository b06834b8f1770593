package fork

import (
	"context"

	"github.com/magpie/magpie/internal/errs"
	"github.com/magpie/magpie/internal/task"
	"github.com/magpie/magpie/internal/wait"
)

// A Stack is the joins that are under way in one task. They are numbered from the
// outermost. The methods for a join's common steps are small enough to inline.
type Stack[In, Out any] struct {
	recursion *recursion
	later     []In               // the second argument of each join
	promoted  []*branch[In, Out] // the tasks for a prefix of later
	countdown int                // to the next poll
	alerts    uint32             // recursion.alerts at the last poll

	task *task.Task
	eval func(Stack[In, Out], In) (Out, error)
}

// Context returns the context of the stack's task.
func (s *Stack[In, Out]) Context() context.Context { return s.task }

// Push begins a join and returns its number. If ok is false, call PushAndPoll too.
func (s *Stack[In, Out]) Push(b In) (n int, ok bool) {
	n = len(s.later)
	if s.countdown--; s.countdown < 0 || n >= cap(s.later) || s.recursion.alerts.Load() != s.alerts {
		return n, false
	}
	s.later = s.later[:n+1]
	s.later[n] = b
	return n, true
}

// PushAndPoll is the uncommon way to begin a join.
func (s *Stack[In, Out]) PushAndPoll(b In) error {
	s.later = append(s.later, b)
	return s.Poll()
}

// Promoted reports whether join n has to end with Await, in place of Pop.
func (s *Stack[In, Out]) Promoted(n int) bool { return n < len(s.promoted) }

// Pop ends join n and returns its second argument. If ok is false, call Poll.
func (s *Stack[In, Out]) Pop(n int) (b In, ok bool) {
	b, s.later = s.later[n], s.later[:n]
	return b, s.recursion.alerts.Load() == s.alerts
}

// Poll looks for the end of the recursion, and promotes what it may.
func (s *Stack[In, Out]) Poll() error {
	r := s.recursion
	alerts := r.alerts.Load()
	if err := errs.FromContext(s.task); err != nil {
		return err
	}
	s.alerts = alerts
	for s.countdown = 0; len(s.promoted) < len(s.later); {
		// Half of the limit on depth is left for what the function itself submits.
		if s.task.TooDeep(task.MaxDepth/2) || !r.mayFork() {
			s.countdown = joinsPerPoll
			break
		}
		b := &branch[In, Out]{recursion: r, eval: s.eval, in: s.later[len(s.promoted)]}
		if err := r.scheduler.Submit(s.task, &b.task, b); err != nil {
			return err
		}
		s.promoted = append(s.promoted, b)
	}
	return nil
}

// Await ends join n, whose first half gave x and whose second was promoted.
func (s *Stack[In, Out]) Await(n int, x Out) (Out, Out, error) {
	b := s.promoted[n]
	if s.awaitFrom(n); b.task.Result() != nil {
		return s.Fail(n, b.task.Result())
	}
	return x, b.out, nil
}

// Fail stops the recursion, abandons join n, and returns the first failure.
func (s *Stack[In, Out]) Fail(n int, err error) (_, _ Out, first error) {
	first = s.recursion.fail(err)
	s.awaitFrom(n)
	return
}

// awaitFrom waits for the promoted half of join n, and forgets the join. Later
// ones are left only if the function recovered a panic that passed through them.
func (s *Stack[In, Out]) awaitFrom(n int) {
	for last := len(s.promoted) - 1; last >= n; last-- {
		wait.Wait{Task: &s.promoted[last].task, Caller: s.task}.Join()
		s.promoted = s.promoted[:last]
	}
	s.later, s.countdown = s.later[:n], 0
}

// A branch is the second half of a join, promoted to a task.
type branch[In, Out any] struct {
	task      task.Task
	recursion *recursion
	eval      func(Stack[In, Out], In) (Out, error)
	in        In
	out       Out
}

func (b *branch[In, Out]) Run(context.Context) (err error) {
	b.recursion.queued.Add(-1)
	b.recursion.alerts.Add(1)
	b.out, err = b.eval(Stack[In, Out]{recursion: b.recursion, eval: b.eval, task: &b.task}, b.in)
	return err
}

func (b *branch[In, Out]) Ended(_ *task.Task, o task.Outcome, err error) {
	if o != task.Succeeded {
		_ = b.recursion.fail(err) // the join that promoted it returns that
	}
}
