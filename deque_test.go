package magpie

import (
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/magpie/magpie/internal/testkit"
)

// randomForest returns tasks with random ancestry, and nil for no parent.
func randomForest(d testkit.Dice, n int) []*task {
	forest := []*task{nil}
	for range n {
		t := new(task)
		if parent := testkit.Pick(d, forest...); parent == nil {
			t.bindValues(finishedContext, generation)
		} else {
			t.bindUnder(parent, nil, testkit.Pick[uint32](d, 1, generation))
		}
		forest = append(forest, t)
	}
	return forest
}

func descends(t, root *task) bool { return t != nil && (t == root || descends(t.parent, root)) }

func TestLineageMatchesAWalkToTheTop(t *testing.T) {
	d := testkit.NewDice(1)
	forest := randomForest(d, 60)
	for _, root := range forest[1:] {
		kin := lineageOf(root)
		for range 200 {
			other := testkit.Pick(d, forest...)
			require.Equal(t, descends(other, root), kin.includes(other))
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
		var model []*task
		var parent *task
		for range 1000 {
			root := testkit.Pick(dice, parents...)
			var kin *lineage
			if root != nil {
				kin = new(lineageOf(root))
			}
			eligible := func(t *task) bool { return root == nil || descends(t.parent, root) }
			i := -1 // the entry that should be taken
			var got *task
			switch n := dice.IntN(8); {
			case n < 4 && len(model) < most:
				if dice.OneIn(3) {
					parent = testkit.Pick(dice, parents...)
				}
				model = append(model, &task{parent: parent})
				d.push(model[len(model)-1])
			case n < 5 && len(model) > 0:
				i = dice.IntN(len(model))
				got = model[i]
				got.claim()
			case n < 6:
				if got = d.takeNewest(kin); len(model) > 0 && eligible(model[len(model)-1]) {
					i = len(model) - 1
				}
			case n < 7:
				if i = slices.IndexFunc(model, eligible); kin == nil {
					got = d.takeOldest()
				} else {
					got, _ = d.takeUnder(kin, math.MaxUint32)
				}
			default:
				require.Equal(t, len(model) == 0, d.empty(), "seed %d", seed)
			}
			if i < 0 {
				require.True(t, got == nil, "seed %d", seed)
				continue
			}
			require.True(t, got == model[i] && got.is(isClaimed), "seed %d", seed)
			model = slices.Delete(model, i, i+1)
		}
	}
}

func TestLongSearchFindsItsTaskThoughTheDequeChanges(t *testing.T) {
	for seed := range uint64(200) {
		dice := testkit.NewDice(seed)
		root, others := new(task), []*task{nil, new(task)}
		root.bindValues(finishedContext, generation)
		start := math.MaxUint32 - uint32(seed)
		d, kin, wanted := deque{head: start, tail: start}, lineageOf(root), &task{parent: root}
		var rest []*task
		pushOthers := func(n int) {
			for range n {
				rest = append(rest, &task{parent: testkit.Pick(dice, others...)})
				d.push(rest[len(rest)-1])
			}
		}
		pushOthers(dice.IntN(500))
		d.push(wanted)
		pushOthers(dice.IntN(2000))
		got, left := d.takeUnder(&kin, math.MaxUint32)
		for ; left > 0; got, left = d.takeUnder(&kin, left) {
			for range dice.IntN(300) {
				testkit.Pick(dice, rest...).claim()
			}
			pushOthers(dice.IntN(300))
		}
		require.True(t, got == wanted, "seed %d", seed)
	}
}

func TestDequeDoesNotGrowWithStaleEntries(t *testing.T) {
	var d deque
	d.push(new(task)) // pins the old end
	last := new(task)
	for range 10_000 {
		next := new(task)
		d.push(next)
		last.claim()
		last = next
	}
	assert.Len(t, d.entries, minDequeSize)
}

func TestEmptyDequeGivesUpALargeBuffer(t *testing.T) {
	var d deque
	for range 2 * keptDequeSize {
		d.push(new(task))
	}
	for d.takeOldest() != nil {
	}
	assert.Empty(t, d.entries)
}
