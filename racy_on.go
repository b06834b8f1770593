//go:build magpie_racy

package magpie

import (
	"math/rand/v2"
	"runtime"
)

// racy yields at random, sometimes for long enough that others get through a
// whole protocol, so that tests on few cores reach rare interleavings.
func racy() {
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
