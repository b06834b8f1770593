package magpie

import (
	"math"
	"sync"
	"sync/atomic"
)

// run is the life of a worker.
func (w *worker) run() {
	left := false
	defer func() {
		if !left { // a task exited the goroutine
			go w.run()
		}
	}()
	for !w.dismissed() {
		e := w.find(w.turns, false)
		if e.none() {
			if !w.idle() {
				break
			}
			continue
		}
		if w.searching {
			w.stopSearching()
		}
		w.turns++
		w.spinner.streaming = e.fn != nil
		if e.fn != nil && !w.pool.aborted.Load() {
			w.runLight(e)
		} else {
			w.pool.taskOf(e).start(w)
		}
	}
	left = true
}

// find claims a task: the newest in w's own deque, whose data is likely still
// in the cache; or else the oldest outside task; or else the oldest in another's
// deque, which is likely the largest piece of its work.
//
// That order alone could starve all but the first, so in every round each of
// the others has one turn at the front.
func (w *worker) find(turn uint32, volunteer bool) (e entry) {
	const round = 64
	switch turn % round {
	case round - 3:
		e = w.pool.queue.take()
	case round - 2:
		e = w.home.takeOldest().entry()
	case round - 1:
		e = w.steal(uint(turn/round), volunteer).entry()
	}
	if e.none() {
		e = w.home.takeNewest(nil).entry()
	}
	if e.none() {
		if l := w.pool.queue.sole.Load(); l != nil {
			e = l.take() // spares most pools a call
		} else {
			e = w.pool.queue.take()
		}
	}
	if e.none() {
		e = w.steal(0, volunteer).entry()
	}
	return e
}

// The limits on a worker's height. The task at the bottom of a stack is not counted in it.
const (
	maxHeight     = maxDepth - 1
	noHeightLimit = math.MaxInt32
)

// worker.nested holds two counts, so that a wait updates both at once.
const (
	oneHigher  = 1       // tasks running on top of a waiter or a volunteer
	oneClaimed = 1 << 32 // tasks that waiters claimed behind a queue's back; wraps around
)

func (w *worker) height() int32 { return int32(w.nested.Load()) }

// runNested runs a claimed task on top of a waiter or a volunteer.
func (w *worker) runNested(t *task) { w.runCounting(t, oneHigher) }

func (w *worker) runCounting(t *task, counts int64) {
	w.nested.Add(counts)
	defer func() {
		if int32(w.nested.Add(-oneHigher)) == 0 {
			w.pool.checkDrained()
		}
	}()
	t.start(w)
}

// A worker is a deque, counters, and usually a goroutine. When the goroutine
// leaves, the rest stays: tasks may still refer to it, and a later goroutine
// may take it over.
type worker struct {
	// Fixed by newWorker.
	pool  *Pool
	id    uint
	block *block
	home  *worker   // whose deque takes w's inside work: w, or common under SharedQueue
	alarm chan bool // wakes the goroutine: true to search, false to leave

	// Any goroutine with the context of one of w's tasks may touch these.
	mu         sync.Mutex
	deque      deque       // guarded by mu
	accepted   uint64      // guarded by mu
	listed     atomic.Bool // mirrors w's bit in block; written under mu
	open       atomic.Bool // other workers may take from the deque
	nested     atomic.Int64
	lentTurns  atomic.Uint32 // like turns, for RunPending
	lightsDone atomic.Uint64 // see hasTask
	stolen     atomic.Uint64
	outcomes   [noOutcome]atomic.Uint64
	cancellers cancellerList

	asleep atomic.Bool // in pool.sleepers, at index bed; written under the pool's lock
	bed    int

	// Only the goroutine touches these.
	turns      uint32 // tasks that it has found
	searching  bool   // counted in pool.searching
	spinner    spinner
	lights     []light // allocated and not yet used
	lightBatch int     // how many were allocated last

	_ cacheLinePad
}

// newWorker adds a worker without a goroutine. The caller holds the lock.
func (p *Pool) newWorker() *worker {
	w := &worker{pool: p, id: uint(len(p.workers)), alarm: make(chan bool, 1)}
	w.home = w
	if p.config.Strategy == SharedQueue && p.common != nil {
		w.home = p.common
	}
	blocks := *p.blocks.Load()
	if w.id%blockSize == 0 {
		blocks = append(blocks, new(block))
		p.blocks.Store(&blocks)
	}
	w.block = blocks[w.id/blockSize]
	w.block.workers[w.id%blockSize] = w
	p.workers = append(p.workers, w)
	return w
}
