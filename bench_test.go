package magpie_test

// To compare the strategies with one another and with what they replace:
//
//	go test -run '^$' -bench 'Flat|Futures|Fibonacci|Quicksort' -count 6 >bench.txt
//	benchstat -col /strategy bench.txt
//
// The bounded rivals have no Fibonacci or quicksort, where they would deadlock.

import (
	"context"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/magpie/magpie"
)

func newPool(b *testing.B, c magpie.Config) *magpie.Pool {
	p, err := magpie.New(c)
	require.NoError(b, err)
	b.Cleanup(func() { require.NoError(b, p.Shutdown(context.Background())) })
	b.ReportAllocs()
	return p
}

// check is require.NoError for hot loops and other goroutines.
func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func submit(ctx context.Context, p *magpie.Pool, fn func(context.Context)) *magpie.Future[any] {
	return magpie.Submit(ctx, p, func(ctx context.Context) (any, error) { fn(ctx); return nil, nil })
}

// inTask runs fn inside p.
func inTask(b *testing.B, p *magpie.Pool, fn func(context.Context)) {
	must(submit(b.Context(), p, fn).Wait(b.Context()))
}

func eachStrategy(b *testing.B, run func(*testing.B, *magpie.Pool)) {
	for strategy, name := range []string{
		magpie.WorkStealing: "WorkStealing",
		magpie.LocalQueues:  "LocalQueues",
		magpie.SharedQueue:  "SharedQueue",
	} {
		b.Run("strategy="+name, func(b *testing.B) {
			run(b, newPool(b, magpie.Config{Strategy: magpie.Strategy(strategy)}))
		})
	}
}

// eachRival gives run a function that starts a task.
func eachRival(b *testing.B, run func(b *testing.B, start func(task func()))) {
	workers := runtime.GOMAXPROCS(0)
	rival := func(name string, f func(*testing.B)) {
		b.Run("strategy="+name, func(b *testing.B) { b.ReportAllocs(); f(b) })
	}
	rival("channel", func(b *testing.B) {
		tasks := make(chan func(), 1024)
		defer close(tasks)
		for range workers {
			go func() {
				for task := range tasks {
					task()
				}
			}()
		}
		run(b, func(task func()) { tasks <- task })
	})
	rival("errgroup", func(b *testing.B) {
		var g errgroup.Group
		g.SetLimit(workers)
		run(b, func(task func()) { g.Go(func() error { task(); return nil }) })
		check(g.Wait())
	})
	rival("semaphore", func(b *testing.B) {
		ctx, sem := b.Context(), semaphore.NewWeighted(int64(workers))
		run(b, func(task func()) {
			check(sem.Acquire(ctx, 1))
			go func() { defer sem.Release(1); task() }()
		})
	})
	rival("goroutines", func(b *testing.B) { run(b, func(task func()) { go task() }) })
}

// BenchmarkFlat times one empty task from one producer.
func BenchmarkFlat(b *testing.B) {
	eachStrategy(b, func(b *testing.B, p *magpie.Pool) {
		ctx := b.Context()
		flat(b, func(done func()) func() {
			task := func(context.Context) error { done(); return nil }
			return func() { check(p.Go(ctx, task)) }
		})
	})
	eachRival(b, func(b *testing.B, start func(func())) {
		flat(b, func(done func()) func() { return func() { start(done) } })
	})
}

// flat times b.N submissions of a task that calls done, until all have run.
func flat(b *testing.B, bind func(done func()) (submit func())) {
	var wg sync.WaitGroup
	wg.Add(b.N)
	submit := bind(wg.Done)
	b.ResetTimer()
	for range b.N {
		submit()
	}
	wg.Wait()
}

// BenchmarkFutures times a batch of 1,000 results. The rivals use channels.
func BenchmarkFutures(b *testing.B) {
	eachStrategy(b, func(b *testing.B, p *magpie.Pool) {
		ctx := b.Context()
		batch(b, func(i int) *magpie.Future[int] {
			return magpie.Submit(ctx, p, func(context.Context) (int, error) { return i, nil })
		}, func(f *magpie.Future[int]) int { return must(f.Wait(ctx)) })
	})
	eachRival(b, func(b *testing.B, start func(func())) {
		batch(b, func(i int) chan int {
			c := make(chan int, 1)
			start(func() { c <- i })
			return c
		}, func(c chan int) int { return <-c })
	})
}

func batch[F any](b *testing.B, submit func(i int) F, wait func(F) int) {
	futures := make([]F, 1000)
	for b.Loop() {
		for i := range futures {
			futures[i] = submit(i)
		}
		for i, f := range futures {
			if got := wait(f); got != i {
				b.Fatalf("task %d returned %d", i, got)
			}
		}
	}
}

// A join calls both functions, perhaps in parallel.
type join func(ctx context.Context, a, b func(context.Context))

// eachJoin calls run inside a pool of each strategy, and with bare goroutines.
func eachJoin(b *testing.B, run func(context.Context, *testing.B, join)) {
	eachStrategy(b, func(b *testing.B, p *magpie.Pool) {
		inTask(b, p, func(ctx context.Context) {
			run(ctx, b, func(ctx context.Context, first, second func(context.Context)) {
				f := submit(ctx, p, first)
				second(ctx)
				must(f.Wait(ctx))
			})
		})
	})
	b.Run("strategy=goroutines", func(b *testing.B) {
		b.ReportAllocs()
		run(b.Context(), b, func(ctx context.Context, first, second func(context.Context)) {
			var wg sync.WaitGroup
			wg.Go(func() { first(ctx) })
			second(ctx)
			wg.Wait()
		})
	})
}

// BenchmarkFibonacci times fib(25), with a task at each of its 121,392 forks.
func BenchmarkFibonacci(b *testing.B) {
	want := func(b *testing.B, got int) { require.Equal(b, 75025, got) }
	eachStrategy(b, func(b *testing.B, p *magpie.Pool) {
		ctx := b.Context()
		for b.Loop() {
			want(b, must(magpie.Submit(ctx, p, func(ctx context.Context) (int, error) { return fib(ctx, p, 25) }).Wait(ctx)))
		}
	})
	b.Run("strategy=goroutines", func(b *testing.B) {
		b.ReportAllocs()
		for b.Loop() {
			want(b, fibGoroutines(25))
		}
	})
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

// BenchmarkQuicksort times a sort of a million numbers, split down to 256.
func BenchmarkQuicksort(b *testing.B) {
	input := rand.New(rand.NewPCG(1, 2)).Perm(1_000_000)
	eachJoin(b, func(ctx context.Context, b *testing.B, both join) {
		s := make([]int, len(input))
		for b.Loop() {
			copy(s, input)
			quicksort(ctx, s, both)
		}
		if !slices.IsSorted(s) {
			b.Error("not sorted")
		}
	})
}

// quicksort suits only shuffled input. The one to copy is in examples/quicksort.
func quicksort(ctx context.Context, s []int, both join) {
	if len(s) <= 256 {
		slices.Sort(s)
		return
	}
	pivot, n := s[len(s)-1], 0
	for i, v := range s {
		if v <= pivot {
			s[i], s[n] = s[n], v
			n++
		}
	}
	both(ctx,
		func(ctx context.Context) { quicksort(ctx, s[:n-1], both) },
		func(ctx context.Context) { quicksort(ctx, s[n:], both) })
}
