// Package testkit holds what the tests of several packages share.
package testkit

import "math/rand/v2"

// Dice make a test's random choices, which a seed fixes.
type Dice struct{ *rand.Rand }

// NewDice returns the dice for a seed.
func NewDice(seed uint64) Dice { return Dice{rand.New(rand.NewPCG(seed, 0))} }

// Split returns dice for another goroutine.
func (d Dice) Split() Dice { return NewDice(d.Uint64()) }

// OneIn returns true once in n times, on average.
func (d Dice) OneIn(n int) bool { return d.IntN(n) == 0 }

// Pick returns one of the choices.
func Pick[T any](d Dice, choices ...T) T { return choices[d.IntN(len(choices))] }
