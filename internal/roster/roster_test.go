package roster

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestMarkedItemsAreVisitedFromAnIndexRound(t *testing.T) {
	var r Roster[uint]
	for i := range uint(201) {
		assert.Equal(t, i, r.Add(&i))
	}
	assert.Empty(t, slices.Collect(r.MarkedFrom(0)))
	for _, i := range []uint{3, 5, 63, 64, 70, 130, 200} {
		r.Mark(i)
	}
	r.Unmark(5)
	for _, from := range []uint{65, 65 + 201} {
		var got []uint
		for i := range r.MarkedFrom(from) {
			got = append(got, *i)
		}
		assert.Equal(t, []uint{70, 130, 200, 3, 63, 64}, got)
	}
}
