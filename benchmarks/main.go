// Benchmarks races magpie against other Go pools and prints a Markdown table.
//
// The entrants of a row take turns, round after round, so that noise falls on
// all alike. Each run has a process of its own, since one that has started a
// million goroutines collects garbage slowly ever after. Every run checks its
// own result. The table shows medians, and the median and range of the ratio in
// each round. It needs a Unix system.
package main

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"slices"
	"sync/atomic"
	"time"
)

// A row is one kind of work. Lower is better in every unit.
type row struct {
	name     string
	unit     string
	fixed    int // operations in a run; zero means as many as fill -time
	entrants []entrant
}

// An entrant is one way to do a row's work. Entrants with one name are set-ups
// of one library, and the best stands for it.
type entrant struct {
	name string
	role role
	run  func(ctx context.Context, n int) float64 // the figure for n operations
}

type role int

const (
	subject   role = iota // magpie
	rival                 // the ratio is to the best of these
	reference             // shown beside them
)

type score struct {
	name   string
	role   role
	value  float64   // the median of rounds
	rounds []float64 // in order
}

type result struct {
	row
	scores []score   // best first
	trips  []float64 // lineTrip in each round
}

func main() {
	log.SetFlags(0)
	match := flag.String("rows", "", "run only the rows that match this `regexp`")
	only := flag.String("only", "", "run only the entrants that match this `regexp`")
	rounds := flag.Int("rounds", 11, "runs of each entrant")
	runTime := flag.Duration("time", 50*time.Millisecond, "length of a run")
	chart := flag.String("chart", "", "also draw the results in this SVG `file`")
	overload := flag.Duration("overload", 0, "in place of the rows, measure goodput under overload for this `long` in each run")
	child := flag.String("child", "", "internal: make one run, given as `row entrant n`")
	flag.Parse()
	if *child != "" {
		var r, e, n int
		must(fmt.Sscan(*child, &r, &e, &n))
		fmt.Println(runHere(allRows()[r].entrants[e], n))
		return
	}
	rowFilter, entrantFilter := must(regexp.Compile(*match)), must(regexp.Compile(*only))
	if *rounds < 1 {
		log.Fatal("-rounds must be at least 1")
	}

	fmt.Printf("%s %s/%s, GOMAXPROCS %d, median of %d\n\n", runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.GOMAXPROCS(0), *rounds)
	if *overload > 0 {
		raceOverload(os.Stdout, *rounds, *overload, *chart)
		return
	}
	printHeader(os.Stdout)
	var results []result
	for i, r := range allRows() {
		if rowFilter.MatchString(r.name) {
			results = append(results, race(i, r, entrantFilter, *rounds, *runTime))
			printResult(os.Stdout, results[len(results)-1])
		}
	}
	if *chart != "" {
		check(drawChart(*chart, results))
	}
}

func allRows() []row {
	return slices.Concat(flatRows(), futureRows(), loadRows(), busyRows(), parallelRows(), scaleRows())
}

func race(index int, r row, only *regexp.Regexp, rounds int, runTime time.Duration) result {
	sizes := make([]int, len(r.entrants))
	samples := make([][]float64, len(r.entrants))
	var trips []float64
	for range rounds {
		trips = append(trips, lineTrip())
		for _, i := range rand.Perm(len(r.entrants)) {
			if !only.MatchString(r.entrants[i].name) {
				continue
			}
			run := func(n int) float64 { return runInChild(index, i, n) }
			if sizes[i] = cmp.Or(sizes[i], r.fixed); sizes[i] == 0 {
				sizes[i] = calibrate(run, runTime)
			}
			samples[i] = append(samples[i], run(sizes[i]))
		}
	}
	var all, best []score
	for i, e := range r.entrants {
		if samples[i] != nil {
			all = append(all, score{e.name, e.role, quantile(samples[i], 0.5), samples[i]})
		}
	}
	slices.SortStableFunc(all, func(a, b score) int { return cmp.Compare(a.value, b.value) })
	for _, s := range all {
		if !slices.ContainsFunc(best, func(b score) bool { return b.name == s.name }) {
			best = append(best, s)
		}
	}
	return result{r, best, trips}
}

// lineTrip returns the nanoseconds that a cache line takes to another core and
// back. On a virtual machine that changes as the host moves its cores about,
// and every pool's figures change with it.
func lineTrip() float64 {
	const trips = 20_000
	if runtime.GOMAXPROCS(0) == 1 {
		return 0
	}
	var ball atomic.Int64
	play := func(first int64) {
		for turn := first; turn < 2*trips; turn += 2 {
			for !ball.CompareAndSwap(turn, turn+1) {
				for ball.Load() != turn {
				}
			}
		}
	}
	go play(1)
	return perOp(trips, func() { play(0) })
}

// calibrate returns how many operations take about runTime.
func calibrate(run func(n int) float64, runTime time.Duration) int {
	const trial = 20_000
	return max(int(float64(runTime)/run(trial)), trial)
}

func runInChild(row, entrant, n int) (figure float64) {
	cmd := exec.Command(must(os.Executable()), "-child", fmt.Sprint(row, entrant, n))
	cmd.Stderr = os.Stderr
	must(fmt.Sscan(string(must(cmd.Output())), &figure))
	return figure
}

// runHere runs e twice, the first time to warm up. The context can be
// cancelled, as those of real callers can.
func runHere(e entrant, n int) float64 {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	e.run(ctx, n)
	runtime.GC()
	return e.run(ctx, n)
}

func quantile(samples []float64, q float64) float64 {
	return slices.Sorted(slices.Values(samples))[int(q*float64(len(samples)))]
}

// perOp returns the nanoseconds that f takes for each of its n operations.
func perOp(n int, f func()) float64 {
	start := time.Now()
	f()
	return float64(time.Since(start)) / float64(n)
}

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func expect(got, want int) {
	if got != want {
		log.Panicf("wrong result: got %d, want %d", got, want)
	}
}
