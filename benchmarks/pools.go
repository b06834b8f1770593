package main

// This file sets up each library as well as its documentation allows, behind
// one small interface. Where it is not obvious which set-up is best, both run.

import (
	"context"
	"sync"

	"github.com/alitto/pond/v2"
	"github.com/bytedance/gopkg/util/gopool"
	"github.com/gammazero/workerpool"
	"github.com/panjf2000/ants/v2"
	concpool "github.com/sourcegraph/conc/pool"
	"golang.org/x/sync/errgroup"

	"github.com/magpie/magpie"
)

const queueSize = 1024 // magpie's default

// A pool runs tasks that return nothing.
type pool struct {
	// bind adapts task to the library and returns what submits it, so that
	// rows can keep the adapter out of their timing.
	bind  func(task func()) (submit func())
	close func()
}

type library struct {
	name string
	role role
	open func(ctx context.Context, workers int) pool
}

var libraries = []library{
	{"magpie", subject, func(ctx context.Context, workers int) pool {
		return openMagpie(ctx, magpie.Config{Workers: workers})
	}},
	{"ants", rival, openAnts()},
	{"ants", rival, openAnts(ants.WithPreAlloc(true), ants.WithDisablePurge(true))},
	{"pond", rival, openPond()},
	{"pond", rival, openPond(pond.WithQueueSize(queueSize))},
	{"conc", rival, func(_ context.Context, workers int) pool {
		p := concpool.New().WithMaxGoroutines(workers)
		return pool{func(task func()) func() { return func() { p.Go(task) } }, p.Wait}
	}},
	{"workerpool", rival, func(_ context.Context, workers int) pool {
		p := workerpool.New(workers)
		return pool{func(task func()) func() { return func() { p.Submit(task) } }, p.StopWait}
	}},
	{"gopool", rival, func(ctx context.Context, workers int) pool {
		p := gopool.NewPool("benchmark", int32(workers), gopool.NewConfig())
		return pool{func(task func()) func() { return func() { p.CtxGo(ctx, task) } }, func() {}}
	}},
	{"errgroup", rival, func(_ context.Context, workers int) pool {
		g := new(errgroup.Group)
		g.SetLimit(workers)
		return pool{func(task func()) func() {
			fn := func() error { task(); return nil }
			return func() { g.Go(fn) }
		}, func() { check(g.Wait()) }}
	}},
	{"channel", reference, func(_ context.Context, workers int) pool {
		tasks := make(chan func(), queueSize)
		var wg sync.WaitGroup
		for range workers {
			wg.Go(func() {
				for task := range tasks {
					task()
				}
			})
		}
		return pool{func(task func()) func() { return func() { tasks <- task } }, func() { close(tasks); wg.Wait() }}
	}},
}

func newMagpie(c magpie.Config) (p *magpie.Pool, shutdown func()) {
	p = must(magpie.New(c))
	return p, func() { check(p.Shutdown(context.Background())) }
}

func openMagpie(ctx context.Context, c magpie.Config) pool {
	p, shutdown := newMagpie(c)
	return pool{func(task func()) func() {
		fn := func(context.Context) error { task(); return nil }
		return func() { check(p.Go(ctx, fn)) }
	}, shutdown}
}

func openAnts(opts ...ants.Option) func(context.Context, int) pool {
	return func(_ context.Context, workers int) pool {
		p := must(ants.NewPool(workers, opts...))
		return pool{func(task func()) func() { return func() { check(p.Submit(task)) } }, p.Release}
	}
}

func openPond(opts ...pond.Option) func(context.Context, int) pool {
	return func(_ context.Context, workers int) pool {
		p := pond.NewPool(workers, opts...)
		return pool{func(task func()) func() { return func() { check(p.Go(task)) } }, p.StopAndWait}
	}
}

// everyLibrary enters each library, with a new pool for each run.
func everyLibrary(workers int, run func(p pool, n int) float64) []entrant {
	var entrants []entrant
	for _, lib := range libraries {
		entrants = append(entrants, lib.enter(workers, run))
	}
	return entrants
}

func (lib library) enter(workers int, run func(p pool, n int) float64) entrant {
	return entrant{lib.name, lib.role, func(ctx context.Context, n int) float64 {
		p := lib.open(ctx, workers)
		defer p.close()
		return run(p, n)
	}}
}

// withMagpie enters magpie, with a new pool for each run.
func withMagpie(workers int, run func(ctx context.Context, p *magpie.Pool, n int) float64) entrant {
	return entrant{"magpie", subject, func(ctx context.Context, n int) float64 {
		p, shutdown := newMagpie(magpie.Config{Workers: workers})
		defer shutdown()
		return run(ctx, p, n)
	}}
}

// together runs f on that many goroutines and waits for them.
func together(goroutines int, f func()) {
	var wg sync.WaitGroup
	for range goroutines {
		wg.Go(f)
	}
	wg.Wait()
}
