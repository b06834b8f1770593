package main

import (
	"context"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/magpie/magpie"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const size = 60_000

var random = rand.New(rand.NewPCG(1, 2))

var patterns = map[string]func(i int) float64{
	"random":     func(int) float64 { return random.Float64() },
	"sorted":     func(i int) float64 { return float64(i) },
	"reversed":   func(i int) float64 { return float64(-i) },
	"all equal":  func(int) float64 { return 1 },
	"two values": func(i int) float64 { return float64(i % 2) },
	"organ pipe": func(i int) float64 { return float64(min(i, size-i)) },
	"with NaN":   func(i int) float64 { return []float64{math.NaN(), random.Float64()}[i%2] },
}

func generate(n int, at func(int) float64) []float64 {
	s := make([]float64, n)
	for i := range s {
		s[i] = at(i)
	}
	return s
}

func newPool(t *testing.T, c magpie.Config) *magpie.Pool {
	p, err := magpie.New(c)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, p.Shutdown(context.Background())) })
	return p
}

func TestSortsEveryPatternInFewTasks(t *testing.T) {
	for name, at := range patterns {
		for _, n := range []int{0, 1, size} {
			input := generate(n, at)
			want := slices.Sorted(slices.Values(input))
			for _, sort := range []func(context.Context, *magpie.Pool, []float64) error{Sort[float64], SortRunningPending[float64]} {
				for _, workers := range []int{1, 3} {
					p, got := newPool(t, magpie.Config{Workers: workers, QueueSize: 1}), slices.Clone(input)
					require.NoError(t, sort(t.Context(), p, got))
					assert.Zero(t, slices.Compare(want, got), name)
					assert.Less(t, p.Stats().Accepted, uint64(5*size/serialBelow), name)
				}
			}
		}
	}
}

func TestPartitionMakesProgress(t *testing.T) {
	for name, at := range patterns {
		largest := 0
		for range 20 {
			lower, upper := partition(generate(size, at))
			largest += max(len(lower), len(upper))
		}
		assert.Less(t, largest/20, size*8/10, name)
	}
}

func TestCancelledSortReturnsTheError(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	p := newPool(t, magpie.Config{Workers: 1, OnFinish: func(context.Context, magpie.TaskInfo) { cancel() }})
	s := generate(size, patterns["reversed"])
	assert.ErrorIs(t, Sort(ctx, p, s), context.Canceled)
	slices.Sort(s)
	assert.Equal(t, generate(size, func(i int) float64 { return float64(i + 1 - size) }), s, "no element is lost")
}

func TestRunChecksItself(t *testing.T) {
	for _, strategy := range strategies {
		assert.NoError(t, run(t.Context(), magpie.Config{Strategy: strategy}, size))
	}
	assert.ErrorIs(t, run(t.Context(), magpie.Config{Workers: -1}, size), magpie.ErrInvalid)
}
