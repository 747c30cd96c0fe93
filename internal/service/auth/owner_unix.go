//go:build unix

package auth

import (
	"os"
	"syscall"
)

// keepOwner returns a function that gives the file at path back to its present
// owner. Without it, a keygen under sudo would lock the service's user out.
func keepOwner(path string) (restore func()) {
	info, err := os.Stat(path)
	return func() {
		if err != nil {
			return
		}
		// Only root may give a file away; anyone else can at most keep its group.
		if was, ok := info.Sys().(*syscall.Stat_t); ok && os.Chown(path, int(was.Uid), int(was.Gid)) != nil {
			_ = os.Chown(path, -1, int(was.Gid))
		}
	}
}
