package magpie

import (
	"github.com/magpie/magpie/internal/admit"
	"github.com/magpie/magpie/internal/seat"
	"github.com/magpie/magpie/internal/task"
)

// A worker is a goroutine that runs tasks for as long as it has a seat and can find
// one. Then it leaves the seat, searches for a moment, and sleeps.
type worker struct {
	*seat.Worker
	pool   *Pool
	local  *local // of its seat; nil while it has none
	turns  uint32 // tasks that it has found
	lights task.Lights
}

// run is the life of a worker.
func (w *worker) run() {
	left := false
	defer func() {
		if !left { // a task exited the goroutine
			go w.run()
		}
	}()
	for ; ; w.turns++ {
		var e admit.Entry
		if w.local != nil && !w.pool.seats.Shrinking() {
			e = w.local.find(w.turns, false)
		}
		if e.None() {
			if e = w.search(); e.None() {
				break
			}
		}
		if e.Task == nil {
			w.lights.Outliving(e.Ctx, &w.local.account).Run(e.Fn)
		} else {
			e.Task.Start(&w.local.account)
		}
	}
	left = true
}

// find claims a task: the newest in l's own deque, whose data is likely still in
// the cache; or else the oldest outside task; or else the oldest in another's
// deque, which is likely the largest piece of its work. Outside work of a higher
// priority comes before all of these.
//
// That order alone could starve all but the first, so in every round each of the
// others has one turn at the front.
func (l *local) find(turn uint32, volunteer bool) (e admit.Entry) {
	const round = 64
	p, a := l.pool, &l.account
	switch turn % round {
	case round - 3:
		p.queue.Flush()
		e = p.queue.Take(a)
	case round - 2:
		e.Task = l.home.takeOldest(a)
	case round - 1:
		e.Task = l.steal(uint(turn/round), volunteer)
	}
	if e.None() && l.home.marked.Load() {
		e.Task = l.home.takeNewest(a, nil)
	}
	if e.None() {
		e = p.queue.Take(a)
	}
	if e.None() && (volunteer || p.locals.AnyMarked()) {
		p.queue.Flush() // staged work goes before stolen work too
		if e = p.queue.Take(a); e.None() {
			e.Task = l.steal(0, volunteer)
		}
		if e.None() && l.home.marked.Load() { // what it gave way to has been taken by others
			e.Task = l.home.takeOldest(a)
		}
	}
	return e
}

// findPending is find for RunPending.
func findPending(a *task.Account) admit.Entry {
	l := localOf(a)
	e := l.find(l.turns.Load(), true)
	if !e.None() {
		l.turns.Add(1)
	}
	return e
}

// search returns a task, with w in a seat for it, or none if w has left the pool.
func (w *worker) search() admit.Entry {
	p := w.pool
	if l := w.local; l != nil {
		w.local = nil
		w.StartSearching(l.account.Woke())
		p.seats.Leave(&l.seat)
	}
	for {
		if e := w.sit(); !e.None() {
			w.StopSearching()
			return e
		}
		p.queue.FlushStale(p.hasWork)
		if !w.Spin() {
			w.lights = task.Lights{} // or their neighbours' values stay alive
			if !w.Sleep() {
				return admit.Entry{}
			}
		}
	}
}

// sit takes a seat and a task for it, or neither.
func (w *worker) sit() (e admit.Entry) {
	if w.pool.hasWork() || w.pool.seats.AnyHanded() {
		w.Sit(func(s *seat.Seat) bool {
			l := s.Owner.(*local)
			if e, l.handed = l.handed, e; e.None() {
				e = l.find(w.turns, false)
			}
			if !e.None() {
				w.local = l
			}
			return !e.None()
		})
	}
	return e
}

// hasWork reports whether a worker that took a seat now would find a task.
func (p *Pool) hasWork() bool {
	return p.queue.HasWork() || p.locals.AnyMarked() && p.hasInsideWork(nil)
}
