package seat

import "github.com/magpie/magpie/internal/park"

// Sleeping and waking again take as long as hundreds of tiny tasks, so a searcher
// first stays awake for a while. It keeps its processor meanwhile, so it does that
// for long only where doing so has lately found work. To learn whether it would,
// it makes one search in many at full length.
const (
	minSpin            = 16       // steps of park.Pause
	maxSpin            = 1024     // enough for an idle processor to take over a goroutine that is next on this one
	minProbe, maxProbe = 32, 2048 // failed searches between two at full length
)

type spinner struct {
	budget, spent        int
	failures, probeAfter int
	inTheWay             bool // see StartSearching
}

// Spin pauses a searcher for a step, or reports that it should sleep.
func (w *Worker) Spin() bool {
	s := &w.spinner
	probing, limit := s.failures > max(s.probeAfter, minProbe), max(s.budget, minSpin)
	if probing {
		limit = maxSpin
	} else if s.inTheWay {
		limit = 0
	}
	switch {
	case w.set.searching.Load() > 1, w.set.listed.Load() == 0: // a searcher too many, or no seat for it
	case s.spent < limit:
		s.spent++
		park.Pause(1)
		return true
	case probing:
		s.failures, s.probeAfter = 0, min(2*s.failures, maxProbe)
	default:
		s.budget /= 2
		s.failures++
	}
	s.spent = 0
	return false
}

func (s *spinner) found() {
	if s.spent > 0 {
		s.budget, s.spent, s.failures, s.probeAfter = min(max(s.budget, 4*s.spent), maxSpin), 0, 0, s.probeAfter/2
	}
}

// Awake reports whether every worker that has been woken has had a processor.
// If not, a caller that stays awake for one is most likely in its way.
func (s *Set) Awake() bool { return s.waking.Load() == 0 }
