package install_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/leasefence/leasefence/internal/harness/install"
)

func TestAProgramThatOnlyUvxSuppliesIsNotOnPath(t *testing.T) {
	for dir, want := range map[string]string{".cache/uv/archive-v0/x/bin": "uv tool install", ".local/bin": ""} {
		dir = filepath.Join(t.TempDir(), dir)
		if err := os.MkdirAll(dir, 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(filepath.Join(dir, "leasefence"), nil, 0o755); err != nil {
			t.Fatal(err)
		}
		t.Setenv("PATH", dir)
		if got := install.FindProgram().OffPath; !strings.Contains(got, want) || (want == "") != (got == "") {
			t.Errorf("%s: %q", dir, got)
		}
	}
}
