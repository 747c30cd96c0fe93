package hooks_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/leasefence/leasefence/internal/harness/hooks"
	"github.com/leasefence/leasefence/internal/harness/idle"
)

func TestOnlyPlainlyHarmlessCallsOfAnIdleHolderSkipTheHook(t *testing.T) {
	state := t.TempDir()
	t.Setenv("LEASEFENCE_STATE_DIR", state)
	a := newWorld(t).session(hooks.Claude, "a")
	a.vars = []string{"LEASEFENCE_STATE_DIR=" + state}
	must(t, os.Symlink("docs", filepath.Join(a.dir, "link")))
	skips := func(want bool, tool, key string, values ...string) {
		t.Helper()
		for _, value := range values {
			if key == "file_path" {
				value = a.dir + "/" + value
			}
			if idle.Skips("claude", a.payload("PreToolUse", object{"tool_name": tool, "tool_input": object{key: value}})) != want {
				t.Errorf("%s %s: want skipped %t", tool, value, want)
			}
		}
	}
	skips(false, "Bash", "command", "ls")
	a.write("docs/deep/old.md", "")
	a.settle()
	skips(true, "Bash", "command", "go test ./... 2>&1 | tail -20", `git commit -m "Fix it" && git status`)
	skips(false, "Bash", "command", "cat Docs/plan.md", "echo x > y", "r'm' -r .", "cat d*/*", "$X", "git reset --hard", "git push",
		"sh -c 'leasefence revoke x'", "find . -delete", "true\nrm x", "")
	skips(true, "Edit", "file_path", "src/main.go", "config/tree.go")
	skips(false, "Edit", "file_path", plan, "link/plan.md", "../other/x", ".leasefence.yaml", "src/../link/x", "d\u00f6cs/x")
	skips(false, "mcp__leasefence__acquire", "resource", "x")

	a.passes(a.sh("leasefence acquire docs"))
	a.passes(a.sh("ls"))
	skips(false, "Bash", "command", "ls")
	a.endTurn()
	a.startTurn()
	a.settle()
	skips(true, "Bash", "command", "ls")
	a.write("docs/deep/generated.md", "")
	skips(false, "Bash", "command", "ls")
	a.settle()
	skips(true, "Bash", "command", "ls")
	a.write(".leasefence.yaml", "resources:\n  - name: src\n")
	skips(false, "Edit", "file_path", "src/main.go")

	a.write(".leasefence.yaml", shipping)
	a.settle()
	skips(true, "Bash", "command", "go vet ./...")
	skips(false, "Bash", "command", "fly deploy", "make release", "goose up", "bin/rake db:drop", "yarn seed", "npx typeorm-ts-node-esm schema:drop")
}

// settle makes calls until the holder's folder has stopped changing.
func (s *session) settle() {
	s.Helper()
	for range 2 {
		s.passes(s.sh("ls"))
	}
}
