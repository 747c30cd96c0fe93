package testkit

import (
	"errors"
	"fmt"
	"syscall"
	"testing"
)

// SmallDisk returns a folder on a file system of its own, of this many bytes.
// It skips the test where mounting is not allowed.
func SmallDisk(tb testing.TB, size int) string {
	tb.Helper()
	dir := tb.TempDir()
	err := syscall.Mount("tmpfs", dir, "tmpfs", 0, fmt.Sprint("mode=0700,size=", size))
	if errors.Is(err, syscall.EPERM) || errors.Is(err, syscall.EACCES) {
		skip(tb, "full disk", "run them as a user who may mount a tmpfs")
	} else if err != nil {
		tb.Fatalf("mounting a tmpfs: %v", err)
	}
	tb.Cleanup(func() {
		if err := syscall.Unmount(dir, syscall.MNT_DETACH); err != nil {
			tb.Errorf("unmounting %s: %v", dir, err)
		}
	})
	return dir
}
