package call

// Go does not tell a goroutine which one it is, but it can read its own stack.
// So Func spells out the pool's number in stack frames, one for each binary digit
// after the leading 1, and a goroutine can find out whose tasks it is running.
// Reading takes about a microsecond, so it is for paths that would otherwise
// sleep. Numbers are reused, so a program's first pool adds no frame at all.

import (
	"context"
	"reflect"
	"runtime"
	"slices"
	"sync"
)

// A Mark is the number of a pool that has not stopped, counting from 1.
type Mark uint

// NoPool marks the tasks that belong to no pool. It is short too, since each digit takes stack.
const NoPool Mark = 2

var marks struct {
	sync.Mutex
	last   Mark
	unused []Mark // in order
}

// NewMark returns the least mark that is not in use.
func NewMark() Mark {
	marks.Lock()
	defer marks.Unlock()
	if len(marks.unused) == 0 {
		if marks.last++; marks.last == NoPool {
			marks.last++
		}
		return marks.last
	}
	m := marks.unused[0]
	marks.unused = marks.unused[1:]
	return m
}

// Free lets another pool have m.
func (m Mark) Free() {
	marks.Lock()
	defer marks.Unlock()
	i, _ := slices.BinarySearch(marks.unused, m)
	marks.unused = slices.Insert(marks.unused, i, m)
}

//go:noinline
func zero(ctx context.Context, m Mark, fn func(context.Context) error) (bool, error) {
	return Func(ctx, m, fn)
}

//go:noinline
func one(ctx context.Context, m Mark, fn func(context.Context) error) (bool, error) {
	return Func(ctx, m, fn)
}

func entryOf(f any) uintptr { return reflect.ValueOf(f).Pointer() }

// OnStack counts the calling goroutine's calls that bear m, up to most.
func (m Mark) OnStack(most int) int {
	for pcs := make([]uintptr, 32); ; pcs = make([]uintptr, 8*len(pcs)) {
		n := runtime.Callers(0, pcs)
		if found := m.count(pcs[:n], most); found == most || n < len(pcs) {
			return found
		}
	}
}

// count reads frames from the newest down. A call with digits d and e shows as
// Func, d, Func, e, Func, and then something else.
func (m Mark) count(pcs []uintptr, most int) (found int) {
	var read Mark
	callPC, zeroPC, onePC := entryOf(Func), entryOf(zero), entryOf(one)
	for _, pc := range pcs {
		switch runtime.FuncForPC(pc - 1).Entry() {
		case callPC:
			read = max(read, 1)
		case zeroPC:
			read *= 2
		case onePC:
			read = 2*read + 1
		default:
			if read == m {
				if found++; found == most {
					return found
				}
			}
			read = 0
		}
	}
	return found
}
