package hooks_test

import (
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/leasefence/leasefence/internal/agent/harness/hooks"
)

// BenchmarkHookProcess times the real program from start to exit. Each call
// alternates with `leasefence version`, so that both meet the same load, and
// x-version is the ratio of their times.
func BenchmarkHookProcess(b *testing.B) {
	program := filepath.Join(b.TempDir(), "leasefence")
	if out, err := exec.Command("go", "build", "-o", program, "github.com/leasefence/leasefence/cmd/leasefence").CombinedOutput(); err != nil {
		b.Fatalf("%v\n%s", err, out)
	}
	shell := func(command string) object {
		return object{"tool_name": "Bash", "tool_input": object{"command": command}}
	}
	edit := object{"tool_name": "Edit", "tool_input": object{"file_path": plan}}
	for _, bench := range []struct {
		name, event string
		holding     bool
		fields      object
	}{
		{"idle", "PreToolUse", false, shell("go test ./... 2>&1 | tail -20")},
		{"forced-push", "PreToolUse", false, shell("git push --force")},
		{"heartbeat", "PostToolUse", true, shell("go test ./... 2>&1 | tail -20")},
		{"held-edit", "PreToolUse", true, edit},
	} {
		b.Run(bench.name, func(b *testing.B) {
			s := newWorld(b).session(hooks.Claude, "a")
			s.program = program
			if bench.holding {
				s.passes(s.edit(plan, "a\n"))
			}
			input, requests := s.payload(bench.event, bench.fields), s.requests.Load()
			timed := func(args ...string) time.Duration {
				began := time.Now()
				if _, stderr, code := s.run(s.command(nil, program, args...), input); code != 0 {
					b.Fatal(stderr)
				}
				return time.Since(began)
			}
			var hook, version time.Duration
			for b.Loop() {
				hook += timed("hook", "claude")
				version += timed("version")
			}
			b.ReportMetric(float64(hook)/float64(b.N), "ns/op")
			b.ReportMetric(float64(hook)/float64(version), "x-version")
			b.ReportMetric(float64(s.requests.Load()-requests)/float64(b.N), "requests/op")
		})
	}
}
