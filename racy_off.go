//go:build !magpie_racy

package magpie

// racy marks a point where a protocol must survive being descheduled. It does
// nothing unless the package is built with the tag magpie_racy.
func racy() {}
