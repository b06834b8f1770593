//go:build !magpie_racy

// Package racy marks the places in a protocol where another goroutine may get
// in between two steps.
package racy

// Point does nothing, unless the build has the tag magpie_racy.
func Point() {}
