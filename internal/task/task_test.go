package task

import (
	"context"
	"reflect"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/magpie/magpie/internal/errs"
)

func newHost(t *testing.T) (*Host, *Account) {
	h, a := new(Host), new(Account)
	a.Init(h, nil)
	h.Init(h, a, Hooks{Released: func() {}})
	t.Cleanup(h.Stop)
	return h, a
}

// run runs fn as a root, and returns its task.
func run(t *testing.T, a *Account, fn func(*Task)) *Task {
	task := a.host.NewOutliving(t.Context(), Site{}, func(ctx context.Context) error { fn(Of(ctx)); return nil })
	require.NoError(t, task.Attach(nil, a))
	require.True(t, task.ClaimUnqueued(a))
	task.Start(a)
	return task
}

// Another goroutine submits with a task's context just as that task, the pool's last, finishes.
func TestBorrowedContextCannotSlipPastShutdown(t *testing.T) {
	h, a := newHost(t)
	var at Site
	finished := run(t, a, func(t *Task) { at = h.Locate(t) })
	h.Close()
	late := h.NewOutliving(t.Context(), Site{}, nil)
	assert.Equal(t, errs.ErrRetry, late.Attach(finished, a))
	assert.Equal(t, errs.ErrShutdown, late.Attach(nil, a))
	late.Bind(finished, at)
	assert.Equal(t, errs.ErrRetry, late.Attach(finished, a))
	assert.Equal(t, a.Held(), a.Released())
}

func TestSleeperLooksAgainOnceItCanBeWoken(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h, a := newHost(t)
		ready := run(t, a, func(*Task) {})
		ready.Sleep(h.Parkers().Get(), nil, nil) // or the bubble reports a deadlock
		assert.Nil(t, ready.sleeper.Load())
	})
}

func TestWithdrawRecordsARefusalBeforeTheScopeFinishes(t *testing.T) {
	h, a := newHost(t)
	scope, member := new(Task), new(Task)
	scope.Init(h, nil)
	require.NoError(t, scope.OpenScope(t.Context(), Site{}, nil, a))
	member.Init(h, nil)
	member.BindMember(t.Context(), Site{}, scope)
	readyTooSoon := true
	member.Withdraw(func() { readyTooSoon = scope.Ready() })
	assert.False(t, readyTooSoon)
	assert.True(t, scope.Ready())
}

func TestGoroutineKnowsWhoseTasksItIsRunning(t *testing.T) {
	var accounts []*Account
	for range 40 {
		_, a := newHost(t)
		accounts = append(accounts, a)
	}
	var deep func(int, func())
	deep = func(frames int, f func()) {
		if frames == 0 {
			f()
		} else {
			deep(frames-1, f)
		}
	}
	for i, outer := range accounts {
		inner := accounts[(7*i+3)%len(accounts)]
		run(t, outer, func(*Task) {
			run(t, inner, func(*Task) {
				deep(10*i, func() {
					for _, a := range accounts {
						require.Equal(t, a == outer || a == inner, a.host.Running())
					}
				})
			})
		})
		require.False(t, outer.host.Running())
	}
}

// With a function and a word for its value, that is a size class of the allocator,
// and two whole cache lines.
func TestTaskLeavesRoomForAFutureOf128Bytes(t *testing.T) {
	assert.LessOrEqual(t, int(reflect.TypeFor[Task]().Size()), 112)
}
