package wait

import (
	"context"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/magpie/magpie/internal/task"
)

// A lateMember shows only once a watch is armed, as if it had been queued just before.
type lateMember struct{ scope, member *task.Task }

func (*lateMember) Prompt() bool                                           { return false }
func (*lateMember) CancelQueued()                                          {}
func (*lateMember) ClaimNewest(*task.Account, *task.Lineage) *task.Task    { return nil }
func (*lateMember) Search(*task.Account, *task.Lineage, bool) []*task.Task { return nil }

func (l *lateMember) ClaimQueued(a *task.Account) *task.Task {
	if l.scope.Watched() && l.member.Claim(a) {
		return l.member
	}
	return nil
}

func TestWaiterLooksAgainBeforeItSleeps(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h, a, late := new(task.Host), new(task.Account), &lateMember{scope: new(task.Task)}
		a.Init(h, nil)
		h.Init(late, a, task.Hooks{})
		late.scope.Init(h, nil)
		require.NoError(t, late.scope.OpenScope(t.Context(), task.Site{}, nil, a))
		late.member = h.NewOutliving(t.Context(), task.Site{}, func(context.Context) error { return nil })
		late.member.BindMember(t.Context(), task.Site{}, late.scope)
		assert.NoError(t, Wait{Task: late.scope, Caller: h.Anonymous(), Members: late}.Until(t.Context()))
	})
}
