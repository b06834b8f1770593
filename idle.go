package magpie

// A worker is busy, searching or asleep. Waking one is slow, so a submitter
// does it only if nobody is searching, and the searchers take on the duty:
//
//   - A submitter queues its task and then reads pool.searching and pool.spare.
//   - A searcher that gives up joins the sleepers, leaves pool.searching, and
//     then looks at every queue again.
//   - A searcher that finds a task leaves pool.searching, and then, if it was
//     the last, looks at every queue again and wakes a successor.
//
// Each side writes before it reads, and Go's atomics are sequentially
// consistent. So either the submitter sees that nobody is searching and wakes a
// sleeper, or a searcher that it relied on sees the task. The model in
// internal/model checks this exhaustively.
//
// A deque that is not open has only its owner to serve it. There the same holds
// with worker.asleep in place of the two counts.

import "time"

// notify makes sure that someone will look for the task just queued.
func (p *Pool) notify() {
	if p.searching.Load() == 0 && p.spare.Load() > 0 {
		p.wakeOne(1)
	}
}

// wakeOne wakes the latest sleeper, whose cache is warmest. That also leaves
// the earliest to reach IdleTimeout. Failing a sleeper, it grows the pool.
// It does neither if enough workers are searching.
func (p *Pool) wakeOne(enough int32) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.searching.Load() >= enough || p.spare.Load() == 0 {
		return
	}
	if len(p.sleepers) == 0 {
		p.hire()
	}
	if n := len(p.sleepers); n > 0 { // else hire has woken it
		p.wake(p.sleepers[n-1])
	}
}

func (w *worker) wakeIfAsleep() {
	if !w.asleep.Load() {
		return
	}
	w.pool.mu.Lock()
	defer w.pool.mu.Unlock()
	if w.asleep.Load() {
		w.pool.wake(w)
	}
}

// wake turns a sleeper into a searcher. The caller holds the lock.
func (p *Pool) wake(w *worker) {
	p.searching.Add(1)
	p.removeSleeper(w)
	w.alarm <- true
}

// addSleeper and removeSleeper are called with the lock held.
func (p *Pool) addSleeper(w *worker) {
	w.bed = len(p.sleepers)
	p.sleepers = append(p.sleepers, w)
	w.asleep.Store(true)
	p.countSpare()
}

func (p *Pool) removeSleeper(w *worker) {
	last := p.sleepers[len(p.sleepers)-1]
	p.sleepers[w.bed], last.bed = last, w.bed
	p.sleepers = p.sleepers[:len(p.sleepers)-1]
	w.asleep.Store(false)
	p.countSpare()
}

// idle is called each time that w finds nothing. It returns true when w should
// look again, and false when w has left the pool.
func (w *worker) idle() bool {
	if !w.searching {
		w.searching = true
		w.pool.searching.Add(1)
	}
	if w.spinner.spin(w.pool) {
		return true
	}
	return w.sleep()
}

// stopSearching is called when a searcher has found a task.
func (w *worker) stopSearching() {
	w.searching = false
	w.spinner.found()
	racy()
	if w.pool.searching.Add(-1) == 0 {
		w.pool.notifyIfWork()
	}
	w.pool.rampUp()
}

// rampUp wakes more than the one successor when many workers are busy and many
// tasks still wait. That means tasks that block, or a wide machine, and a chain
// of single wake-ups keeps up with neither.
func (p *Pool) rampUp() {
	const many, searchers = 32, 8
	spare := int(p.spare.Load())
	if spare > 0 && p.capacity()-spare > many && p.queue.len() > many {
		p.wakeOne(searchers)
	}
}

func (p *Pool) notifyIfWork() {
	if p.spare.Load() > 0 && p.common.seesWork() {
		p.notify()
	}
}

// seesWork reports whether a task is queued that w may take.
func (w *worker) seesWork() bool {
	if w.pool.queue.hasWork() {
		return true
	}
	for victim := range w.pool.listedFrom(0) {
		if w.mayTakeFrom(victim) && victim.hasQueued() {
			return true
		}
	}
	return false
}

// sleep puts a searcher to sleep. It returns as idle does.
func (w *worker) sleep() bool {
	p := w.pool
	w.lights, w.lightBatch = nil, 0 // or their neighbours' values stay alive
	racy()
	p.mu.Lock()
	p.addSleeper(w)
	p.searching.Add(-1)
	extra := p.overgrown()
	p.mu.Unlock()
	racy()
	if p.surplus.Load() > 0 || w.seesWork() { // the second look
		w.wakeIfAsleep()
	}
	p.checkDrained()
	if extra {
		timer := time.NewTimer(p.config.IdleTimeout)
		defer timer.Stop()
		return w.doze(timer.C)
	}
	return w.doze(nil)
}

// doze blocks a sleeper until it is woken, or has been idle for too long.
func (w *worker) doze(timeout <-chan time.Time) bool {
	if timeout != nil {
		select {
		case w.searching = <-w.alarm:
			return w.searching || w.leave()
		case <-timeout:
			if w.expire() {
				return false
			}
		}
	}
	w.searching = <-w.alarm
	return w.searching || w.leave()
}
