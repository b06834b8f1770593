package magpie

// This file routes a new task: to the caller's worker if the call is inside,
// and to the shared queue if it is not.

import "context"

// A goFunc is the body of a task of Go.
type goFunc func(context.Context) error

func (fn goFunc) run(ctx context.Context) error { return fn(ctx) }

// ended reports t's error, unless crash already has or ShutdownNow will count it.
func (goFunc) ended(t *task, o outcome) {
	if o == failed || o == evicted {
		t.pool.report(t, t.err)
	}
}

func (p *Pool) newGoTask(ctx context.Context, fn goFunc) *task {
	t := &task{pool: p, body: fn}
	t.bindValues(ctx, generation)
	return t
}

// isPlain reports whether a submission is valid and has no options. It lets the
// usual kind do without a call of checkSubmission.
func (p *Pool) isPlain(ctx context.Context, nilFunc bool, opts []Option) bool {
	return p.valid() && ctx != nil && !nilFunc && len(opts) == 0
}

// checkSubmission checks the arguments, and returns the priority.
func (p *Pool) checkSubmission(ctx context.Context, nilFunc bool, opts []Option) (Priority, error) {
	if err := p.check(ctx); err != nil {
		return 0, err
	}
	if nilFunc {
		return 0, checkFunc(nilFunc)
	}
	return priorityOf(opts)
}

// policy returns what a submission does about a full queue.
func (p *Pool) policy(try bool) FullPolicy {
	if try {
		return Reject
	}
	return p.config.WhenFull
}

// spawn is Go and TryGo.
func (p *Pool) spawn(ctx context.Context, fn goFunc, opts []Option, try bool) (err error) {
	priority := Normal
	if !p.isPlain(ctx, fn == nil, opts) {
		if priority, err = p.checkSubmission(ctx, fn == nil, opts); err != nil {
			return p.refusal(err)
		}
	}
	e := entry{ctx, fn}
	if caller, _ := p.caller(ctx); caller != nil || p.config.OnFinish != nil {
		t := p.newGoTask(ctx, fn)
		t.startClock()
		if caller != nil {
			if err := caller.worker.accept(t, caller, nil); err != errOutside {
				return p.refusal(err)
			}
		}
		e = t.entry()
	}
	return p.refusal(p.enqueue(ctx, e, priority, p.policy(try)))
}

// submit is Submit and TrySubmit.
func (p *Pool) submit(ctx context.Context, t *task, nilFunc bool, opts []Option, try bool) (err error) {
	priority := Normal
	if !p.isPlain(ctx, nilFunc, opts) {
		if priority, err = p.checkSubmission(ctx, nilFunc, opts); err != nil {
			return p.refusal(err)
		}
	}
	t.startClock()
	for {
		caller, parent := p.caller(ctx)
		if ctx.Err() != nil {
			return p.refusal(contextError(ctx))
		}
		t.bind(ctx, parent, generation)
		if caller == nil {
			return p.refusal(p.enqueue(ctx, t.entry(), priority, p.policy(try)))
		}
		if t.tooDeep() {
			return p.refusal(ErrTooDeep)
		}
		racy()
		if err := caller.worker.accept(t, caller, parent); err != errOutside {
			return p.refusal(err)
		}
	}
}

// submitBody is Submit for the package's own kinds of future.
func (p *Pool) submitBody(ctx context.Context, t *task, b body) error {
	t.pool, t.body = p, b
	return p.submit(ctx, t, false, nil, false)
}

// refusal counts err, unless it is nil, and returns it.
func (p *Pool) refusal(err error) error {
	if err != nil && p.valid() {
		p.rejected.Add(1)
	}
	return err
}
