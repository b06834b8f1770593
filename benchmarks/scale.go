package main

// These rows race magpie against itself at a tenth of the size.

import (
	"context"

	"github.com/magpie/magpie"
)

func scaleRows() []row {
	return []row{
		scaleRow("Depth 10,000", 10_000, chain),
		scaleRow("Depth 90,000", 90_000, chain),
		scaleRow("Backlog of 100,000 subtasks", 100_000, fanOut),
		scaleRow("Backlog of 1,000,000 subtasks", 1_000_000, fanOut),
		scaleRow("For over 1,000,000", 1_000_000, func(ctx context.Context, p *magpie.Pool, n int) (int, error) {
			return n, magpie.For(ctx, p, n, func(context.Context, int) error { return nil })
		}),
	}
}

// scaleRow repeats work, which must return its size, for the same total at both sizes.
func scaleRow(name string, size int, work func(context.Context, *magpie.Pool, int) (int, error)) row {
	at := func(size int) entrant {
		return withMagpie(0, func(ctx context.Context, p *magpie.Pool, n int) float64 {
			return perOp(n/size*size, func() {
				for range n / size {
					f := magpie.Submit(ctx, p, func(ctx context.Context) (int, error) { return work(ctx, p, size) })
					expect(must(f.Wait(ctx)), size)
				}
			})
		})
	}
	tenth := at(size / 10)
	tenth.name, tenth.role = "a tenth the size", reference
	return row{name: name, unit: "ns/task", fixed: 1_000_000, entrants: []entrant{at(size), tenth}}
}

func chain(ctx context.Context, p *magpie.Pool, n int) (int, error) {
	if n == 0 {
		return 0, nil
	}
	below, err := magpie.Submit(ctx, p, func(ctx context.Context) (int, error) { return chain(ctx, p, n-1) }).Wait(ctx)
	return below + 1, err
}

func fanOut(ctx context.Context, p *magpie.Pool, n int) (sum int, _ error) {
	futures := make([]*magpie.Future[int], n)
	for i := range futures {
		futures[i] = magpie.Submit(ctx, p, func(context.Context) (int, error) { return 1, nil })
	}
	for _, f := range futures {
		sum += must(f.Wait(ctx))
	}
	return sum, nil
}
