package magpie

import (
	"context"
	"sync"
)

// A canceller ends something that ShutdownNow cannot find in a queue: the real
// context of a running task, or the backlog of a group.
type canceller struct {
	cancel       context.CancelCauseFunc
	listed       bool       // has been added to a cancellerList
	newer, older *canceller // guarded by that list's lock
}

// A cancellerList belongs to a worker, so that tasks do not all meet at one lock.
type cancellerList struct {
	mu     sync.Mutex
	newest *canceller
}

func (l *cancellerList) add(c *canceller) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if c.listed, c.older = true, l.newest; c.older != nil {
		c.older.newer = c
	}
	l.newest = c
}

func (l *cancellerList) remove(c *canceller) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if c.older != nil {
		c.older.newer = c.newer
	}
	if c.newer != nil {
		c.newer.older = c.older
	} else {
		l.newest = c.older
	}
	c.newer, c.older = nil, nil
}

// appendTo returns all with the list's cancellers added, to be called unlocked.
func (l *cancellerList) appendTo(all []*canceller) []*canceller {
	l.mu.Lock()
	defer l.mu.Unlock()
	for c := l.newest; c != nil; c = c.older {
		all = append(all, c)
	}
	return all
}
