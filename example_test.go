package magpie_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/magpie/magpie"
)

// start makes a pool for an example, and returns it with a function that stops it.
func start(config magpie.Config) (context.Context, *magpie.Pool, func()) {
	ctx := context.Background()
	pool, err := magpie.New(config)
	if err != nil {
		log.Fatal(err)
	}
	return ctx, pool, func() {
		if err := pool.Shutdown(ctx); err != nil {
			log.Fatal(err)
		}
	}
}

// stall keeps one worker busy until release is called.
func stall(ctx context.Context, pool *magpie.Pool) (release func()) {
	gate := make(chan struct{})
	magpie.Submit(ctx, pool, func(context.Context) (any, error) {
		gate <- struct{}{}
		return <-gate, nil
	})
	<-gate
	return func() { close(gate) }
}

func say(words string) func(context.Context) error {
	return func(context.Context) error {
		_, err := fmt.Println(words)
		return err
	}
}

func fib(ctx context.Context, pool *magpie.Pool, n int) (int, error) {
	if n < 2 {
		return n, nil
	}
	f := magpie.Submit(ctx, pool, func(ctx context.Context) (int, error) { return fib(ctx, pool, n-1) })
	b, err := fib(ctx, pool, n-2)
	if err != nil {
		return 0, err
	}
	a, err := f.Wait(ctx)
	return a + b, err
}

// Tasks can wait for tasks, even on one worker with one place in its queue.
func Example() {
	ctx, pool, stop := start(magpie.Config{Workers: 1, QueueSize: 1})
	defer stop()

	fmt.Println(fib(ctx, pool, 20))
	// Output: 6765 <nil>
}

func ExampleSubmit() {
	ctx, pool, stop := start(magpie.Config{})
	defer stop()

	answer := magpie.Submit(ctx, pool, func(context.Context) (int, error) { return 6 * 7, nil })
	fmt.Println(answer.Wait(ctx))
	// Output: 42 <nil>
}

// A handler's goroutine can do its own work under the pool's limit.
func ExampleRun() {
	ctx, pool, stop := start(magpie.Config{Workers: 4})
	defer stop()

	fmt.Println(magpie.Run(ctx, pool, func(context.Context) (int, error) { return strconv.Atoi("42") }))
	// Output: 42 <nil>
}

func ExampleTrySubmit() {
	ctx, pool, stop := start(magpie.Config{Workers: 1, QueueSize: 1})
	defer stop()
	release := stall(ctx, pool)
	defer release()

	for range 2 {
		_, err := magpie.TrySubmit(ctx, pool, func(context.Context) (int, error) { return 1, nil })
		fmt.Println(err)
	}
	// Output:
	// <nil>
	// magpie: queue is full
}

func ExamplePool_TryGo() {
	ctx, pool, stop := start(magpie.Config{Workers: 1, QueueSize: 1})
	defer stop()
	release := stall(ctx, pool)
	defer release()

	for _, name := range []string{"first", "second"} {
		if errors.Is(pool.TryGo(ctx, say(name+" ran")), magpie.ErrQueueFull) {
			fmt.Println("no room for the", name)
		}
	}
	// Output:
	// no room for the second
	// first ran
}

func ExamplePool_RunPending() {
	ctx, pool, stop := start(magpie.Config{Workers: 1})
	defer stop()
	release := stall(ctx, pool)
	defer release()

	f := magpie.Submit(ctx, pool, func(context.Context) (string, error) { return "ran on the caller", nil })
	for !f.Ready() {
		pool.RunPending(ctx)
	}
	fmt.Println(f.Wait(ctx))
	// Output: ran on the caller <nil>
}

// A task that resubmits itself must watch Closing, or Shutdown would wait for ever.
func ExamplePool_Closing() {
	ctx, pool, stop := start(magpie.Config{})
	defer stop()

	var poll func(context.Context) error
	poll = func(ctx context.Context) error {
		select {
		case <-pool.Closing():
			fmt.Println("stopped polling")
			return nil
		case <-time.After(time.Second):
			return pool.Go(ctx, poll)
		}
	}
	if err := pool.Go(ctx, poll); err != nil {
		fmt.Println(err)
	}
	// Output: stopped polling
}

func ExampleFuture_Interrupt() {
	ctx, pool, stop := start(magpie.Config{})
	defer stop()

	nap := magpie.Submit(ctx, pool, func(ctx context.Context) (any, error) {
		return nil, magpie.Sleep(ctx, time.Hour)
	})
	nap.Interrupt()
	_, err := nap.Wait(ctx)
	fmt.Println(errors.Is(err, magpie.ErrInterrupted), errors.Is(err, context.Canceled))
	// Output: true true
}

func ExampleFuture_OnDone() {
	ctx, pool, stop := start(magpie.Config{})
	defer stop() // waits for callbacks too

	magpie.Submit(ctx, pool, func(context.Context) (int, error) {
		return strconv.Atoi("42")
	}).OnDone(func(n int, err error) { fmt.Println(n, err) })
	// Output: 42 <nil>
}

func ExampleStart() {
	ctx, ticked := context.Background(), make(chan struct{})
	ticker := magpie.Start(ctx, func(ctx context.Context) (ticks int, err error) {
		for ; err == nil; err = magpie.Sleep(ctx, time.Hour) {
			ticks++
			ticked <- struct{}{}
		}
		return ticks, err
	})
	<-ticked
	ticker.Interrupt()
	fmt.Println(ticker.Wait(ctx))
	// Output: 1 context canceled: magpie: task interrupted
}

func ExampleCheckpoint() {
	ctx, cancel := context.WithCancelCause(context.Background())
	defer cancel(nil)
	for i := 0; ; i++ {
		if err := magpie.Checkpoint(ctx); err != nil {
			fmt.Println(i, err)
			return
		}
		if i == 2 {
			cancel(errors.New("enough"))
		}
	}
	// Output: 3 context canceled: enough
}

func ExampleSleep() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Millisecond)
	defer cancel()

	fmt.Println(magpie.Sleep(ctx, time.Hour))
	// Output: context deadline exceeded
}

func ExampleWaitCond() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Millisecond)
	defer cancel()
	cond, ready := sync.NewCond(new(sync.Mutex)), false

	cond.L.Lock()
	defer cond.L.Unlock()
	for !ready {
		if err := magpie.WaitCond(ctx, cond); err != nil {
			fmt.Println(err)
			return
		}
	}
	// Output: context deadline exceeded
}

// The parent finishes although the task that it submitted cannot yet.
func ExampleDetach() {
	ctx, pool, stop := start(magpie.Config{})
	defer stop()

	proceed := make(chan string)
	child, err := magpie.Submit(ctx, pool, func(ctx context.Context) (*magpie.Future[string], error) {
		return magpie.Submit(magpie.Detach(ctx), pool, func(ctx context.Context) (string, error) {
			return <-proceed, ctx.Err()
		}), nil
	}).Wait(ctx)
	if err != nil {
		fmt.Println(err)
		return
	}
	proceed <- "outlived its parent"
	fmt.Println(child.Wait(ctx))
	// Output: outlived its parent <nil>
}

func ExampleFullPolicy() {
	for _, policy := range []magpie.FullPolicy{magpie.Block, magpie.Reject, magpie.DropOldest, magpie.CallerRuns} {
		ctx, pool, stop := start(magpie.Config{
			Workers: 1, QueueSize: 1, WhenFull: policy,
			OnError: func(_ context.Context, err error) { fmt.Println("OnError:", err) },
		})
		release := stall(ctx, pool)
		patience, cancel := context.WithTimeout(ctx, time.Millisecond)
		for _, name := range []string{"first", "second"} {
			if err := pool.Go(patience, say(name+" ran")); err != nil {
				fmt.Println(name, "refused:", err)
			}
		}
		cancel()
		release()
		stop()
		fmt.Println()
	}
	// Output:
	// second refused: context deadline exceeded
	// first ran
	//
	// second refused: magpie: queue is full
	// first ran
	//
	// OnError: magpie: task dropped from a full queue
	// second ran
	//
	// second ran
	// first ran
}

func ExamplePriority() {
	ctx, pool, stop := start(magpie.Config{Workers: 1})
	defer stop()
	release := stall(ctx, pool)
	defer release()

	if err := errors.Join(
		pool.Go(ctx, say("low"), magpie.Low),
		pool.Go(ctx, say("normal")),
		pool.Go(ctx, say("high"), magpie.High),
	); err != nil {
		fmt.Println(err)
	}
	// Output:
	// high
	// normal
	// low
}

func ExampleConfig_maxWorkers() {
	ctx, pool, stop := start(magpie.Config{Workers: 1, MaxWorkers: 8, IdleTimeout: time.Minute})
	defer stop()

	for range 3 {
		release := stall(ctx, pool)
		defer release()
	}
	fmt.Println(pool.Stats().Workers)
	// Output: 3
}

func ExampleConfig_onError() {
	ctx, pool, stop := start(magpie.Config{OnError: func(_ context.Context, err error) {
		if p, ok := errors.AsType[*magpie.PanicError](err); ok {
			fmt.Println("recovered:", p.Value)
		}
	}})
	defer stop()

	if err := pool.Go(ctx, func(context.Context) error { panic("oops") }); err != nil {
		fmt.Println(err)
	}
	// Output: recovered: oops
}

func ExampleConfig_onFinish() {
	ctx, pool, stop := start(magpie.Config{OnFinish: func(_ context.Context, info magpie.TaskInfo) {
		fmt.Println(info.Ran >= time.Millisecond, info.Err)
	}})
	defer stop()

	if err := pool.Go(ctx, func(ctx context.Context) error { return magpie.Sleep(ctx, time.Millisecond) }); err != nil {
		fmt.Println(err)
	}
	// Output: true <nil>
}

func ExamplePool_Resize() {
	ctx, pool, stop := start(magpie.Config{Workers: 1})
	defer stop()
	release := stall(ctx, pool)
	defer release()

	queued := magpie.Submit(ctx, pool, func(context.Context) (string, error) { return "ran on the new worker", nil })
	fmt.Println(pool.Resize(2))
	fmt.Println(queued.Wait(ctx))
	// Output:
	// <nil>
	// ran on the new worker <nil>
}

func ExamplePool_Stats() {
	ctx, pool, stop := start(magpie.Config{})
	for _, s := range []string{"1", "2", "three"} {
		magpie.Submit(ctx, pool, func(context.Context) (int, error) { return strconv.Atoi(s) })
	}
	stop()

	s := pool.Stats()
	fmt.Println(s.Accepted, "accepted,", s.Succeeded, "succeeded,", s.Failed, "failed")
	// Output: 3 accepted, 2 succeeded, 1 failed
}

// Drain for as long as is allowed, and then interrupt what is left.
func ExamplePool_ShutdownNow() {
	ctx, pool, _ := start(magpie.Config{Workers: 1})
	started := make(chan struct{})
	for range 3 {
		magpie.Submit(ctx, pool, func(ctx context.Context) (any, error) {
			close(started)
			return nil, magpie.Sleep(ctx, time.Hour)
		})
	}
	<-started

	grace, cancel := context.WithTimeout(ctx, time.Millisecond)
	defer cancel()
	if pool.Shutdown(grace) != nil {
		fmt.Println(pool.ShutdownNow(ctx))
	}
	// Output: 2 <nil>
}

func ExampleGroup() {
	ctx, pool, stop := start(magpie.Config{Workers: 2})
	defer stop()

	g := magpie.NewGroup(ctx, pool, magpie.GroupConfig{})
	_ = g.Go(ctx, func(ctx context.Context) error { return magpie.Sleep(ctx, time.Hour) })
	_ = g.Go(ctx, func(context.Context) error { return errors.New("no such user") })
	fmt.Println(g.Wait(ctx))
	// Output: no such user
}

func ExampleGroup_keepGoing() {
	ctx, pool, stop := start(magpie.Config{})
	defer stop()

	g := magpie.NewGroup(ctx, pool, magpie.GroupConfig{Limit: 1, KeepGoing: true})
	for _, host := range []string{"a", "b"} {
		_ = g.Go(ctx, func(context.Context) error { return errors.New(host + " is down") })
	}
	fmt.Println(g.Wait(ctx))
	// Output:
	// a is down
	// b is down
}

func ExampleFor() {
	ctx, pool, stop := start(magpie.Config{})
	defer stop()

	var total atomic.Int64
	err := magpie.For(ctx, pool, 101, func(_ context.Context, i int) error {
		total.Add(int64(i))
		return nil
	})
	fmt.Println(total.Load(), err)
	// Output: 5050 <nil>
}

func ExampleMap() {
	ctx, pool, stop := start(magpie.Config{})
	defer stop()

	fmt.Println(magpie.Map(ctx, pool, []string{"one", "for", "sorrow"}, func(_ context.Context, word string) (string, error) {
		return strings.ToUpper(word), nil
	}))
	// Output: [ONE FOR SORROW] <nil>
}

func ExampleStream() {
	ctx, pool, stop := start(magpie.Config{})
	defer stop()

	lines := slices.Values([]string{"1", "two", "3"})
	for n, err := range magpie.Stream(ctx, pool, lines, 0, func(_ context.Context, line string) (int, error) {
		return strconv.Atoi(line)
	}) {
		fmt.Println(n, err)
	}
	// Output:
	// 1 <nil>
	// 0 strconv.Atoi: parsing "two": invalid syntax
	// 3 <nil>
}

func sum(f *magpie.Fork[[]int, int], s []int) (int, error) {
	switch len(s) {
	case 0:
		return 0, nil
	case 1:
		return s[0], nil
	}
	left, right, err := f.Join(s[:len(s)/2], s[len(s)/2:])
	return left + right, err
}

func ExampleRecurse() {
	ctx, pool, stop := start(magpie.Config{})
	defer stop()

	fmt.Println(magpie.Recurse(ctx, pool, []int{1, 2, 3, 4, 5}, sum))
	// Output: 15 <nil>
}
