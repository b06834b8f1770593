package main

// This file offers each pool more requests than it can serve, on the real clock.

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/alitto/pond/v2"
	"github.com/panjf2000/ants/v2"
	"golang.org/x/sync/semaphore"
	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/plotutil"
	"gonum.org/v1/plot/vg"

	"github.com/magpie/magpie"
)

const (
	deadline  = 100 * time.Millisecond
	usualTask = 10 * time.Millisecond
)

// loads are multiples of what a pool can serve.
var loads = []float64{0.5, 0.9, 1.2, 3, 10}

// A workload is a kind of task. Every task stops when its context ends.
type workload struct {
	name    string
	workers int
	task    taskFunc
}

func workloads() []workload {
	sleep := func(d time.Duration) taskFunc {
		return func(ctx context.Context) error { return magpie.Sleep(ctx, d) }
	}
	return []workload{
		{"sleep 10 ms", 8, sleep(usualTask)},
		{"sleep 20 ms", 8, sleep(2 * usualTask)},
		{"compute 10 ms", runtime.GOMAXPROCS(0), func(ctx context.Context) error {
			for i := 0; i < 100 && ctx.Err() == nil; i++ {
				compute(stepsIn(usualTask / 100))
			}
			return ctx.Err()
		}},
	}
}

// A serveFunc runs a request's task under a limit, and returns when it has run or never will.
type serveFunc = func(context.Context, taskFunc) error

type server struct {
	name string
	open func(workers int) (serve serveFunc, stop func())
}

var servers = []server{
	{"magpie", func(workers int) (serveFunc, func()) {
		return magpieServer(magpie.Config{Workers: workers})
	}},
	{"magpie, short queue", func(workers int) (serveFunc, func()) {
		return magpieServer(magpie.Config{Workers: workers, WhenFull: magpie.Reject, QueueSize: shortQueue(workers)})
	}},
	{"ants", func(workers int) (serveFunc, func()) {
		p := must(ants.NewPool(workers))
		return skippingExpired(p.Submit), p.Release
	}},
	{"pond", func(workers int) (serveFunc, func()) {
		p := pond.NewPool(workers)
		return skippingExpired(p.Go), p.StopAndWait
	}},
	{"semaphore", func(workers int) (serveFunc, func()) {
		return semaphoreServer(workers, -1), func() {}
	}},
	{"semaphore, short queue", func(workers int) (serveFunc, func()) {
		return semaphoreServer(workers, shortQueue(workers)), func() {}
	}},
}

// shortQueue is the longest that tasks of the usual length get through with a task's time to spare.
func shortQueue(workers int) int { return workers * int(deadline/usualTask-2) }

func magpieServer(c magpie.Config) (serveFunc, func()) {
	p, shutdown := newMagpie(c)
	return func(ctx context.Context, task taskFunc) error {
		_, err := magpie.Run(ctx, p, func(ctx context.Context) (any, error) { return nil, task(ctx) })
		return err
	}, shutdown
}

func skippingExpired(submit func(func()) error) serveFunc {
	return func(ctx context.Context, task taskFunc) error {
		result := make(chan error, 1)
		check(submit(func() {
			if err := ctx.Err(); err != nil {
				result <- err
			} else {
				result <- task(ctx)
			}
		}))
		return <-result
	}
}

// semaphoreServer refuses a request that finds that many waiting, unless that is negative.
func semaphoreServer(workers, waiting int) serveFunc {
	running, admitted := semaphore.NewWeighted(int64(workers)), semaphore.NewWeighted(int64(workers+waiting))
	return func(ctx context.Context, task taskFunc) error {
		if waiting >= 0 {
			if !admitted.TryAcquire(1) {
				return magpie.ErrQueueFull
			}
			defer admitted.Release(1)
		}
		if err := running.Acquire(ctx, 1); err != nil {
			return err
		}
		defer running.Release(1)
		return task(ctx)
	}
}

// capacity measures how many tasks a second the workers can run, with nothing in the way.
func (w workload) capacity(length time.Duration) float64 {
	each := max(int(length/usualTask), 1)
	return 1e9 / perOp(each*w.workers, func() {
		together(w.workers, func() {
			for range each {
				check(w.task(context.Background()))
			}
		})
	})
}

// offer sends requests at random moments, rate a second, for twice length. Of those that
// succeed in time during the second half, it returns the rate and the median milliseconds.
func (w workload) offer(s server, rate float64, length time.Duration, seed uint64) (goodput, latency float64) {
	serve, stop := s.open(w.workers)
	defer stop()
	var mu sync.Mutex
	var wg sync.WaitGroup
	var took []float64
	random, start := rand.New(rand.NewPCG(seed, 0)), time.Now()
	for at := start; at.Sub(start) < 2*length; at = at.Add(time.Duration(random.ExpFloat64() / rate * 1e9)) {
		time.Sleep(time.Until(at)) // a late start counts against the request, as it would for its client
		wg.Go(func() {
			ctx, cancel := context.WithDeadline(context.Background(), at.Add(deadline))
			defer cancel()
			if err := serve(ctx, w.task); err == nil && time.Since(at) <= deadline && time.Since(start)/length == 1 {
				mu.Lock()
				defer mu.Unlock()
				took = append(took, time.Since(at).Seconds()*1000)
			}
		})
	}
	if wg.Wait(); len(took) == 0 {
		return 0, 0
	}
	return float64(len(took)) / length.Seconds(), quantile(took, 0.5)
}

// raceOverload prints a row for each workload and server, and draws the first workload.
func raceOverload(out io.Writer, rounds int, length time.Duration, chart string) {
	must(fmt.Fprint(out, "| Tasks | Pool |"))
	for _, load := range loads {
		must(fmt.Fprintf(out, " %gx |", load))
	}
	must(fmt.Fprintf(out, "\n|---|---|%s\n", strings.Repeat("--:|", len(loads))))
	for i, w := range workloads() {
		capacity := w.capacity(length)
		cells, curves := make([]string, len(servers)), make([]plotter.XYs, len(servers))
		for _, load := range loads {
			shares, latencies := make([][]float64, len(servers)), make([][]float64, len(servers))
			for round := range rounds {
				for _, s := range rand.Perm(len(servers)) {
					goodput, latency := w.offer(servers[s], load*capacity, length, uint64(round))
					shares[s], latencies[s] = append(shares[s], 100*goodput/capacity), append(latencies[s], latency)
				}
			}
			for s := range servers {
				share := quantile(shares[s], 0.5)
				curves[s] = append(curves[s], plotter.XY{X: load, Y: share})
				if latencies := slices.DeleteFunc(latencies[s], func(ms float64) bool { return ms == 0 }); len(latencies) > 0 {
					cells[s] += fmt.Sprintf(" %.0f%%, %.0f ms |", share, quantile(latencies, 0.5))
				} else {
					cells[s] += " 0% |"
				}
			}
		}
		for s, server := range servers {
			must(fmt.Fprintf(out, "| %s | %s |%s\n", w.name, server.name, cells[s]))
		}
		if i == 0 && chart != "" {
			check(drawGoodput(chart, curves))
		}
	}
}

// drawGoodput draws the servers that need no tuning.
func drawGoodput(path string, curves []plotter.XYs) error {
	p := plot.New()
	p.Title.Text = "8 workers, tasks of 10 ms, deadlines of 100 ms"
	p.X.Label.Text, p.Y.Label.Text = "load, as a multiple of capacity", "goodput, % of capacity"
	var lines []any
	for s, server := range servers {
		if !strings.Contains(server.name, "short queue") {
			lines = append(lines, server.name, curves[s])
		}
	}
	if err := plotutil.AddLinePoints(p, lines...); err != nil {
		return err
	}
	var ticks plot.ConstantTicks
	for _, load := range loads {
		ticks = append(ticks, plot.Tick{Value: load, Label: fmt.Sprintf("%gx", load)})
	}
	p.X.Scale, p.X.Tick.Marker, p.Y.Min, p.Y.Max = plot.LogScale{}, ticks, 0, 105
	p.X.Max *= 1.1 // room for the last label
	p.Legend.Left = true
	return p.Save(6*vg.Inch, 3.2*vg.Inch, path)
}
