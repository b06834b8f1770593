package magpie

// Join is two plain calls, with the second argument noted on a stack while the
// first is evaluated. Now and then the oldest note, which stands for the largest
// piece of work, is promoted to a real subtask that another worker can steal.
//
// Two things keep promotion rare. A Fork keeps only a few promoted tasks that
// nobody has taken. And the whole recursion may promote only so often, after an
// opening burst, so that work too short to share does not pay for sharing.

import (
	"cmp"
	"context"
	"sync/atomic"
	"time"
)

const (
	joinsPerPoll = 256
	forkInterval = 5 * time.Microsecond
	forksAtOnce  = 4 // per worker: the burst that forkInterval allows
	remindAfter  = 200 * time.Microsecond
)

// Recurse evaluates a divide-and-conquer function on the pool: fn handles a
// small argument itself, and passes the halves of a large one to [Fork.Join].
// There is no cut-off to tune, since most joins cost a few nanoseconds.
//
// The recursion is admitted as one task. When a call fails or ctx ends, running
// calls are interrupted and, within microseconds, no more are made. Recurse
// returns the first failure, with a zero value, once no call is still running.
func Recurse[In, Out any](ctx context.Context, p *Pool, in In, fn func(*Fork[In, Out], In) (Out, error)) (Out, error) {
	var out, zero Out
	if err := cmp.Or(p.check(ctx), checkFunc(fn == nil)); err != nil {
		return zero, p.refusal(err)
	}
	r := &recursion{group: NewGroup(ctx, p, GroupConfig{})}
	_ = r.group.Go(ctx, func(ctx context.Context) (err error) { // Wait returns a refusal
		stop := context.AfterFunc(ctx, func() { r.news.Add(1) })
		out, err = fn(&Fork[In, Out]{recursion: r, fn: fn, task: ctx.(*task)}, in)
		stop() // not deferred: after a panic, branches are still running
		return err
	})
	defer r.forgetReminder()
	if err := r.group.Wait(ctx); err != nil {
		return zero, err
	}
	return out, nil
}

// A recursion is what the Forks of one call of Recurse share.
type recursion struct {
	group *Group

	news     atomic.Uint32 // changes when every Fork should poll: on a steal, a reminder or the end
	queued   atomic.Int32  // promoted tasks that have not started
	paidUpTo atomic.Int64  // the Pool.now at which all forks so far were due

	reminding atomic.Bool // the reminder is set
	reminder  atomic.Pointer[time.Timer]
}

// mayFork reports whether another task may be promoted now, and counts it if so.
// Forks that race here may overshoot a little, which does no harm.
func (r *recursion) mayFork() bool {
	others := r.group.pool.capacity() - 1
	if int(r.queued.Load()) >= 2*others {
		return false
	}
	now := r.group.pool.now()
	due := max(now, time.Duration(r.paidUpTo.Load())) + forkInterval
	if due-now > time.Duration(others+2)*forksAtOnce*forkInterval {
		r.remind()
		return false
	}
	r.paidUpTo.Store(int64(due))
	r.queued.Add(1)
	return true
}

// remind makes the Forks poll again soon, after a promotion was put off. Their
// own next poll is many joins away, and the work may be about to turn slow.
func (r *recursion) remind() {
	if !r.reminding.Load() && !r.reminding.Swap(true) {
		r.reminder.Store(time.AfterFunc(remindAfter, func() {
			r.reminding.Store(false)
			r.news.Add(1)
		}))
	}
}

func (r *recursion) forgetReminder() {
	if timer := r.reminder.Load(); timer != nil {
		timer.Stop()
	}
}

// fail stops the recursion, and returns its first failure.
func (r *recursion) fail(err error) error {
	g := r.group
	g.fail(&g.first, err, true)
	r.news.Add(1)
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.first.errs[0]
}

// A Fork lets the function of [Recurse] call itself. It is valid only during the
// call that it was passed to, and only on that goroutine.
type Fork[In, Out any] struct {
	fn        func(*Fork[In, Out], In) (Out, error)
	recursion *recursion
	task      *task

	later     []In               // the second arguments of the joins under way, outermost first
	promoted  []*branch[In, Out] // the tasks for a prefix of later
	countdown int                // to the next poll
	news      uint32             // recursion.news at the last poll

	_ cacheLinePad // the fields above are written by every Join
}

// Context returns the context of the task that the current call runs in. Pass
// it on to anything that blocks, or that uses the pool.
func (f *Fork[In, Out]) Context() context.Context { return f.task }

// Join evaluates the function on a and on b, in parallel if a worker is free and
// the work is long enough, and returns when neither is running. If either fails,
// or the recursion has been stopped, it returns zero values and the first
// failure, which the caller should return.
//
// Work is shared only from within Join, and only so often. So the halves must
// not wait for each other, and a slow call that follows a burst of quick ones may
// keep the rest to itself until it returns or joins. Like a plain call, Join has
// no limit on depth but the goroutine's stack.
//
// A panic passes through Join without waiting for the other half, since a defer
// would make every Join half as dear again. So release what both halves use
// after Recurse returns, not in a deferred call of the function.
func (f *Fork[In, Out]) Join(a, b In) (Out, Out, error) {
	n := len(f.later)
	if f.countdown--; f.countdown >= 0 && n < cap(f.later) && !f.hasNews() {
		f.later = f.later[:n+1]
		f.later[n] = b
	} else if err := f.noteAndPoll(b); err != nil {
		return f.failJoin(n, err)
	}
	x, err := f.fn(f, a)
	if err != nil {
		return f.failJoin(n, err)
	}
	if n < len(f.promoted) {
		return f.joinPromoted(n, x)
	}
	b, f.later = f.later[n], f.later[:n] // cheaper than keeping b across the call
	if f.hasNews() {
		if err := f.poll(); err != nil {
			return f.failJoin(n, err)
		}
	}
	y, err := f.fn(f, b)
	if err != nil {
		return f.failJoin(n, err)
	}
	return x, y, nil
}

func (f *Fork[In, Out]) hasNews() bool { return f.recursion.news.Load() != f.news }

// noteAndPoll is the uncommon way to begin a join. Keeping its calls out of the
// common way saves that from spilling its registers.
func (f *Fork[In, Out]) noteAndPoll(b In) error {
	f.later = append(f.later, b)
	return f.poll()
}

// poll looks for the end of the recursion, and promotes what it may.
func (f *Fork[In, Out]) poll() error {
	r := f.recursion
	news := r.news.Load()
	if err := contextError(f.task); err != nil {
		return err
	}
	f.news = news
	for f.countdown = 0; len(f.promoted) < len(f.later); {
		// Half of the limit on depth is left for what fn itself submits.
		if f.task.depth > maxDepth*generation/2 || !r.mayFork() {
			f.countdown = joinsPerPoll
			break
		}
		b := &branch[In, Out]{in: f.later[len(f.promoted)]}
		b.fork = Fork[In, Out]{recursion: r, fn: f.fn, task: &b.task}
		if err := f.task.pool.submitBody(f.task, &b.task, b); err != nil {
			return err
		}
		f.promoted = append(f.promoted, b)
	}
	return nil
}

// joinPromoted completes join number n, whose second half was promoted.
func (f *Fork[In, Out]) joinPromoted(n int, x Out) (Out, Out, error) {
	b := f.promoted[n]
	f.awaitFrom(n)
	if b.task.err != nil {
		return f.failJoin(n, b.task.err)
	}
	return x, b.out, nil
}

// failJoin stops the recursion and abandons join number n.
func (f *Fork[In, Out]) failJoin(n int, err error) (_, _ Out, first error) {
	first = f.recursion.fail(err)
	f.awaitFrom(n)
	return
}

// awaitFrom waits for the promoted half of join number n, and forgets the join.
// Later ones are left only if the function recovered a panic that passed through them.
func (f *Fork[In, Out]) awaitFrom(n int) {
	for last := len(f.promoted) - 1; last >= n; last-- {
		f.promoted[last].task.join(f.task)
		f.promoted = f.promoted[:last]
	}
	f.later, f.countdown = f.later[:n], 0
}

// A branch is the second half of a join, promoted to a task.
type branch[In, Out any] struct {
	task task
	in   In
	out  Out
	fork Fork[In, Out]
}

func (b *branch[In, Out]) run(context.Context) (err error) {
	r := b.fork.recursion
	r.queued.Add(-1)
	r.news.Add(1)
	b.out, err = b.fork.fn(&b.fork, b.in)
	return err
}

func (b *branch[In, Out]) ended(t *task, o outcome) {
	if o != succeeded {
		_ = b.fork.recursion.fail(t.err) // the join that promoted it returns that
	}
}
