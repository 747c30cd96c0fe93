//go:build !linux

package testkit

import "testing"

// SmallDisk skips the test, since it needs Linux's tmpfs.
func SmallDisk(tb testing.TB, _ int) string {
	tb.Helper()
	skip(tb, "full disk", "run them on Linux")
	return ""
}
