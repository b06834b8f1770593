package gate

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/magpie/magpie/internal/errs"
	"github.com/magpie/magpie/internal/park"
)

type counter struct {
	free    int
	granted []int
}

func (c *counter) Grant(n int) error {
	if c.free == 0 {
		return errs.ErrQueueFull
	}
	c.free--
	c.granted = append(c.granted, n)
	return nil
}

var errGaveUp = errors.New("gave up")

func parker() *park.Parker { return new(park.Cache).Get() }

// The permit is freed after the requester found none, and before it is in line.
func TestRequesterLooksAgainOnceInLine(t *testing.T) {
	var l Line[int]
	assert.NoError(t, l.Wait(&counter{free: 1}, 1, parker(), func() error { return errGaveUp }))
}

func TestRequestThatGivesUpKeepsAPermitItHasBeenGranted(t *testing.T) {
	var l Line[int]
	c := new(counter)
	assert.Equal(t, errGaveUp, l.Wait(c, 1, parker(), func() error { return errGaveUp }))
	assert.NoError(t, l.Wait(c, 2, parker(), func() error { c.free++; l.Admit(c); return errGaveUp }))
	assert.Equal(t, []int{2}, c.granted)
	assert.Zero(t, l.Len())
}

func TestHeldRequestsAreGrantedInOrderOrCleared(t *testing.T) {
	var l Line[int]
	c := new(counter)
	for n := range 4 {
		l.Join(c, n)
	}
	c.free = 2
	l.Admit(c)
	assert.Equal(t, []int{0, 1}, c.granted)
	assert.Equal(t, errs.ErrShutdown, l.Wait(c, 4, parker(), func() error {
		assert.Equal(t, []int{2, 3}, l.Clear(errs.ErrShutdown))
		return nil
	}))
}
