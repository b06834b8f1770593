//go:build race

package magpie_test

const raceEnabled = true
