package magpie

import "runtime"

const helperSpins = 8

type spinner struct{ n int }

func (s *spinner) spin(p *Pool) bool {
	if s.n++; s.n > 4 || p.searching.Load() > 1 {
		s.n = 0
		return false
	}
	pause()
	return true
}

func (s *spinner) found() { s.n = 0 }

func (t *task) spinUntilReady() bool { return false }

func pause() { runtime.Gosched() }

func backOff() {}
