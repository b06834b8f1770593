package fork

import (
	"context"
	"math/bits"
	"sync/atomic"

	"github.com/magpie/magpie/internal/errs"
	"github.com/magpie/magpie/internal/task"
	"github.com/magpie/magpie/internal/wait"
)

// A Stack is the joins that are under way in one task. The methods for the steps of
// a plain join are small enough to inline.
type Stack[In, Out any] struct {
	recursion  *recursion
	depth      int    // joins whose first half is being evaluated
	plainBelow int    // a join at this depth or more is guarded
	countdown  int    // joins until the next poll
	alerts     uint32 // recursion.alerts at the last poll

	guards   []guard[In, Out] // outermost first
	promoted int              // the guards before this one have a branch
	wanted   int              // guards to keep in reserve
	deepest  int

	task   *task.Task
	branch *branch[In, Out] // that the task is; nil for the first task
	maker  Maker[In, Out]
	eval   func(In) (Out, error)
}

type guard[In, Out any] struct {
	in     In
	branch *branch[In, Out]
}

func (m Maker[In, Out]) evaluate(r *recursion, t *task.Task, b *branch[In, Out], in In) (Out, error) {
	s, eval := m()
	*s = Stack[In, Out]{recursion: r, task: t, branch: b, maker: m, eval: eval, wanted: bits.Len(uint(r.scheduler.Parallelism()))}
	return eval(in)
}

// Context returns the context of the stack's task.
func (s *Stack[In, Out]) Context() context.Context { return s.task }

// Push begins a plain join, and returns the depth for Pop. If it returns false, it
// has done nothing, and the join is one for JoinGuarded.
func (s *Stack[In, Out]) Push() (depth int, plain bool) {
	depth = s.depth
	if s.countdown--; s.countdown < 0 || depth >= s.plainBelow || s.recursion.alerts.Load() != s.alerts {
		return depth, false
	}
	s.depth++
	return depth, true
}

// Pop ends the first half of a join. If it returns false, call Check.
func (s *Stack[In, Out]) Pop(depth int) (quiet bool) {
	s.depth = depth
	return s.recursion.alerts.Load() == s.alerts
}

// Check returns the error of a first half, or any other reason not to evaluate the second.
func (s *Stack[In, Out]) Check(err error) error {
	if err != nil {
		return err
	}
	return s.poll()
}

// JoinGuarded is a whole join, whose second half may be promoted.
func (s *Stack[In, Out]) JoinGuarded(a, b In) (Out, Out, error) {
	x, half, err := s.firstHalf(a, b)
	var y Out
	switch {
	case err != nil:
	case half != nil:
		y, err = half.out, half.task.Result()
	default:
		if s.recursion.alerts.Load() != s.alerts {
			err = s.poll()
		}
		if err == nil {
			y, err = s.eval(b)
		}
	}
	if err != nil {
		return s.Fail(err)
	}
	return x, y, nil
}

// firstHalf evaluates a with b on the stack. If b was promoted, it returns its
// branch. However it leaves, that branch has finished.
func (s *Stack[In, Out]) firstHalf(a, b In) (x Out, half *branch[In, Out], err error) {
	depth, n, returned := s.depth, len(s.guards), false
	s.guards = append(s.guards, guard[In, Out]{in: b})
	s.depth, s.deepest = depth+1, max(s.deepest, depth+1)
	s.reserve()
	defer func() {
		half, s.guards, s.depth = s.guards[n].branch, s.guards[:n], depth
		if s.promoted = min(s.promoted, n); half != nil {
			s.await(half, err, returned)
		}
		s.reserve()
	}()
	if s.countdown < 0 || s.recursion.alerts.Load() != s.alerts {
		err = s.poll()
	}
	if err == nil {
		x, err = s.eval(a)
	}
	returned = true
	return x, nil, err
}

// reserve decides which joins are guarded from here on.
func (s *Stack[In, Out]) reserve() {
	if s.plainBelow = s.deepest; len(s.guards)-s.promoted < s.wanted {
		s.plainBelow = 0
	}
}

// await waits for a promoted half. If the first half failed or did not return, it stops it first.
func (s *Stack[In, Out]) await(half *branch[In, Out], err error, returned bool) {
	defer wait.Wait{Task: &half.task, Caller: s.task}.Join()
	if s.countdown = 0; !returned { // the function may yet recover, so the recursion has not failed
		half.abandoned.Store(true)
		s.recursion.anyAbandoned.Store(true)
		defer s.recursion.alerts.Add(1)
		wait.Interrupt(&half.task)
	} else if err != nil {
		_, _, _ = s.Fail(err)
	}
}

// poll looks for the end of the recursion, and promotes what it may.
func (s *Stack[In, Out]) poll() error {
	r := s.recursion
	alerts := r.alerts.Load()
	if err := errs.FromContext(s.task); err != nil {
		return err
	}
	defer s.reserve()
	if alerts != s.alerts { // somebody is short of work, or the work has turned slow
		s.alerts, s.deepest = alerts, s.depth
	}
	for s.countdown = 0; s.promoted < len(s.guards); s.promoted++ {
		// Half of the limit on depth is left for what the function itself submits.
		if s.task.TooDeep(task.MaxDepth/2) || !r.mayFork() {
			s.countdown = joinsPerPoll
			break
		}
		b := &branch[In, Out]{recursion: r, parent: s.branch, maker: s.maker, in: s.guards[s.promoted].in}
		if err := r.scheduler.Submit(s.task, &b.task, b); err != nil {
			r.queued.Add(-1)
			return err
		}
		s.guards[s.promoted].branch = b
	}
	return nil
}

// Fail stops the recursion, and returns what a join that has failed should.
func (s *Stack[In, Out]) Fail(err error) (_, _ Out, first error) {
	first = s.branch.fail(s.recursion, err)
	return
}

// A branch is the second half of a join, promoted to a task.
type branch[In, Out any] struct {
	task      task.Task
	recursion *recursion
	parent    *branch[In, Out]
	maker     Maker[In, Out]
	in        In
	out       Out
	started   bool
	abandoned atomic.Bool // by a panic or an exit in the first half
}

func (b *branch[In, Out]) Run(context.Context) (err error) {
	b.started = true
	b.recursion.queued.Add(-1)
	b.recursion.alerts.Add(1)
	b.out, err = b.maker.evaluate(b.recursion, &b.task, b, b.in)
	return err
}

func (b *branch[In, Out]) Ended(_ *task.Task, o task.Outcome, err error) {
	if !b.started {
		b.recursion.queued.Add(-1)
	}
	if o != task.Succeeded {
		_ = b.fail(b.recursion, err) // the join that promoted it returns that
	}
}

// fail stops the recursion and returns its first failure, unless nobody wants the
// result of b, which may be nil.
func (b *branch[In, Out]) fail(r *recursion, err error) error {
	if r.anyAbandoned.Load() {
		for ; b != nil; b = b.parent {
			if b.abandoned.Load() {
				return err
			}
		}
	}
	return r.fail(err)
}
