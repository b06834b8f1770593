package task

// This file takes a claimed task through the rest of its steps.

import (
	"context"

	"github.com/magpie/magpie/internal/call"
	"github.com/magpie/magpie/internal/errs"
)

// Start runs a claimed task in the seat of a, unless it is too late for that. A
// task of no pool has not been queued, so it is never too late.
func (t *Task) Start(a *Account) {
	t.account = a
	if !t.Undisturbed() {
		if err := t.Expired(); err != nil && t.host.Owner != nil || t.host.Aborted() {
			t.Skip(a, Canceled, err)
			return
		}
	}
	if t.traits&hasTicket != 0 && !t.root.ticket().Begin() {
		t.Skip(a, Shed, errs.ErrShed)
		return
	}
	body := t.work.(Body)
	if returned, err := call.Func(t, t.host.mark, body.Run); returned {
		t.endBody(body, outcomeOf(err), err)
	}
}

// Spawn runs a task of no pool on a goroutine of its own, or refuses it.
func (t *Task) Spawn(ctx context.Context) error {
	at, a := t.host.Locate(ctx).Outside(), t.host.Common()
	if at.Links() > MaxDepth {
		return t.host.RefuseChain(ctx)
	}
	t.Bind(ctx, at)
	t.claim()
	go t.Start(a)
	return nil
}

func outcomeOf(err error) Outcome {
	if err != nil {
		return Failed
	}
	return Succeeded
}

// Skip ends a claimed task without running it. Abort, if it has been called, is
// the reason for every such task, so that all of them are counted as discarded.
func (t *Task) Skip(a *Account, o Outcome, err error) {
	if t.account = a; t.traits&hasTicket != 0 {
		shed, riders := t.root.ticket().Skipped()
		if shed {
			o, err = Shed, errs.ErrShed
		}
		defer call.Each(riders, func(rider *Task) {
			if rider.Claim(a) {
				rider.Skip(a, o, err)
			}
		})
	}
	if t.host.Aborted() {
		t.host.discarded.Add(1)
		t.end(Discarded, errs.ErrShutdown)
	} else {
		t.end(o, err)
	}
}

// end records the outcome of a claimed task.
func (t *Task) end(o Outcome, err error) { t.endBody(t.work.(Body), o, err) }

func (t *Task) endBody(body Body, o Outcome, err error) {
	if o <= Exited && !t.Undisturbed() {
		t.keepCause()
	}
	if _, timed := body.(*timed); !timed { // which has more to do when t finishes
		t.work = err
	}
	defer t.settle(o) // even if OnError exits the goroutine
	body.Ended(t, o, err)
}

func (t *Task) settle(o Outcome) {
	a, ended := t.account, isEnded|state(o)*oneOutcome
	if t.load() == isClaimed && !t.host.Timed() {
		// Nothing has to happen between the last three steps, so one swap takes them.
		a.outcomes[o].Add(1)
		if ended |= isCounted; t.state.CompareAndSwap(uint64(isClaimed), uint64(isClaimed|ended|isReady)) {
			if t.extra.Load() == nil && t.sleeper.Load() == nil {
				t = t.unattach(a)
			}
			t.finish(a)
			return
		}
	}
	if t.add(ended).finished() {
		t.finish(a)
	}
}

// finish finishes t, and then each ancestor that had nothing else to wait for.
// The receiver may be nil.
func (t *Task) finish(a *Account) {
	if t != nil {
		t.finishAll(a)
	}
}

func (t *Task) finishAll(a *Account) {
	defer func() {
		if t != nil { // a hook or callback exited the goroutine
			t.unattach(a).finish(a)
		}
	}()
	for ; t != nil; t = t.unattach(a) {
		s := t.load()
		if s&isCounted == 0 {
			a.outcomes[s.outcome()].Add(1)
		}
		if ticket := t.ticket(); ticket != nil {
			ticket.Finish()
		}
		t.closeContext(s)
		if timed, ok := t.work.(*timed); ok {
			timed.reportAndPublish(t, a)
		} else {
			t.publish(a)
		}
	}
}

// unattach undoes Attach. It returns t's parent if that had nothing else to wait
// for, and the caller must then finish it.
func (t *Task) unattach(a *Account) *Task {
	if t.parent == nil {
		t.host.release(a)
	} else if t.parent.sub(oneSubtask).finished() {
		return t.parent
	}
	return nil
}

// A Func is the Body of a task that outlives its caller, and so has only OnError
// to tell of a failure.
type Func func(context.Context) error

func (fn Func) Run(ctx context.Context) error { return fn(ctx) }

// Ended reports t's error, unless that was done when it crashed or it was discarded.
func (Func) Ended(t *Task, o Outcome, err error) {
	if o == Failed || o == Evicted {
		t.host.Report(t, err)
	}
}

// quiet is the Body of a light root whose caller is there to be told.
type quiet struct{ Func }

func (quiet) Ended(*Task, Outcome, error) {}

// NewOutliving returns a bound task for fn, with the values of ctx and nothing else.
func (h *Host) NewOutliving(ctx context.Context, at Site, fn Func) *Task {
	t := &Task{host: h, work: fn}
	t.bindValues(ctx, at)
	return t
}
