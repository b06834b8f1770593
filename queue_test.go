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

	"github.com/magpie/magpie/internal/testkit"
)

type numbered struct {
	context.Context
	n int
}

func numberOf(e entry) int { return e.ctx.(numbered).n }

// ringAboutToWrap returns a ring whose positions overflow after some laps.
func ringAboutToWrap(size int, laps uint64) *ring {
	r := new(ring)
	r.init(size)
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
					r.close()
				}
				if d.OneIn(2) {
					switch err := r.push(entry{ctx: numbered{n: n}}); {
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
				require.Equal(t, len(model) == 0, r.empty())
				if laps == 0 { // counts are for rings that start at zero
					require.Equal(t, len(model), r.len())
				}
				peeked, head, found := r.peek()
				e := r.pop()
				ok := !e.none()
				require.Equal(t, [2]bool{len(model) > 0, len(model) > 0}, [2]bool{found, ok})
				if ok {
					require.Equal(t, [2]int{model[0], model[0]}, [2]int{numberOf(peeked), numberOf(e)})
					model = model[1:]
					require.False(t, r.popAt(head))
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
					for r.push(entry{ctx: numbered{n: n}}) != nil {
						r.peek()
						runtime.Gosched()
					}
				}
			})
			wg.Go(func() {
				var last [sides]int
				for range each {
					e := r.pop()
					for ; e.none(); e = r.pop() {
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
