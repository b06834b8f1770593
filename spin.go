package magpie

// Going to sleep and waking again costs as much as a hundred tiny tasks, so
// whoever runs out of work, room or patience first waits a moment awake. None of
// this matters to correctness: every spin is bounded, and is followed by a
// protocol that cannot lose a wake-up.
//
// Spins are counted in steps of about a tenth of a microsecond, not timed.

const (
	minSearch   = 16  // steps that a worker searches for when that has not been paying
	maxSearch   = 512 // and when it has
	probeEvery  = 32  // failed searches between two at full length
	yieldEvery  = 8   // steps between two yields of the processor
	batchPause  = 10  // steps for which a producer is left alone, to get ahead
	thiefPause  = 80  // steps for which the owner of a busy deque is left alone
	waiterSpins = 8   // yields before a waiter sleeps
)

// relax spends some steps without touching memory.
func relax(steps int) {
	for range 400 * steps { // the compiler keeps an empty loop
	}
}

// backOff is for the loser of a race for a hot word. Letting the winner have a
// run of turns is faster than passing the cache line back and forth.
func backOff() { relax(batchPause) }

// A spinner decides how long a worker searches before it sleeps: long while work
// keeps turning up, and hardly at all in a pool that is mostly idle.
type spinner struct {
	budget, spent int
	failures      uint

	streaming bool // the last task came from an outside Go, so more may follow and nobody waits
	yielded   bool // the last step was a yield
	ownCore   bool // the last search ended without one, so the submitter is on another core
}

// spin takes one step, or reports that it is time to sleep.
func (s *spinner) spin(p *Pool) bool {
	if p.searching.Load() > 1 { // one searcher is enough
		s.spent = 0
		return false
	}
	if s.spent >= max(s.budget, minSearch) {
		s.spent, s.budget, s.ownCore = 0, s.budget/2, false
		if s.failures++; s.failures%probeEvery == 0 {
			s.budget = maxSearch
		}
		return false
	}
	s.yielded = s.spent%yieldEvery == 0 && (s.spent > 0 || !s.ownCore)
	s.spent++
	switch {
	case s.yielded:
		if !p.yield() {
			s.spent = 0
			return false
		}
	case s.streaming && s.spent <= 2:
		relax(batchPause) // else each slot crosses cores while it is being written
	default:
		relax(1)
	}
	return true
}

// found is called when a search ends in a task.
func (s *spinner) found() {
	if s.spent > 0 {
		s.budget = min(max(s.budget, 4*s.spent), maxSearch)
		s.spent, s.ownCore = 0, !s.yielded
	}
}

// spinUntilReady gives a short task the chance to finish before its waiter sleeps.
func (t *task) spinUntilReady() bool {
	for i := 0; i < waiterSpins && t.pool.yield(); i++ {
		if t.is(isReady) {
			return true
		}
	}
	return false
}

// spinForRoom is what a submitter does first on finding a lane full. While tiny
// tasks drain fast, it lets them get half a ring away: a producer that refills
// each place as it is freed fights the consumer for every cache line. When they
// drain slowly, a submitter that would block gives its core to a worker, and any
// other is soon spared the spin.
func (l *lane) spinForRoom(wouldBlock bool) {
	const (
		looks = 12 // at the ring, at most
		fast  = 16 // places freed between two looks
	)
	holdOff := int32(64) // submitters that skip the spin after it has not paid
	if wouldBlock {
		if holdOff = 4; !l.pool.yield() {
			return
		}
	}
	if l.holdOff.Load() > 0 {
		l.holdOff.Add(-1)
		return
	}
	secondChance := wouldBlock
	for look, last := 0, 0; look < looks; look++ {
		queued := l.ring.len()
		if queued <= len(l.ring.slots)/2 {
			return
		}
		if look > 0 && queued > last-fast {
			if !secondChance {
				l.holdOff.Store(holdOff)
				return
			}
			secondChance = false
			l.pool.yield()
		}
		last = queued
		relax(2 * batchPause)
	}
}
