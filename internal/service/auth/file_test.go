package auth

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/leasefence/leasefence/api"
)

func fixture(t *testing.T) string {
	t.Helper()
	text, err := os.ReadFile("testdata/format-v1/keys.yaml")
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func saved(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "keys.yaml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestFormat1OpensHoweverItWasSaved(t *testing.T) {
	clean := fixture(t)
	for _, text := range []string{clean, "\ufeff" + strings.NewReplacer("\n", " \r\n", "agent", "Agent", "billing", "Billing", "version: 1", `version: "1"`).Replace(clean)} {
		ring, err := Load(saved(t, text))
		if err != nil {
			t.Fatal(err)
		}
		key := ring.Find("lfk_EXAMPLE")
		if key == nil || key.Name != "ci" || !key.Can(api.RoleAgent) || key.Can(api.RoleAdmin) ||
			!key.In("billing") || key.In("default") || key.Resources()[0].Key != "db/migrations" {
			t.Errorf("the key is %+v", key)
		}
		if ring.Find("") != nil || ring.Find(key.SHA256) != nil {
			t.Error("something other than the key was let in")
		}
	}
}

// A scope that is misspelt or left empty must not come to mean "everything".
func TestADoubtfulFileIsRefused(t *testing.T) {
	for _, c := range [][3]string{
		{"version: 1", "version: 2\nnew: field", "upgrade Leasefence"},
		{"version: 1", `version: "2"`, "upgrade Leasefence"},
		{"version: 1", "", "version: 1"},
		{"version: 1", "```yaml\nversion: 1", "is a Markdown code fence"},
		{"role: agent", "role:\u00a0agent", "has a no-break space"},
		{"    role:", "\trole:", "is indented with a tab"},
		{"prefixes:", "prefix:", "prefix not found"},
		{"[billing]", `[""]`, "namespaces: one is empty"},
		{"[db/migrations]", "[/]", "prefixes: the name is empty"},
		{"role: agent", "", `role: ""`},
		{"sha256: ", "sha256: 0", "64 hex digits"},
	} {
		if _, err := Load(saved(t, strings.Replace(fixture(t), c[0], c[1], 1))); err == nil || !strings.Contains(err.Error(), c[2]) {
			t.Errorf("with %q for %q: %v", c[1], c[0], err)
		}
	}
}

func TestKeysAddedAtOnceAreAllKept(t *testing.T) {
	path := saved(t, fixture(t)+"# Rotated each spring.\n")
	secrets := make([]string, 8)
	var all sync.WaitGroup
	for i := range secrets {
		all.Go(func() {
			var err error
			if secrets[i], err = Add(path, &Key{Name: fmt.Sprint("key-", i), Role: api.RoleReader}); err != nil {
				t.Error(err)
			}
		})
	}
	all.Wait()
	ring, err := Load(path)
	if err != nil {
		t.Fatal(err)
	}
	for _, secret := range append(secrets, "lfk_EXAMPLE") {
		if ring.Find(secret) == nil || strings.Contains(string(ring.data), secret) {
			t.Errorf("%s is lost, or is stored as it is", secret)
		}
	}
	if !strings.Contains(string(ring.data), "# Rotated each spring.") {
		t.Errorf("the comment is gone:\n%s", ring.data)
	}
}
