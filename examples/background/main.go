// Background runs three loops, one that sleeps, one that waits on a condition
// and one that computes, until Ctrl-C. Then it interrupts them all, and joins them.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"math/big"
	"os"
	"os/signal"
	"sync"
	"time"

	"github.com/magpie/magpie"
)

func main() {
	ctrlC, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	fmt.Println("running; press Ctrl-C to stop")

	box := newMailbox()
	results, err := runUntil(ctrlC.Done(), box.post, box.collect, countPrimes)
	for _, result := range results {
		fmt.Println(result)
	}
	if err != nil {
		log.Print(err)
	}
}

// runUntil runs the loops until stop is closed, and returns what each had done.
func runUntil(stop <-chan struct{}, loops ...func(context.Context) (string, error)) (results []string, failures error) {
	ctx := context.Background()
	var futures []*magpie.Future[string]
	for _, loop := range loops {
		futures = append(futures, magpie.Start(ctx, loop))
	}
	<-stop

	// Interrupting all before joining any lets them wind down together.
	for _, f := range futures {
		f.Interrupt()
	}
	for _, f := range futures {
		result, err := f.Wait(ctx) // a value returned with an error is kept
		results = append(results, result)
		if !errors.Is(err, magpie.ErrInterrupted) {
			failures = errors.Join(failures, err)
		}
	}
	return results, failures
}

type mailbox struct {
	arrived *sync.Cond
	letters int // guarded by arrived.L
}

func newMailbox() *mailbox { return &mailbox{arrived: sync.NewCond(new(sync.Mutex))} }

func (m *mailbox) post(ctx context.Context) (string, error) {
	for posted := 0; ; posted++ {
		if err := magpie.Sleep(ctx, 100*time.Millisecond); err != nil {
			return fmt.Sprintf("posted %d letters", posted), err
		}
		m.arrived.L.Lock()
		m.letters++
		m.arrived.L.Unlock()
		m.arrived.Signal()
	}
}

func (m *mailbox) collect(ctx context.Context) (string, error) {
	m.arrived.L.Lock()
	defer m.arrived.L.Unlock()
	for collected := 0; ; {
		collected, m.letters = collected+m.letters, 0
		if err := magpie.WaitCond(ctx, m.arrived); err != nil {
			return fmt.Sprintf("collected %d letters", collected), err
		}
	}
}

func countPrimes(ctx context.Context) (string, error) {
	for n, primes := int64(0), 0; ; n++ {
		if err := magpie.Checkpoint(ctx); err != nil {
			return fmt.Sprintf("found %d primes below %d", primes, n), err
		}
		if big.NewInt(n).ProbablyPrime(0) { // exact below 1<<64
			primes++
		}
	}
}
