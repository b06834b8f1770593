package main

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestWaitingLoopsStopAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const runFor = 1050 * time.Millisecond
		stop, box, start := make(chan struct{}), newMailbox(), time.Now()
		time.AfterFunc(runFor, func() { close(stop) })
		results, err := runUntil(stop, box.post, box.collect)
		assert.NoError(t, err)
		assert.Equal(t, []string{"posted 10 letters", "collected 10 letters"}, results)
		assert.Equal(t, runFor, time.Since(start))
	})
}

func TestComputingLoopStops(t *testing.T) {
	stop := make(chan struct{})
	close(stop)
	results, err := runUntil(stop, countPrimes)
	assert.NoError(t, err)
	assert.Regexp(t, `^found \d+ primes below \d+$`, results[0])
}
