package magpie

// Yielding is a cheap way to wait only while the goroutines that it lets in are
// brief. Behind one that computes, a yield costs a whole time slice, whereas a
// sleeper that is woken goes to the front. So a pool times some of its yields,
// and after a slow one does without them for a while.

import (
	"math/rand/v2"
	"runtime"
	"sync/atomic"
	"time"
)

const (
	slowYield   = 2 * time.Millisecond
	timeOneIn   = 8                      // yields, except on probation
	probation   = 100 * time.Millisecond // after a ban, in which a slow yield brings a longer one
	longestBan  = 4 * time.Second
	banIncrease = 4
)

type yielder struct {
	bannedUntil atomic.Int64 // a value of Pool.now, or zero if not even on probation
	lastBan     atomic.Int64 // its length
}

// yield lets other goroutines run, unless that has proved slow, and reports
// whether it did. Races in here can only lengthen or shorten a ban.
func (p *Pool) yield() bool {
	if p == noPool { // whose clock would straddle synctest bubbles
		return false
	}
	y := &p.yielder
	until := time.Duration(y.bannedUntil.Load())
	if until == 0 && rand.Uint32()%timeOneIn != 0 {
		runtime.Gosched()
		return true
	}
	start := p.now()
	if start < until {
		return false
	}
	runtime.Gosched()
	end := p.now()
	onProbation := until != 0 && start < until+probation
	switch ban := end - start; {
	case ban >= slowYield:
		if onProbation {
			ban = banIncrease * time.Duration(y.lastBan.Load())
		}
		ban = min(ban, longestBan)
		if y.bannedUntil.CompareAndSwap(int64(until), int64(end+ban)) {
			y.lastBan.Store(int64(ban))
		}
	case until != 0 && !onProbation:
		y.bannedUntil.CompareAndSwap(int64(until), 0)
	}
	return true
}

// now reads the monotonic clock.
func (p *Pool) now() time.Duration { return time.Since(p.created) }
