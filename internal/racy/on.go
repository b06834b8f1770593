//go:build magpie_racy

package racy

import (
	"math/rand/v2"
	"runtime"
)

// Point yields at random, sometimes for long enough that others get through a
// whole protocol, so that tests on few cores reach rare interleavings.
func Point() {
	n := rand.IntN(256)
	if n >= 64 {
		return
	}
	runtime.Gosched()
	if n < 8 {
		for range 8 * n {
			runtime.Gosched()
		}
	}
}
