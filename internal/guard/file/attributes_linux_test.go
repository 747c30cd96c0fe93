package file_test

import (
	"encoding/binary"
	"errors"
	"testing"

	"golang.org/x/sys/unix"
)

const accessACL = "system.posix_acl_access"

// sharedWithOneUser is the ACL user::rw-,user:4242:rw-,group::---,mask::rw-,other::--- as Linux stores it.
func sharedWithOneUser() []byte {
	const nobody = 1<<32 - 1
	acl := binary.LittleEndian.AppendUint32(nil, 2)
	for _, entry := range [][3]uint32{{1, 6, nobody}, {2, 6, 4242}, {4, 0, nobody}, {16, 6, nobody}, {32, 0, nobody}} {
		acl = binary.LittleEndian.AppendUint32(acl, entry[0]|entry[1]<<16)
		acl = binary.LittleEndian.AppendUint32(acl, entry[2])
	}
	return acl
}

func TestWriteChangesNobodysAccess(t *testing.T) {
	tr := newTree(t)
	set := func(name, attribute string, value []byte) {
		err := unix.Setxattr(tr.path(name), attribute, value, 0)
		if errors.Is(err, unix.ENOTSUP) {
			t.Skipf("the temporary folder's file system has no %s", attribute)
		}
		tr.ok(err)
	}
	get := func(name, attribute string) string {
		value := make([]byte, 256)
		size, _ := unix.Getxattr(tr.path(name), attribute, value)
		return string(value[:max(size, 0)])
	}

	tr.put("shared", "old")
	set("shared", accessACL, sharedWithOneUser())
	set("shared", "user.origin", []byte("import"))
	tr.ok(tr.write("shared", 1, hash("old"), "new"))
	if acl, origin := get("shared", accessACL), get("shared", "user.origin"); acl != string(sharedWithOneUser()) || origin != "import" {
		t.Errorf("the file has the ACL %x and the attribute %q", acl, origin)
	}

	tr.put("team/private", "old")
	set("team", "system.posix_acl_default", sharedWithOneUser())
	tr.ok(tr.write("team/private", 1, hash("old"), "new"))
	if acl := get("team/private", accessACL); acl != "" {
		t.Errorf("a file with no ACL got its folder's, %x", acl)
	}
	tr.ok(tr.write("team/new", 1, "", "new"))
	if get("team/new", accessACL) == "" {
		t.Error("a new file did not get its folder's ACL")
	}
}
