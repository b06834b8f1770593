package magpie_test

// This file times each feature and each exported call, small and large.

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/magpie/magpie"
)

func empty(context.Context) error                  { return nil }
func zero(context.Context) (int, error)            { return 0, nil }
func double(_ context.Context, i int) (int, error) { return 2 * i, nil }

func sizes(b *testing.B, name string, sizes []int, run func(b *testing.B, n int)) {
	for _, n := range sizes {
		b.Run(fmt.Sprintf("%s=%d", name, n), func(b *testing.B) { run(b, n) })
	}
}

// BenchmarkFeature times offering one empty task, until the pool has drained.
func BenchmarkFeature(b *testing.B) {
	feature := func(name string, c magpie.Config, opts ...magpie.Option) {
		b.Run(name, func(b *testing.B) {
			c.OnError = func(context.Context, error) {}
			ctx, p := b.Context(), newPool(b, c)
			for i := range b.N {
				var opt []magpie.Option
				if len(opts) > 0 {
					opt = opts[i%len(opts):][:1]
				}
				if err := p.Go(ctx, empty, opt...); err != nil && !errors.Is(err, magpie.ErrQueueFull) {
					b.Fatal(err)
				}
			}
			check(p.Shutdown(ctx))
		})
	}
	feature("Block", magpie.Config{})
	feature("Reject", magpie.Config{WhenFull: magpie.Reject})
	feature("DropOldest", magpie.Config{WhenFull: magpie.DropOldest})
	feature("CallerRuns", magpie.Config{WhenFull: magpie.CallerRuns})
	feature("Priorities", magpie.Config{}, magpie.High, magpie.Normal, magpie.Low)
	feature("MaxWorkers", magpie.Config{Workers: 1, MaxWorkers: 64})
	feature("OnFinish", magpie.Config{OnFinish: func(context.Context, magpie.TaskInfo) {}})
}

func BenchmarkNewAndShutdown(b *testing.B) {
	sizes(b, "workers", []int{1, 100, 10_000}, func(b *testing.B, n int) {
		b.ReportAllocs()
		for b.Loop() {
			check(must(magpie.New(magpie.Config{Workers: n})).Shutdown(b.Context()))
		}
	})
}

// BenchmarkShutdownNow includes making the pool and filling its queue.
func BenchmarkShutdownNow(b *testing.B) {
	sizes(b, "queued", []int{10, 100_000}, func(b *testing.B, n int) {
		b.ReportAllocs()
		for ctx := b.Context(); b.Loop(); {
			p := must(magpie.New(magpie.Config{Workers: 1, QueueSize: n}))
			magpie.Submit(ctx, p, func(ctx context.Context) (any, error) { return <-ctx.Done(), nil })
			for range n {
				check(p.Go(ctx, empty))
			}
			must(p.ShutdownNow(ctx))
		}
	})
}

// BenchmarkResize times growing and shrinking again, until the surplus has left.
func BenchmarkResize(b *testing.B) {
	sizes(b, "workers", []int{2, 10_000}, func(b *testing.B, n int) {
		for p := newPool(b, magpie.Config{Workers: 1}); b.Loop(); {
			check(p.Resize(n))
			check(p.Resize(1))
			for p.Stats().Workers > 1 {
				p.RunPending(b.Context()) // yields
			}
		}
	})
}

func BenchmarkStats(b *testing.B) {
	sizes(b, "workers", []int{2, 100, 10_000}, func(b *testing.B, n int) {
		for p := newPool(b, magpie.Config{Workers: n}); b.Loop(); {
			p.Stats()
		}
	})
}

// BenchmarkInterrupt times starting a task that sleeps, stopping it and joining it.
func BenchmarkInterrupt(b *testing.B) {
	started := make(chan struct{})
	cond := sync.NewCond(new(sync.Mutex))
	sleep := func(ctx context.Context) (any, error) {
		started <- struct{}{}
		return nil, magpie.Sleep(ctx, time.Hour)
	}
	await := func(ctx context.Context) (any, error) {
		started <- struct{}{}
		cond.L.Lock()
		defer cond.L.Unlock()
		for {
			if err := magpie.WaitCond(ctx, cond); err != nil {
				return nil, err
			}
		}
	}
	ctx, p := b.Context(), newPool(b, magpie.Config{})
	stop := func(name string, start func() *magpie.Future[any]) {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				f := start()
				<-started
				f.Interrupt()
				if _, err := f.Wait(ctx); !errors.Is(err, magpie.ErrInterrupted) {
					b.Fatal(err)
				}
			}
		})
	}
	stop("Submit+Sleep", func() *magpie.Future[any] { return magpie.Submit(ctx, p, sleep) })
	stop("Start+Sleep", func() *magpie.Future[any] { return magpie.Start(ctx, sleep) })
	stop("Start+WaitCond", func() *magpie.Future[any] { return magpie.Start(ctx, await) })
}

// BenchmarkCall times single calls, in a task of a pool with one worker.
func BenchmarkCall(b *testing.B) {
	call := func(name string, fn func(context.Context, *magpie.Pool)) {
		b.Run(name, func(b *testing.B) {
			p := newPool(b, magpie.Config{Workers: 1})
			inTask(b, p, func(ctx context.Context) {
				for b.Loop() {
					fn(ctx, p)
				}
			})
		})
	}
	call("Checkpoint", func(ctx context.Context, _ *magpie.Pool) { check(magpie.Checkpoint(ctx)) })
	call("Start+Wait", func(ctx context.Context, _ *magpie.Pool) { must(magpie.Start(ctx, zero).Wait(ctx)) })
	call("Submit+Wait", func(ctx context.Context, p *magpie.Pool) { must(magpie.Submit(ctx, p, zero).Wait(ctx)) })
	call("Run", func(ctx context.Context, p *magpie.Pool) { must(magpie.Run(ctx, p, zero)) })
	call("TrySubmit+Wait", func(ctx context.Context, p *magpie.Pool) { must(must(magpie.TrySubmit(ctx, p, zero)).Wait(ctx)) })
	call("Detach+Submit+Wait", func(ctx context.Context, p *magpie.Pool) {
		must(magpie.Submit(magpie.Detach(ctx), p, zero).Wait(ctx))
	})
	call("Submit+OnDone+Wait", func(ctx context.Context, p *magpie.Pool) {
		f := magpie.Submit(ctx, p, zero)
		f.OnDone(func(int, error) {})
		must(f.Wait(ctx))
	})
	call("Submit+Done+Wait", func(ctx context.Context, p *magpie.Pool) {
		f := magpie.Submit(ctx, p, zero)
		done := f.Done()
		must(f.Wait(ctx))
		<-done
	})
	call("Submit+Interrupt", func(ctx context.Context, p *magpie.Pool) { magpie.Submit(ctx, p, zero).Interrupt() })
	call("Go+RunPending", func(ctx context.Context, p *magpie.Pool) { check(p.Go(ctx, empty)); p.RunPending(ctx) })
	call("TryGo+RunPending", func(ctx context.Context, p *magpie.Pool) { check(p.TryGo(ctx, empty)); p.RunPending(ctx) })
}

// BenchmarkMany times one call over n trivial items.
func BenchmarkMany(b *testing.B) {
	many := func(name string, fn func(ctx context.Context, p *magpie.Pool, in []int)) {
		sizes(b, name+"/n", []int{1, 100, 100_000}, func(b *testing.B, n int) {
			in, p := make([]int, n), newPool(b, magpie.Config{})
			loop := func(ctx context.Context, b *testing.B) {
				b.ReportAllocs()
				for b.Loop() {
					fn(ctx, p, in)
				}
			}
			b.Run("outside", func(b *testing.B) { loop(b.Context(), b) })
			b.Run("inside", func(b *testing.B) { inTask(b, p, func(ctx context.Context) { loop(ctx, b) }) })
		})
	}
	group := func(c magpie.GroupConfig) func(context.Context, *magpie.Pool, []int) {
		return func(ctx context.Context, p *magpie.Pool, in []int) {
			g := magpie.NewGroup(ctx, p, c)
			for range in {
				check(g.Go(ctx, empty))
			}
			check(g.Wait(ctx))
		}
	}
	many("Group", group(magpie.GroupConfig{}))
	many("LimitedGroup", group(magpie.GroupConfig{Limit: 2}))
	many("For", func(ctx context.Context, p *magpie.Pool, in []int) {
		check(magpie.For(ctx, p, len(in), func(context.Context, int) error { return nil }))
	})
	many("Map", func(ctx context.Context, p *magpie.Pool, in []int) { must(magpie.Map(ctx, p, in, double)) })
	many("Stream", func(ctx context.Context, p *magpie.Pool, in []int) {
		for _, err := range magpie.Stream(ctx, p, slices.Values(in), 0, double) {
			check(err)
		}
	})
	many("Recurse", func(ctx context.Context, p *magpie.Pool, in []int) { must(magpie.Recurse(ctx, p, in, sum)) })
}
