//go:build unix

package auth

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/leasefence/leasefence/api"
)

func TestAddingAKeyKeepsTheLinkTheOwnerAndTheMode(t *testing.T) {
	path, link := saved(t, fixture(t)), filepath.Join(t.TempDir(), "link.yaml")
	must(t, os.Symlink(path, link))
	must(t, os.Chmod(path, 0o640))
	if os.Geteuid() == 0 {
		must(t, os.Chown(path, 1, 2))
	}
	access := func() [3]uint32 {
		var stat syscall.Stat_t
		must(t, syscall.Stat(path, &stat))
		return [3]uint32{stat.Uid, stat.Gid, uint32(os.FileMode(stat.Mode).Perm())}
	}
	before := access()
	secret, err := Add(link, &Key{Name: "new", Role: api.RoleAgent})
	must(t, err)
	ring, err := Load(path)
	must(t, err)
	if ring.Find(secret) == nil {
		t.Error("the file behind the link lacks the key")
	}
	if after := access(); after != before {
		t.Errorf("owner, group and mode went from %v to %v", before, after)
	}
}
