package task

import (
	"context"

	"github.com/magpie/magpie/internal/call"
)

// A canceller ends something that an abort cannot find in a queue, such as the
// real context of a running task. Each Account has a list of them, so that tasks
// do not all meet at one lock.
type canceller struct {
	cancel       context.CancelCauseFunc
	account      *Account   // whose list it is in, if any
	newer, older *canceller // guarded by that account's lock
}

func (c *canceller) list(a *Account) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if c.account, c.older = a, a.cancellers; c.older != nil {
		c.older.newer = c
	}
	a.cancellers = c
}

func (c *canceller) unlist() {
	a := c.account
	if a == nil {
		return
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if c.older != nil {
		c.older.newer = c.newer
	}
	if c.newer != nil {
		c.newer.older = c.older
	} else {
		a.cancellers = c.older
	}
	c.newer, c.older = nil, nil
}

// OnAbort has CancelAll call f, for as long as t is unfinished.
func (t *Task) OnAbort(f func()) {
	c := &canceller{cancel: func(error) { f() }}
	c.list(t.account)
	t.OnReady(c.unlist)
}

// CancelAll ends the contexts of the tasks that run in a's seat. Call it after Abort.
func (a *Account) CancelAll() {
	var all []context.CancelCauseFunc
	a.mu.Lock()
	for c := a.cancellers; c != nil; c = c.older {
		all = append(all, c.cancel)
	}
	a.mu.Unlock()
	call.Each(all, func(cancel context.CancelCauseFunc) { cancel(causeShutdown) })
}
