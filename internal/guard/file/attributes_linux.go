package file

import (
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// keepAttributes gives file the ACL of the file at old, and its user's attributes as far as it can.
// With an ACL, a mode's group bits are its mask, so the mode alone would give those rights to the group.
func keepAttributes(file *os.File, old string) error {
	const acl, largest = "system.posix_acl_access", 64 << 10
	fd, buffer := int(file.Fd()), make([]byte, largest)
	size, err := unix.Llistxattr(old, buffer)
	if err != nil {
		size = 0 // This file system has none.
	}
	// The new file may have inherited one from its folder.
	_ = unix.Fremovexattr(fd, acl)
	for name := range strings.SplitSeq(string(buffer[:size]), "\x00") {
		if name != acl && !strings.HasPrefix(name, "user.") {
			continue
		}
		if size, err = unix.Lgetxattr(old, name, buffer); err == nil {
			err = unix.Fsetxattr(fd, name, buffer[:size], 0)
		}
		if err != nil && name == acl {
			return fmt.Errorf("keeping its ACL: %w", err)
		}
	}
	return nil
}
