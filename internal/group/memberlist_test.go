package group

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/magpie/magpie/internal/task"
)

func TestMemberListKeepsOnlyAsManyAsAreQueued(t *testing.T) {
	var l memberList
	pinned := new(member)
	l.push(pinned)
	for range 10_000 {
		m := new(member)
		l.push(m)
		m.task.Claim(new(task.Account))
	}
	assert.Same(t, pinned, l.pop())
	left := 0
	for l.pop() != nil {
		left++
	}
	assert.LessOrEqual(t, left, 2*minSweepInterval)
}
