package seat

import "github.com/magpie/magpie/internal/park"

// Sleeping and waking again take as long as hundreds of tiny tasks, so a searcher
// first stays awake for a while. It keeps its processor meanwhile, so it does that
// for long only where doing so has lately found work.
const (
	minSpin  = 16   // steps of park.Pause
	maxSpin  = 512  // about the time that a wake-up takes to reach another processor
	maxProbe = 1024 // failed searches between two at full length, at most
)

type spinner struct {
	budget, spent        int
	failures, probeAfter int
}

// Spin pauses a searcher for some steps, or reports that it should sleep.
func (w *Worker) Spin(steps int) bool {
	s := &w.spinner
	switch {
	case w.set.searching.Load() > 1, w.set.listed.Load() == 0: // a searcher too many, or no seat for it
	case s.spent < max(s.budget, minSpin):
		s.spent += steps
		park.Pause(steps)
		return true
	case s.failures >= s.probeAfter:
		s.budget, s.failures, s.probeAfter = maxSpin, 0, min(2*s.probeAfter+minSpin, maxProbe)
	default:
		s.budget = 0
		s.failures++
	}
	s.spent = 0
	return false
}

func (s *spinner) found() {
	if s.spent > minSpin {
		s.probeAfter = 0
	}
	s.budget, s.spent = min(max(s.budget, 4*s.spent), maxSpin), 0
}
