package main

// These rows are for groups, loops, streams and recursion.

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"sync"
	"time"

	"github.com/alitto/pond/v2"
	"github.com/destel/rill"
	conciter "github.com/sourcegraph/conc/iter"
	concstream "github.com/sourcegraph/conc/stream"
	"golang.org/x/sync/errgroup"

	"github.com/magpie/magpie"
)

func parallelRows() []row {
	return slices.Concat([]row{groupRow(4, 1), groupRow(16, 1), groupRow(4, 64), groupRow(16, 64)}, loopRows(), []row{streamRow()}, recurseRows())
}

func groupRow(members, callers int) row {
	groups := func(n int, run func(out []int)) float64 {
		rounds := max(n/callers/members, 1)
		return perOp(rounds*callers*members, func() {
			together(callers, func() {
				for range rounds {
					out := make([]int, members)
					run(out)
					expectDoubled(out)
				}
			})
		})
	}
	withErrgroup := func(limit int) entrant {
		return entrant{"errgroup", rival, func(ctx context.Context, n int) float64 {
			return groups(n, func(out []int) {
				g, _ := errgroup.WithContext(ctx)
				g.SetLimit(limit)
				for i := range members {
					g.Go(func() error { out[i] = 2 * i; return nil })
				}
				check(g.Wait())
			})
		}}
	}
	return row{name: fmt.Sprintf("Groups of %d, %d calling", members, callers), unit: "ns/task", entrants: []entrant{
		withMagpie(2, func(ctx context.Context, p *magpie.Pool, n int) float64 {
			return groups(n, func(out []int) {
				g := magpie.NewGroup(ctx, p, magpie.GroupConfig{})
				for i := range members {
					check(g.Go(ctx, func(context.Context) error { out[i] = 2 * i; return nil }))
				}
				check(g.Wait(ctx))
			})
		}),
		withErrgroup(2),
		withErrgroup(-1),
		{"pond", rival, func(ctx context.Context, n int) float64 {
			p := pond.NewPool(2)
			defer p.StopAndWait()
			return groups(n, func(out []int) {
				g := p.NewGroupContext(ctx)
				for i := range members {
					g.SubmitErr(func() error { out[i] = 2 * i; return nil })
				}
				check(g.Wait())
			})
		}},
	}}
}

func expectDoubled(out []int) {
	for i, v := range out {
		expect(v, 2*i)
	}
}

// forRow times loops that set out[i] to 2*i after calling work, unless it is nil.
func forRow(name string, workers, n int, work func(i int), others ...entrant) row {
	return row{name: name, unit: "ns/item", fixed: n, entrants: append(others,
		withMagpie(workers, func(ctx context.Context, p *magpie.Pool, n int) float64 {
			return timeLoop(n, func(out []int) {
				check(magpie.For(ctx, p, n, func(_ context.Context, i int) error { visit(out, i, work); return nil }))
			})
		}),
		entrant{"conc", rival, func(_ context.Context, n int) float64 {
			return timeLoop(n, func(out []int) {
				conciter.Iterator[int]{MaxGoroutines: workers}.ForEachIdx(out, func(i int, _ *int) { visit(out, i, work) })
			})
		}},
	)}
}

func visit(out []int, i int, work func(int)) {
	if work != nil {
		work(i)
	}
	out[i] = 2 * i
}

func timeLoop(n int, loop func(out []int)) float64 {
	out := slices.Repeat([]int{-1}, n)
	defer expectDoubled(out)
	return perOp(n, func() { loop(out) })
}

func plainLoop(work func(int)) entrant {
	return entrant{"plain loop", reference, func(_ context.Context, n int) float64 {
		return timeLoop(n, func(out []int) {
			for i := range out {
				visit(out, i, work)
			}
		})
	}}
}

func loopRows() []row {
	skewed := func(i int) {
		if i >= 30_000 && i < 30_008 {
			compute(stepsIn(10 * time.Millisecond))
		}
	}
	timeMap := func(n int, double func(in []int) []int) float64 {
		in, out := slices.Collect(count(n)), []int(nil)
		defer func() { expect(len(out), n); expectDoubled(out) }()
		return perOp(n, func() { out = double(in) })
	}
	return []row{
		forRow("For, a nanosecond body", 0, 4_000_000, nil, plainLoop(nil)),
		{name: "Map, a nanosecond body", unit: "ns/item", fixed: 4_000_000, entrants: []entrant{
			withMagpie(0, func(ctx context.Context, p *magpie.Pool, n int) float64 {
				return timeMap(n, func(in []int) []int {
					return must(magpie.Map(ctx, p, in, func(_ context.Context, v int) (int, error) { return 2 * v, nil }))
				})
			}),
			{"conc", rival, func(_ context.Context, n int) float64 {
				return timeMap(n, func(in []int) []int { return conciter.Map(in, func(v *int) int { return 2 * *v }) })
			}},
		}},
		forRow("For, 8 slow neighbours in 100,000", 0, 100_000, skewed, plainLoop(skewed)),
		seriesRow(100),
		seriesRow(1000),
		forRow("For, 1,000 sleeps of 10 ms on 1,000 workers", 1000, 1000, func(int) { time.Sleep(10 * time.Millisecond) }),
	}
}

// seriesRow times one short loop after another, called from outside.
func seriesRow(items int) row {
	const length = 75 * time.Microsecond
	series := func(n int, loop func(out []int, work func(int))) float64 {
		steps, out := stepsIn(length)/items, make([]int, items)
		return perOp(n, func() {
			for range n {
				clear(out)
				loop(out, func(int) { compute(steps) })
				expect(out[items-1]+out[items/2], 2*(items-1+items/2))
			}
		}) / 1000
	}
	return row{name: fmt.Sprintf("For, a series of 75 µs loops of %d", items), unit: "µs/loop", fixed: 1000, entrants: []entrant{
		withMagpie(0, func(ctx context.Context, p *magpie.Pool, n int) float64 {
			return series(n, func(out []int, work func(int)) {
				check(magpie.For(ctx, p, items, func(_ context.Context, i int) error { visit(out, i, work); return nil }))
			})
		}),
		{"plain loop", rival, func(_ context.Context, n int) float64 {
			return series(n, func(out []int, work func(int)) {
				for i := range out {
					visit(out, i, work)
				}
			})
		}},
		{"conc", rival, func(_ context.Context, n int) float64 {
			return series(n, func(out []int, work func(int)) {
				conciter.ForEachIdx(out, func(i int, _ *int) { visit(out, i, work) })
			})
		}},
	}}
}

func count(n int) iter.Seq[int] {
	return func(yield func(int) bool) {
		for i := 0; i < n && yield(i); i++ {
		}
	}
}

func streamRow() row {
	const workers = 2
	ordered := func(n int, run func(receive func(int))) float64 {
		next := 0
		defer func() { expect(next, n) }()
		return perOp(n, func() { run(func(v int) { expect(v, 2*next); next++ }) })
	}
	return row{name: "Stream, tiny items", unit: "ns/item", entrants: []entrant{
		withMagpie(workers, func(ctx context.Context, p *magpie.Pool, n int) float64 {
			return ordered(n, func(receive func(int)) {
				for v, err := range magpie.Stream(ctx, p, count(n), 0, func(_ context.Context, i int) (int, error) { return 2 * i, nil }) {
					receive(must(v, err))
				}
			})
		}),
		{"conc", rival, func(_ context.Context, n int) float64 {
			return ordered(n, func(receive func(int)) {
				s := concstream.New().WithMaxGoroutines(workers)
				for i := range count(n) {
					s.Go(func() concstream.Callback { return func() { receive(2 * i) } })
				}
				s.Wait()
			})
		}},
		{"rill", rival, func(_ context.Context, n int) float64 {
			return ordered(n, func(receive func(int)) {
				for v := range rill.OrderedMap(rill.FromSeq(count(n), nil), workers, func(i int) (int, error) { return 2 * i, nil }) {
					receive(must(v.Value, v.Error))
				}
			})
		}},
	}}
}

func recurseRows() []row {
	const leaves = 20_000_000
	return []row{
		{name: "Recurse, Fibonacci", unit: "ns/fork", fixed: 36, entrants: []entrant{
			withMagpie(0, func(ctx context.Context, p *magpie.Pool, n int) float64 {
				return timeFib(n, func() int { return must(magpie.Recurse(ctx, p, n, fibFork)) })
			}),
			{"goroutines", rival, func(_ context.Context, n int) float64 {
				n -= 7 // the full size would need gigabytes
				return timeFib(n, func() int { return fibGoroutines(n) })
			}},
			{"plain recursion", reference, func(_ context.Context, n int) float64 {
				return timeFib(n, func() int { return fibPlain(n) })
			}},
		}},
		{name: "Recurse, a tree split 1 to 7", unit: "ns/fork", fixed: leaves, entrants: []entrant{
			withMagpie(0, func(ctx context.Context, p *magpie.Pool, n int) float64 {
				return perOp(n-1, func() { expect(must(magpie.Recurse(ctx, p, n, leavesFork)), n) })
			}),
			{"goroutines", rival, func(_ context.Context, n int) float64 {
				n /= 25
				return perOp(n-1, func() { expect(leavesGoroutines(n), n) })
			}},
			{"plain recursion", reference, func(_ context.Context, n int) float64 {
				return perOp(n-1, func() { expect(leavesPlain(n), n) })
			}},
		}},
	}
}

func fibFork(f *magpie.Fork[int, int], n int) (int, error) {
	if n < 2 {
		return n, nil
	}
	a, b, err := f.Join(n-1, n-2)
	return a + b, err
}

func fibPlain(n int) int {
	if n < 2 {
		return n
	}
	return fibPlain(n-1) + fibPlain(n-2)
}

// lopsided splits a tree of n leaves. The functions below count them.
func lopsided(n int) (small, large int) {
	small = max(n/8, 1)
	return small, n - small
}

func leavesFork(f *magpie.Fork[int, int], n int) (int, error) {
	if n < 2 {
		return n, nil
	}
	a, b, err := f.Join(lopsided(n))
	return a + b, err
}

func leavesPlain(n int) int {
	if n < 2 {
		return n
	}
	small, large := lopsided(n)
	return leavesPlain(small) + leavesPlain(large)
}

func leavesGoroutines(n int) int {
	if n < 2 {
		return n
	}
	small, large := lopsided(n)
	var a int
	var wg sync.WaitGroup
	wg.Add(1)
	go func() { a = leavesGoroutines(small); wg.Done() }()
	b := leavesGoroutines(large)
	wg.Wait()
	return a + b
}
