package magpie

import "cmp"

// Resize changes the number of workers, and returns at once. New workers start
// on queued tasks straight away. Surplus ones first finish the task they took,
// with all that it waits for; what they had queued goes to the others.
//
// In a pool with [Config.MaxWorkers], Resize sets the size that the pool shrinks
// back to. It returns [ErrInvalid] for a size below 1 or above MaxWorkers, and
// [ErrShutdown] once shutdown has begun.
func (p *Pool) Resize(workers int) error {
	if !p.valid() {
		return errNilPool
	}
	if err := checkRange("workers", workers, 1, cmp.Or(p.config.MaxWorkers, maxWorkers)); err != nil {
		return err
	}
	defer p.notifyIfWork()
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed.Load() {
		return ErrShutdown
	}
	p.size.Store(int32(workers))
	for p.live < workers {
		p.hire()
	}
	surplus := p.live - workers
	p.surplus.Store(int32(surplus))
	for range min(surplus, len(p.sleepers)) {
		p.wake(p.sleepers[0])
	}
	return nil
}

// hire starts a worker, asleep. The caller holds the lock.
func (p *Pool) hire() {
	var w *worker
	if n := len(p.retired); n > 0 {
		w, p.retired = p.retired[n-1], p.retired[:n-1]
	} else {
		w = p.newWorker()
	}
	w.open.Store(p.config.Strategy != LocalQueues)
	p.live++
	p.addSleeper(w)
	if w.hasQueued() { // left by its last goroutine, and perhaps now closed to others
		p.wake(w)
	}
	go func() {
		if w.doze(nil) {
			w.run()
		}
	}()
}

// retireIf calls ready with the lock held. If that returns true, it takes w's
// goroutine off the books and leaves w's deque to the others. The goroutine must
// not touch w after that, since another may already have taken it over.
func (w *worker) retireIf(ready func(*Pool) bool) bool {
	p := w.pool
	p.mu.Lock()
	if !ready(p) {
		p.mu.Unlock()
		return false
	}
	w.open.Store(true)
	p.retired = append(p.retired, w)
	p.live--
	p.surplus.Store(max(p.surplus.Load()-1, 0))
	p.countSpare()
	p.mu.Unlock()
	racy()
	p.notifyIfWork()
	p.checkDrained()
	return true
}

// overgrown reports whether the pool is above its size. The caller holds the lock.
func (p *Pool) overgrown() bool { return p.live > int(p.size.Load()) }

// capacity returns how many tasks the pool may come to execute at once.
func (p *Pool) capacity() int { return max(int(p.size.Load()), p.config.MaxWorkers) }

// countSpare brings p.spare up to date. The caller holds the lock.
func (p *Pool) countSpare() {
	spare := len(p.sleepers) + max(p.config.MaxWorkers-p.live, 0)
	if p.drained {
		spare = 0
	}
	p.spare.Store(int32(spare))
}

// dismissed retires w if Resize left the pool too large, and reports whether it did.
func (w *worker) dismissed() bool { return w.pool.surplus.Load() > 0 && w.retireIfSurplus() }

func (w *worker) retireIfSurplus() bool {
	return w.retireIf(func(p *Pool) bool {
		if p.surplus.Load() == 0 {
			return false
		}
		if w.searching {
			w.searching = false
			p.searching.Add(-1)
		}
		return true
	})
}

// expire retires a sleeper that has reached IdleTimeout, if it can be spared,
// and reports whether it did.
func (w *worker) expire() bool {
	return w.retireIf(func(p *Pool) bool {
		if !w.asleep.Load() || !p.overgrown() {
			return false
		}
		p.removeSleeper(w)
		return true
	})
}
