package magpie

import (
	"context"
	"math"
	"runtime"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/magpie/magpie/internal/admit"
	"github.com/magpie/magpie/internal/task"
	"github.com/magpie/magpie/internal/testkit"
)

type numberKey struct{}

// numberedEntry returns an entry of either kind that numberOf can tell from others.
func numberedEntry(n int) admit.Entry {
	ctx := context.WithValue(context.Background(), numberKey{}, n)
	if n%3 == 0 {
		return admit.Entry{Task: noPool.NewOutliving(ctx, task.Site{}, nil)}
	}
	return admit.Entry{Ctx: ctx, Fn: func(context.Context) error { return nil }}
}

func numberOf(e admit.Entry) int { return e.NeedTask(noPool).Value(numberKey{}).(int) }

// ringAboutToWrap returns a ring whose positions overflow after some laps.
func ringAboutToWrap(size int, laps uint64) *ring {
	r := newRing(size)
	start := math.MaxUint64 - laps*r.oneLap() + 1
	r.head.Store(start)
	r.tail.Store(start)
	for i := range r.slots {
		r.slots[i].stamp.Store(start)
	}
	return r
}

func TestRingMatchesASlice(t *testing.T) {
	for size := 1; size <= 4; size++ {
		for laps := range uint64(4) {
			r, d := ringAboutToWrap(size, laps), testkit.NewDice(laps)
			var model []int
			for n := range 400 {
				if n == 380 {
					r.Close()
				}
				if d.OneIn(2) {
					switch err := r.Push(numberedEntry(n)); {
					case n >= 380:
						require.Equal(t, ErrShutdown, err)
					case len(model) == size:
						require.Equal(t, ErrQueueFull, err)
					default:
						require.NoError(t, err)
						model = append(model, n)
					}
					continue
				}
				require.Equal(t, len(model) > 0, r.CanPop())
				if laps == 0 { // counts are for rings that start at zero
					pushed, popped := r.Counts()
					require.EqualValues(t, len(model), pushed-popped)
				}
				head := r.Head()
				peeked, _, found := r.Peek(head)
				e := r.Pop()
				ok := !e.None()
				require.Equal(t, [2]bool{len(model) > 0, len(model) > 0}, [2]bool{found, ok})
				if ok {
					require.Equal(t, model[0], numberOf(e))
					require.True(t, peeked == e.Task)
					model = model[1:]
					require.True(t, r.PopAt(head).None())
				}
			}
		}
	}
}

func TestRingKeepsEachProducersOrder(t *testing.T) {
	const sides, each = 3, 1000
	for size := 1; size <= 4; size++ {
		r := ringAboutToWrap(size, 100)
		var taken [sides][]int
		var wg sync.WaitGroup
		for side := range sides {
			wg.Go(func() {
				for n := side * each; n < (side+1)*each; n++ {
					for r.Push(numberedEntry(n)) != nil {
						r.Peek(r.Head())
						runtime.Gosched()
					}
				}
			})
			wg.Go(func() {
				var last [sides]int
				for range each {
					e := r.Pop()
					for ; e.None(); e = r.Pop() {
						runtime.Gosched()
					}
					n := numberOf(e)
					assert.GreaterOrEqual(t, n, last[n/each])
					last[n/each] = n
					taken[side] = append(taken[side], n)
				}
			})
		}
		wg.Wait()
		for want, n := range slices.Sorted(slices.Values(slices.Concat(taken[:]...))) {
			require.Equal(t, want, n)
		}
	}
}
