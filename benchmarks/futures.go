package main

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/alitto/pond/v2"
	"github.com/bytedance/gopkg/util/gopool"
	"github.com/gammazero/workerpool"
	"github.com/panjf2000/ants/v2"
	concpool "github.com/sourcegraph/conc/pool"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/magpie/magpie"
)

func futureRows() []row {
	var rows []row
	for _, workers := range []int{2, 256} {
		for _, shape := range []struct{ callers, batch int }{{1, 1000}, {1, 8}, {64, 8}} {
			name := fmt.Sprintf("Submit %d, then Wait: %d workers, %d calling", shape.batch, workers, shape.callers)
			rows = append(rows, futureRow(name, workers, shape.callers, shape.batch))
		}
	}
	return append(rows,
		futureRow("Submit, then Wait: 64 calling", 2, 64, 1),
		futureRow("Submit, then Wait: 1 calling", 2, 1, 1),
		runRow(1),
		runRow(64),
		row{name: "A future at every fork", unit: "ns/fork", fixed: 29, entrants: []entrant{
			withMagpie(0, func(ctx context.Context, p *magpie.Pool, n int) float64 {
				return timeFib(n, func() int {
					return must(magpie.Submit(ctx, p, func(ctx context.Context) (int, error) { return fibFutures(ctx, p, n) }).Wait(ctx))
				})
			}),
			{"goroutines", rival, func(_ context.Context, n int) float64 {
				return timeFib(n, func() int { return fibGoroutines(n) })
			}},
		}},
	)
}

// batches times callers that each submit a batch of tasks, wait for every
// result, and start again.
func batches[F any](n, callers, batch int, submit func(i int) F, wait func(F) int) float64 {
	rounds := max(n/callers/batch, 1)
	return perOp(rounds*callers*batch, func() {
		together(callers, func() {
			futures := make([]F, batch)
			for range rounds {
				for i := range futures {
					futures[i] = submit(i)
				}
				for i, f := range futures {
					expect(wait(f), 2*i)
				}
			}
		})
	})
}

// futureRow gives the libraries without futures a channel for each result.
func futureRow(name string, workers, callers, batch int) row {
	receive := func(c chan int) int { return <-c }
	byChannel := func(n int, submit func(func())) float64 {
		return batches(n, callers, batch, func(i int) chan int {
			c := make(chan int, 1)
			submit(func() { c <- 2 * i })
			return c
		}, receive)
	}
	return row{name: name, unit: "ns/task", entrants: []entrant{
		withMagpie(workers, func(ctx context.Context, p *magpie.Pool, n int) float64 {
			return batches(n, callers, batch, func(i int) *magpie.Future[int] {
				return magpie.Submit(ctx, p, func(context.Context) (int, error) { return 2 * i, nil })
			}, func(f *magpie.Future[int]) int { return must(f.Wait(ctx)) })
		}),
		{"pond", rival, func(_ context.Context, n int) float64 {
			p := pond.NewResultPool[int](workers)
			defer p.StopAndWait()
			return batches(n, callers, batch, func(i int) pond.ResultTask[int] {
				return p.Submit(func() int { return 2 * i })
			}, func(f pond.ResultTask[int]) int { return must(f.Wait()) })
		}},
		{"pond+chan", rival, func(_ context.Context, n int) float64 {
			p := pond.NewPool(workers)
			defer p.StopAndWait()
			return byChannel(n, func(task func()) { check(p.Go(task)) })
		}},
		{"ants", rival, func(_ context.Context, n int) float64 {
			p := must(ants.NewPool(workers, ants.WithPreAlloc(true)))
			defer p.Release()
			return byChannel(n, func(task func()) { check(p.Submit(task)) })
		}},
		{"conc", rival, func(_ context.Context, n int) float64 {
			p := concpool.New().WithMaxGoroutines(workers)
			defer p.Wait()
			return byChannel(n, p.Go)
		}},
		{"workerpool", rival, func(_ context.Context, n int) float64 {
			p := workerpool.New(workers)
			defer p.StopWait()
			return byChannel(n, p.Submit)
		}},
		{"gopool", rival, func(_ context.Context, n int) float64 {
			return byChannel(n, gopool.NewPool("benchmark", int32(workers), gopool.NewConfig()).Go)
		}},
		{"errgroup", rival, func(_ context.Context, n int) float64 {
			var g errgroup.Group
			g.SetLimit(workers)
			return batches(n, callers, batch, func(i int) chan int {
				c := make(chan int, 1)
				g.Go(func() error { c <- 2 * i; return nil })
				return c
			}, receive)
		}},
	}}
}

// runRow is the row of one result at a time, with Run in place of Submit and Wait.
// A semaphore is the floor: it limits the calls, and does nothing else for them.
func runRow(callers int) row {
	const workers = 2
	same := func(v int) int { return v }
	r := futureRow(fmt.Sprintf("Run: %d calling", callers), workers, callers, 1)
	r.entrants = append(slices.DeleteFunc(r.entrants, func(e entrant) bool { return e.role == subject }),
		withMagpie(workers, func(ctx context.Context, p *magpie.Pool, n int) float64 {
			return batches(n, callers, 1, func(i int) int {
				return must(magpie.Run(ctx, p, func(context.Context) (int, error) { return 2 * i, nil }))
			}, same)
		}),
		entrant{"semaphore", reference, func(ctx context.Context, n int) float64 {
			sem := semaphore.NewWeighted(workers)
			return batches(n, callers, 1, func(i int) int {
				check(sem.Acquire(ctx, 1))
				defer sem.Release(1)
				return 2 * i
			}, same)
		}},
	)
	return r
}

// timeFib checks that f returns the nth Fibonacci number, and times its forks.
func timeFib(n int, f func() int) float64 {
	a, b := 0, 1
	for range n {
		a, b = b, a+b
	}
	return perOp(b-1, func() { expect(f(), a) })
}

func fibFutures(ctx context.Context, p *magpie.Pool, n int) (int, error) {
	if n < 2 {
		return n, nil
	}
	f := magpie.Submit(ctx, p, func(ctx context.Context) (int, error) { return fibFutures(ctx, p, n-1) })
	b, err := fibFutures(ctx, p, n-2)
	if err != nil {
		return 0, err
	}
	a, err := f.Wait(ctx)
	return a + b, err
}

func fibGoroutines(n int) int {
	if n < 2 {
		return n
	}
	var a int
	var wg sync.WaitGroup
	wg.Add(1)
	go func() { a = fibGoroutines(n - 1); wg.Done() }()
	b := fibGoroutines(n - 2)
	wg.Wait()
	return a + b
}
