package magpie

import (
	"context"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/magpie/magpie/internal/task"
	"github.com/magpie/magpie/internal/testkit"
)

// childOf returns a bound task, which is a root if parent is nil.
func childOf(parent *task.Task) *task.Task {
	t := noPool.NewOutliving(context.Background(), task.Site{}, nil)
	if parent != nil {
		t.Bind(parent, noPool.Locate(parent))
	}
	return t
}

// randomForest returns tasks with random ancestry, and nil for no parent.
func randomForest(d testkit.Dice, n int) []*task.Task {
	forest := []*task.Task{nil}
	for range n {
		forest = append(forest, childOf(testkit.Pick(d, forest...)))
	}
	return forest
}

func descends(t, root *task.Task) bool { return t != nil && (t == root || descends(t.Parent(), root)) }

func searchUnder(root *task.Task) *search {
	return &search{kin: new(task.LineageOf(root)), left: math.MaxUint32, limit: math.MaxInt}
}

func TestLineageMatchesAWalkToTheTop(t *testing.T) {
	d := testkit.NewDice(1)
	forest := randomForest(d, 60)
	for _, root := range forest[1:] {
		kin := task.LineageOf(root)
		for range 200 {
			other := testkit.Pick(d, forest...)
			require.Equal(t, descends(other, root), kin.Includes(other))
		}
	}
}

func TestDequeMatchesASlice(t *testing.T) {
	for seed := range uint64(100) {
		dice := testkit.NewDice(seed)
		parents := randomForest(dice, 5)
		start := math.MaxUint32 - uint32(seed)
		d := deque{entries: make([]dequeEntry, 1<<(seed%3)), head: start, tail: start}
		most := testkit.Pick(dice, 1, 2, 3, 4, 100)
		var model []*task.Task
		var parent *task.Task
		for range 1000 {
			switch n := dice.IntN(8); {
			case n < 4 && len(model) < most:
				if dice.OneIn(3) {
					parent = testkit.Pick(dice, parents...)
				}
				model = append(model, childOf(parent))
				d.push(model[len(model)-1])
			case len(model) == 0:
				require.True(t, d.oldest() == nil && d.newest() == nil, "seed %d", seed)
			case n < 6:
				i := testkit.Pick(dice, 0, len(model)-1, dice.IntN(len(model)))
				model[i].Claim(noPool.Common())
				model = slices.Delete(model, i, i+1)
			case n < 7:
				require.True(t, d.oldest() == model[0] && d.newest() == model[len(model)-1], "seed %d", seed)
			default:
				root := testkit.Pick(dice, parents[1:]...)
				eligible := func(t *task.Task) bool { return descends(t.Parent(), root) }
				s := searchUnder(root)
				for d.search(s) {
				}
				require.Equal(t, slices.ContainsFunc(model, eligible), len(s.found) > 0, "seed %d", seed)
				for _, found := range s.found {
					require.True(t, eligible(found) && slices.Contains(model, found), "seed %d", seed)
				}
			}
		}
	}
}

func TestLongSearchFindsItsTaskThoughTheDequeChanges(t *testing.T) {
	for seed := range uint64(50) {
		dice := testkit.NewDice(seed)
		root, others := childOf(nil), []*task.Task{nil, childOf(nil)}
		start := math.MaxUint32 - uint32(seed)
		d, wanted := deque{head: start, tail: start}, childOf(root)
		var rest []*task.Task
		pushOthers := func(n int) {
			for range n {
				rest = append(rest, childOf(testkit.Pick(dice, others...)))
				d.push(rest[len(rest)-1])
			}
		}
		pushOthers(dice.IntN(500))
		d.push(wanted)
		pushOthers(dice.IntN(8 * searchSteps))
		s := searchUnder(root)
		for d.search(s) {
			for range dice.IntN(searchSteps) {
				testkit.Pick(dice, rest...).Claim(noPool.Common())
			}
			pushOthers(dice.IntN(searchSteps / 2))
		}
		require.True(t, slices.Contains(s.found, wanted), "seed %d", seed)
	}
}

func TestSearchesCostLinearTimeHoweverTasksAreMixed(t *testing.T) {
	const n = 5000
	for _, strangers := range []int{1, 10} {
		var d deque
		root := childOf(nil)
		for range n {
			for range strangers {
				d.push(childOf(childOf(nil)))
			}
			d.push(childOf(root))
		}
		steps := 0
		for found := 0; found < n; {
			s := searchUnder(root)
			for d.search(s) {
			}
			require.NotEmpty(t, s.found)
			for _, task := range s.found {
				require.True(t, task.Claim(noPool.Common()))
			}
			found, steps = found+len(s.found), steps+s.steps
		}
		assert.Less(t, steps, 8*n*(strangers+1))
	}
}

func TestDequeDoesNotGrowWithStaleEntries(t *testing.T) {
	var d deque
	d.push(childOf(nil)) // pins the old end
	last := childOf(nil)
	for range 10_000 {
		next := childOf(nil)
		d.push(next)
		last.Claim(noPool.Common())
		last = next
	}
	assert.Len(t, d.entries, minDequeSize)
}

func TestEmptyDequeGivesUpALargeBuffer(t *testing.T) {
	var d deque
	for range 2 * keptDequeSize {
		d.push(childOf(nil))
	}
	for t := d.oldest(); t != nil; t = d.oldest() {
		t.Claim(noPool.Common())
	}
	assert.Empty(t, d.entries)
}
