package main

// This file stands alone: copy it, and delete the variant that you do not want.

import (
	"cmp"
	"context"
	"math/bits"
	"math/rand/v2"
	"slices"

	"github.com/magpie/magpie"
)

// serialBelow is the length under which a slice is not worth sharing.
const serialBelow = 4096

// Sort sorts s in parallel, in the order of slices.Sort. It can be called inside
// or outside the pool. After an error s is in some order, and no task still has it.
func Sort[T cmp.Ordered](ctx context.Context, p *magpie.Pool, s []T) error {
	return sorter[T]{p, func(ctx context.Context, half *future) error {
		_, err := half.Wait(ctx) // runs the half here, unless a worker has stolen it
		return err
	}}.sort(ctx, s)
}

// SortRunningPending is Sort, with waits that run any queued task. That keeps a
// waiter busier, but it spins when there is none, and it is safe only if no task
// in the pool can need the waiter. Prefer Sort.
func SortRunningPending[T cmp.Ordered](ctx context.Context, p *magpie.Pool, s []T) error {
	return sorter[T]{p, func(ctx context.Context, half *future) error {
		for !half.Ready() {
			p.RunPending(ctx)
		}
		_, err := half.Wait(ctx)
		return err
	}}.sort(ctx, s)
}

type future = magpie.Future[struct{}]

type sorter[T cmp.Ordered] struct {
	pool *magpie.Pool
	wait func(context.Context, *future) error
}

func (q sorter[T]) sort(ctx context.Context, s []T) error {
	// The wait must not give up with ctx while tasks are still writing to s.
	return q.wait(context.WithoutCancel(ctx), q.submit(ctx, s, 2*bits.Len(uint(len(s)))))
}

func (q sorter[T]) submit(ctx context.Context, s []T, depth int) *future {
	return magpie.Submit(ctx, q.pool, func(ctx context.Context) (struct{}, error) {
		return struct{}{}, q.quicksort(ctx, s, depth)
	})
}

// quicksort splits s at most depth more times. slices.Sort finishes the job in
// O(n log n), however bad the pivots were.
func (q sorter[T]) quicksort(ctx context.Context, s []T, depth int) error {
	if err := magpie.Checkpoint(ctx); err != nil {
		return err
	}
	if len(s) < serialBelow || depth == 0 || slices.IsSorted(s) {
		slices.Sort(s)
		return nil
	}
	lower, upper := partition(s)
	half := q.submit(ctx, lower, depth-1)
	if err := q.quicksort(ctx, upper, depth-1); err != nil {
		return err // a task finishes only after its subtasks, so half is not abandoned
	}
	return q.wait(ctx, half)
}

// partition rearranges s, and returns the two parts that are still to be sorted.
func partition[T cmp.Ordered](s []T) (lower, upper []T) {
	var sample [9]T
	for i := range sample {
		sample[i] = s[rand.IntN(len(s))]
	}
	slices.Sort(sample[:])
	pivot := sample[len(sample)/2]

	n := moveToFront(s, func(v T) bool { return cmp.Less(v, pivot) })
	lower, upper = s[:n], s[n:]
	if n < len(s)/8 { // perhaps the pivot is common, and its copies are already in place
		upper = upper[moveToFront(upper, func(v T) bool { return !cmp.Less(pivot, v) }):]
	}
	return lower, upper
}

// moveToFront moves the elements that pass test to the front of s, and counts
// them. It swaps either way, which is cheaper than a branch that cannot be predicted.
func moveToFront[T any](s []T, test func(T) bool) (n int) {
	for i, v := range s {
		s[i], s[n] = s[n], v
		var passed int
		if test(v) {
			passed = 1
		}
		n += passed
	}
	return n
}
