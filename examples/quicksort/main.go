// Quicksort sorts random numbers on a pool, checks the result, and prints its
// time beside that of slices.Sort.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/magpie/magpie"
)

var strategies = map[string]magpie.Strategy{
	"stealing": magpie.WorkStealing,
	"local":    magpie.LocalQueues,
	"shared":   magpie.SharedQueue,
}

func main() {
	log.SetFlags(0)
	size := flag.Uint("size", 10_000_000, "how many numbers to sort")
	var config magpie.Config
	flag.IntVar(&config.Workers, "workers", 0, "how many workers (default: one for each processor)")
	flag.Func("strategy", "stealing (the default), local or shared", func(name string) error {
		var ok bool
		if config.Strategy, ok = strategies[name]; !ok {
			return errors.New("want stealing, local or shared")
		}
		return nil
	})
	flag.Parse()
	if err := run(context.Background(), config, *size); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, config magpie.Config, size uint) (err error) {
	pool, err := magpie.New(config)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, pool.Shutdown(ctx)) }()

	input := make([]int, size)
	for i := range input {
		input[i] = rand.Int()
	}
	fmt.Printf("%d numbers, %d workers\n", size, pool.Stats().Workers)

	want := slices.Clone(input)
	start := time.Now()
	slices.Sort(want)
	serial := time.Since(start)
	fmt.Printf("%-19s %8.1f ms\n", "slices.Sort", serial.Seconds()*1000)

	for _, variant := range []struct {
		name string
		sort func(context.Context, *magpie.Pool, []int) error
	}{{"Sort", Sort[int]}, {"SortRunningPending", SortRunningPending[int]}} {
		got := slices.Clone(input)
		start := time.Now()
		// Sorting in a task keeps this goroutine from helping, so -workers is exact.
		_, err := magpie.Submit(ctx, pool, func(ctx context.Context) (any, error) {
			return nil, variant.sort(ctx, pool, got)
		}).Wait(ctx)
		took := time.Since(start)
		if err != nil {
			return err
		}
		if !slices.Equal(got, want) {
			return fmt.Errorf("%s gave a wrong result", variant.name)
		}
		fmt.Printf("%-19s %8.1f ms  %.2fx as fast, and correct\n", variant.name, took.Seconds()*1000, float64(serial)/float64(took))
	}
	return nil
}
