package main

// These rows are about more than throughput: real work, delay, idle cost and memory.

import (
	"context"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/alitto/pond/v2"

	"github.com/magpie/magpie"
)

func loadRows() []row {
	cores := runtime.GOMAXPROCS(0)
	rows := []row{
		workRow(10*time.Microsecond, 20_000),
		workRow(time.Millisecond, 200),
		{name: "10,000 workers, tasks that sleep 5 ms", unit: "ns/task", fixed: 200_000,
			entrants: everyLibrary(10_000, func(p pool, n int) float64 {
				return flood(p, 1, n, func() { time.Sleep(5 * time.Millisecond) })
			})},
	}
	for _, q := range []struct {
		name string
		at   float64
	}{{"median", 0.5}, {"99th percentile", 0.99}} {
		rows = append(rows,
			row{name: "Delay at half load, 20 µs tasks: " + q.name, unit: "µs", fixed: 2500,
				entrants: everyLibrary(cores, func(p pool, n int) float64 {
					// The producer spins, so half load is half of the other cores.
					const work = 20 * time.Microsecond
					gap := 2 * work / time.Duration(max(cores-1, 1))
					return quantile(delays(p, n, work, func() { spinFor(gap) }), q.at)
				})},
			row{name: "Delay at half load, 1 ms tasks: " + q.name, unit: "µs", fixed: 200,
				entrants: everyLibrary(cores, func(p pool, n int) float64 {
					const work = time.Millisecond
					return quantile(delays(p, n, work, func() { time.Sleep(2 * work / time.Duration(cores)) }), q.at)
				})},
		)
	}
	return append(rows,
		row{name: "CPU when idle", unit: "µs/s", fixed: 1, entrants: everyLibrary(16, func(p pool, _ int) float64 {
			flood(p, 1, 10_000, func() {})
			time.Sleep(20 * time.Millisecond)
			return cpuRate(func() { time.Sleep(100 * time.Millisecond) })
		})},
		row{name: "CPU for one task every 10 ms", unit: "µs/s", fixed: 25, entrants: everyLibrary(16, trickle)},
		stalledRow(),
	)
}

func spinFor(d time.Duration) {
	for start := time.Now(); time.Since(start) < d; {
	}
}

// sink keeps the compiler from deleting compute.
var sink atomic.Uint64

// compute does a fixed amount of work, which cannot finish while descheduled.
func compute(steps int) {
	x := uint64(1)
	for range steps {
		x = x*6364136223846793005 + 1
		x ^= x >> 29
	}
	if x == 0 {
		sink.Store(x)
	}
}

var stepsPerMillisecond = sync.OnceValue(func() int {
	const steps = 20_000_000
	return int(float64(time.Millisecond) / perOp(steps, func() { compute(steps) }))
})

func stepsIn(d time.Duration) int { return int(d) * stepsPerMillisecond() / int(time.Millisecond) }

func workRow(d time.Duration, n int) row {
	cores := runtime.GOMAXPROCS(0)
	work := func() { compute(stepsIn(d)) }
	return row{name: fmt.Sprintf("Tasks of %v", d), unit: "ns/task", fixed: n, entrants: append(
		everyLibrary(cores, func(p pool, n int) float64 { work(); return flood(p, 1, n, work) }),
		entrant{"work/cores", reference, func(_ context.Context, n int) float64 {
			work()
			return perOp(n, func() {
				for range n / cores {
					work()
				}
			})
		}},
	)}
}

// delays returns the microseconds from submit to start of n tasks, a pause apart.
func delays(p pool, n int, work time.Duration, pause func()) []float64 {
	sent, delay := make([]time.Time, n), make([]float64, n)
	submit := make([]func(), n)
	var wg sync.WaitGroup
	wg.Add(n)
	for i := range n {
		submit[i] = p.bind(func() {
			delay[i] = float64(time.Since(sent[i])) / float64(time.Microsecond)
			spinFor(work)
			wg.Done()
		})
	}
	for i := range n {
		sent[i] = time.Now()
		submit[i]()
		pause()
	}
	wg.Wait()
	return delay
}

// cpuRate returns the microseconds of CPU that the process uses for each second of f.
func cpuRate(f func()) float64 {
	used := func() int64 {
		var usage syscall.Rusage
		check(syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
		return usage.Utime.Nano() + usage.Stime.Nano()
	}
	before := used()
	elapsed := perOp(1, f)
	return float64(used()-before) / elapsed * 1e6
}

func trickle(p pool, n int) float64 {
	var ran tally
	submit := p.bind(func() { ran[0].n.Add(1) })
	time.Sleep(10 * time.Millisecond)
	defer ran.await(n)
	return cpuRate(func() {
		for range n {
			submit()
			time.Sleep(10 * time.Millisecond)
		}
	})
}

// stalledRow offers tasks to a pool whose workers are all stuck.
func stalledRow() row {
	held := func(n int, offer func(task func())) float64 {
		gate := make(chan struct{})
		defer close(gate)
		before := liveHeap()
		for i := range n {
			offer(func() { <-gate; sink.Add(uint64(i)) })
		}
		return max(liveHeap()-before, 0) / 1024
	}
	withPond := func(name string, role role, opts ...pond.Option) entrant {
		return entrant{name, role, func(_ context.Context, n int) float64 {
			p := pond.NewPool(2, opts...)
			defer p.StopAndWait()
			return held(n, func(task func()) { _ = p.Go(task) }) // refusals are the point
		}}
	}
	return row{name: "Memory for a million tasks offered to a stalled pool", unit: "KiB", fixed: 1_000_000, entrants: []entrant{
		withMagpie(2, func(ctx context.Context, p *magpie.Pool, n int) float64 {
			return held(n, func(task func()) { _ = p.TryGo(ctx, func(context.Context) error { task(); return nil }) })
		}),
		withPond("pond, bounded", rival, pond.WithQueueSize(queueSize), pond.WithNonBlocking(true)),
		withPond("pond's default", reference),
	}}
}

func liveHeap() float64 {
	var m runtime.MemStats
	runtime.GC()
	runtime.GC()
	runtime.ReadMemStats(&m)
	return float64(m.HeapAlloc)
}
