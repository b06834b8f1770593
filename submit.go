package magpie

// This file routes a new task: to the caller's worker if the call is inside,
// and to the shared queue if it is not.

import "context"

// A goFunc is the body of a task of Go.
type goFunc func(context.Context) error

func (fn goFunc) run(ctx context.Context) error { return fn(ctx) }

// ended reports the errors that call has not, and ShutdownNow does not count.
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

// terms checks the arguments of a submission, and says how it is to be queued.
func (p *Pool) terms(ctx context.Context, nilFunc bool, opts []Option, try bool) (Priority, FullPolicy, error) {
	if err := p.check(ctx); err != nil {
		return 0, 0, err
	}
	if nilFunc {
		return 0, 0, checkFunc(nilFunc)
	}
	policy := p.config.WhenFull
	if try {
		policy = Reject
	}
	if len(opts) == 0 {
		return Normal, policy, nil
	}
	priority, err := priorityOf(opts)
	return priority, policy, err
}

// spawn is Go and TryGo.
func (p *Pool) spawn(ctx context.Context, fn goFunc, opts []Option, try bool) error {
	priority, policy, err := p.terms(ctx, fn == nil, opts, try)
	if err != nil {
		return err
	}
	caller, _ := p.caller(ctx)
	if caller == nil && p.config.OnFinish == nil {
		return p.enqueue(ctx, entry{ctx, fn}, priority, policy)
	}
	t := p.newGoTask(ctx, fn)
	t.startClock()
	if caller != nil {
		if err := caller.worker.accept(t, caller, nil); err != errOutside {
			return err
		}
	}
	return p.enqueue(ctx, entry{ctx: t}, priority, policy)
}

// submit is Submit and TrySubmit.
func (p *Pool) submit(ctx context.Context, t *task, nilFunc bool, opts []Option, try bool) error {
	priority, policy, err := p.terms(ctx, nilFunc, opts, try)
	if err != nil {
		return p.refusal(err)
	}
	t.startClock()
	for {
		caller, parent := p.caller(ctx)
		if err := contextError(ctx); err != nil {
			return p.refusal(err)
		}
		t.bind(ctx, parent, generation)
		if caller == nil {
			return p.refusal(p.enqueue(ctx, entry{ctx: t}, priority, policy))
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
