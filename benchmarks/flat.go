package main

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"sync/atomic"
	"time"

	"github.com/alitto/pond/v2"

	"github.com/magpie/magpie"
)

func flatRows() []row {
	var rows []row
	for _, workers := range []int{2, 8, 256} {
		for _, producers := range []int{1, 8, 64} {
			rows = append(rows, row{
				name: fmt.Sprintf("Go: %d workers, %d producing", workers, producers),
				unit: "ns/task",
				entrants: everyLibrary(workers, func(p pool, n int) float64 {
					return flood(p, producers, n, func() {})
				}),
			})
		}
	}
	return slices.Concat(rows, featureRows(), contextRows())
}

// A tally counts the tasks that ran, on enough cache lines that they seldom meet.
type tally [64]struct {
	n atomic.Int64
	_ [120]byte
}

func (t *tally) await(want int) {
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(50 * time.Microsecond) {
		got := 0
		for i := range t {
			got += int(t[i].n.Load())
		}
		if got >= want || time.Now().After(deadline) {
			expect(got, want)
			return
		}
	}
}

// flood submits about n tasks that call work, and times them until all have run.
func flood(p pool, producers, n int, work func()) float64 {
	var ran tally
	var submit [len(ran)]func()
	for i := range ran {
		submit[i] = p.bind(func() { work(); ran[i].n.Add(1) })
	}
	each := max(n/producers, 1)
	return perOp(each*producers, func() {
		together(producers, func() {
			for i := range each {
				submit[i%len(submit)]()
			}
		})
		ran.await(each * producers)
	})
}

func floodFromOne(p pool, n int) float64 { return flood(p, 1, n, func() {}) }

// featureRows run the first row again with one feature of magpie in use.
func featureRows() []row {
	configured := func(c magpie.Config) func(context.Context, int) pool {
		return func(ctx context.Context, workers int) pool {
			c.Workers = workers
			return openMagpie(ctx, c)
		}
	}
	feature := func(name string, open func(context.Context, int) pool) row {
		return row{name: "Go with " + name, unit: "ns/task", entrants: []entrant{
			library{"magpie", subject, open}.enter(2, floodFromOne),
			library{"pond", rival, openPond()}.enter(2, floodFromOne),
			library{"pond", rival, openPond(pond.WithQueueSize(queueSize))}.enter(2, floodFromOne),
		}}
	}
	onFinish := feature("OnFinish", configured(magpie.Config{OnFinish: func(context.Context, magpie.TaskInfo) {}}))
	onFinish.entrants = append(onFinish.entrants, library{"pond, timing its tasks", reference, openTimingPond}.enter(2, floodFromOne))
	return []row{
		feature("Reject, retrying", calling(magpie.Config{WhenFull: magpie.Reject}, retry)),
		feature("DropOldest", openDropping),
		feature("CallerRuns", configured(magpie.Config{WhenFull: magpie.CallerRuns})),
		feature("mixed priorities", calling(magpie.Config{}, func(ctx context.Context, p *magpie.Pool, i int, fn taskFunc) {
			check(p.Go(ctx, fn, priorities[i%len(priorities)]))
		})),
		onFinish,
		feature("Stats every 100 tasks", calling(magpie.Config{}, func(ctx context.Context, p *magpie.Pool, i int, fn taskFunc) {
			if check(p.Go(ctx, fn)); i%100 == 0 {
				expect(p.Stats().Workers, 2)
			}
		})),
		feature("an Interrupt every 10 tasks", calling(magpie.Config{}, func(ctx context.Context, p *magpie.Pool, i int, fn taskFunc) {
			if check(p.Go(ctx, fn)); i%10 == 0 {
				magpie.Submit(ctx, p, func(context.Context) (int, error) { return 0, nil }).Interrupt()
			}
		})),
	}
}

type taskFunc = func(context.Context) error

var priorities = []magpie.Option{magpie.High, magpie.Normal, magpie.Low}

// calling opens magpie for one producer, which submits task i by calling submit.
func calling(c magpie.Config, submit func(ctx context.Context, p *magpie.Pool, i int, fn taskFunc)) func(context.Context, int) pool {
	return func(ctx context.Context, workers int) pool {
		c.Workers = workers
		p, shutdown := newMagpie(c)
		i := new(struct {
			_ [128]byte
			n int
			_ [128]byte
		})
		return pool{func(task func()) func() {
			fn := func(context.Context) error { task(); return nil }
			return func() { i.n++; submit(ctx, p, i.n, fn) }
		}, shutdown}
	}
}

func retry(ctx context.Context, p *magpie.Pool, _ int, fn taskFunc) {
	for p.Go(ctx, fn) != nil {
		runtime.Gosched()
	}
}

// openDropping counts an evicted task as done, so that flood can account for all.
func openDropping(ctx context.Context, workers int) pool {
	type key struct{}
	p, shutdown := newMagpie(magpie.Config{
		Workers:  workers,
		WhenFull: magpie.DropOldest,
		OnError:  func(ctx context.Context, _ error) { ctx.Value(key{}).(func())() },
	})
	return pool{func(task func()) func() {
		ctx := context.WithValue(ctx, key{}, task)
		fn := func(context.Context) error { task(); return nil }
		return func() { check(p.Go(ctx, fn)) }
	}, shutdown}
}

// openTimingPond measures what OnFinish is told, as a user of pond would have to.
func openTimingPond(_ context.Context, workers int) pool {
	p, epoch := pond.NewPool(workers, pond.WithQueueSize(queueSize)), time.Now()
	return pool{func(task func()) func() {
		return func() {
			submitted := time.Since(epoch)
			check(p.Go(func() {
				started := time.Since(epoch)
				task()
				if started < submitted || time.Since(epoch) < started {
					panic("the clock ran backwards")
				}
			}))
		}
	}, p.StopAndWait}
}

// contextRows time tasks that use a context which can be cancelled for them alone.
func contextRows() []row {
	using := func(name string, use func(context.Context)) row {
		ours := func(ctx context.Context, workers int) pool {
			p, shutdown := newMagpie(magpie.Config{Workers: workers})
			return pool{func(task func()) func() {
				fn := func(ctx context.Context) (int, error) { use(ctx); task(); return 0, nil }
				return func() { magpie.Submit(ctx, p, fn) }
			}, shutdown}
		}
		theirs := func(opts ...pond.Option) func(context.Context, int) pool {
			return func(ctx context.Context, workers int) pool {
				p := pond.NewPool(workers, opts...)
				return pool{func(task func()) func() {
					return func() {
						ctx, cancel := context.WithCancel(ctx)
						check(p.Go(func() { defer cancel(); use(ctx); task() }))
					}
				}, p.StopAndWait}
			}
		}
		return row{name: name, unit: "ns/task", entrants: []entrant{
			library{"magpie", subject, ours}.enter(2, floodFromOne),
			library{"pond", rival, theirs()}.enter(2, floodFromOne),
			library{"pond", rival, theirs(pond.WithQueueSize(queueSize))}.enter(2, floodFromOne),
		}}
	}
	return []row{
		using("Tasks that call Done", func(ctx context.Context) { ctx.Done() }),
		using("Tasks that derive a timeout", func(ctx context.Context) {
			_, cancel := context.WithTimeout(ctx, time.Minute)
			cancel()
		}),
	}
}
