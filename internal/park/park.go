// Package park is how a goroutine waits: asleep on a Parker, or for a moment
// awake in Pause.
//
// Neither yields. Beside goroutines that compute, runtime.Gosched costs a time
// slice or two, whereas a goroutine that is woken runs next.
package park

import (
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

// A Parker lets one goroutine sleep until others wake it.
type Parker struct {
	token    chan struct{}
	alarm    *time.Timer
	alarmSet atomic.Bool
}

// setAlarm has Unpark called within d. An alarm is never turned off, so a Parker
// that is used over and over sets its timer only once in every d.
func (p *Parker) setAlarm(d time.Duration) {
	switch {
	case p.alarmSet.Load() || p.alarmSet.Swap(true):
	case p.alarm != nil:
		p.alarm.Reset(d)
	default:
		p.alarm = time.AfterFunc(d, func() { p.alarmSet.Store(false); p.Unpark() })
	}
}

// Park sleeps until Unpark is called, or one of the channels, which may be nil,
// is closed. It can return early, because of an Unpark that was meant for the
// Parker's last user, so call it in a loop.
func (p *Parker) Park(a, b, c <-chan struct{}) {
	select {
	case <-p.token:
	case <-a:
	case <-b:
	case <-c:
	}
}

// Unpark makes the current or the next Park return. It never blocks.
func (p *Parker) Unpark() {
	select {
	case p.token <- struct{}{}:
	default:
	}
}

// A Cache reuses Parkers, so that sleeping allocates nothing. A channel must not
// leave the synctest bubble that it was made in, so each pool has its own Cache.
// A nil Cache reuses nothing.
type Cache struct {
	unused       sync.Pool
	inside       func() bool
	promptChecks atomic.Int32 // see Outsider
}

// NewCache returns the Cache of a pool. The function reports whether the calling
// goroutine is running one of that pool's tasks.
func NewCache(inside func() bool) *Cache { return &Cache{inside: inside} }

// Get returns a Parker for the calling goroutine.
func (c *Cache) Get() *Parker {
	if c != nil {
		if p, ok := c.unused.Get().(*Parker); ok {
			return p
		}
	}
	return &Parker{token: make(chan struct{}, 1)}
}

// Put takes back a Parker from Get.
func (c *Cache) Put(p *Parker) {
	if c != nil {
		c.unused.Put(p)
	}
}

// A Pad keeps the fields before it off the cache line of those after it. Many
// processors fetch lines in pairs.
type Pad [128]byte

// Pause stays awake for some steps of about a tenth of a microsecond. Steps are
// counted and not timed, because the clock stands still in a synctest bubble.
func Pause(steps int) {
	var word atomic.Uint32
	for range 256 * steps {
		word.Load() // unlike an empty loop, never optimised away
	}
}

// A Stall waits for another goroutine to finish a few instructions that nothing
// announces. The zero value is ready to use.
type Stall int

// Wait pauses. If that has not been enough, the other goroutine has been
// descheduled, and only yielding can let it finish.
func (s *Stall) Wait() {
	if *s++; *s < 64 {
		Pause(1)
	} else {
		runtime.Gosched()
	}
}
