package main

// These rows time an occasional call while other goroutines keep every processor
// busy. There a pool that yields the processor as it waits loses a time slice.

import (
	"context"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/magpie/magpie"
)

func busyRows() []row {
	const items = 4
	return []row{
		busyRow("Submit, then Wait", func(ctx context.Context, p *magpie.Pool) {
			expect(must(magpie.Submit(ctx, p, func(context.Context) (int, error) { return 1, nil }).Wait(ctx)), 1)
		}),
		busyRow("a group of 4", func(ctx context.Context, p *magpie.Pool) {
			g, out := magpie.NewGroup(ctx, p, magpie.GroupConfig{}), make([]int, items)
			for i := range items {
				check(g.Go(ctx, func(context.Context) error { out[i] = 2 * i; return nil }))
			}
			check(g.Wait(ctx))
			expectDoubled(out)
		}),
		busyRow("For over 4", func(ctx context.Context, p *magpie.Pool) {
			out := make([]int, items)
			check(magpie.For(ctx, p, items, func(_ context.Context, i int) error { out[i] = 2 * i; return nil }))
			expectDoubled(out)
		}),
	}
}

func busyRow(name string, call func(context.Context, *magpie.Pool)) row {
	return row{name: "Every processor busy: " + name, unit: "µs", fixed: 15, entrants: []entrant{
		withMagpie(0, func(ctx context.Context, p *magpie.Pool, n int) float64 {
			return whileBusy(n, func() { call(ctx, p) })
		}),
		{"channel round trip", rival, func(_ context.Context, n int) float64 {
			there, back := make(chan int), make(chan int)
			defer close(there)
			go func() {
				for v := range there {
					back <- v
				}
			}()
			return whileBusy(n, func() { there <- 1; expect(<-back, 1) })
		}},
	}}
}

// whileBusy returns the median microseconds of n calls, some milliseconds apart.
func whileBusy(n int, call func()) float64 {
	var stop atomic.Bool
	var wg sync.WaitGroup
	defer wg.Wait()
	defer stop.Store(true)
	for range runtime.GOMAXPROCS(0) {
		wg.Go(func() {
			for !stop.Load() {
				compute(1000)
			}
		})
	}
	took := make([]float64, n)
	for i := range took {
		time.Sleep(5 * time.Millisecond)
		took[i] = perOp(1000, call)
	}
	return quantile(took, 0.5)
}
