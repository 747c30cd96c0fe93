package hooks_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/leasefence/leasefence/internal/harness/hooks"
)

// BenchmarkHookProcess times the hooks before and after a call, from start to exit, in
// a repository of 100,000 files. Each alternates with `leasefence version`, so that both
// meet the same load, and x-version is the ratio of their times.
func BenchmarkHookProcess(b *testing.B) {
	w := newWorld(b)
	w.env = append(w.env, "DATABASE_URL=sqlite:"+b.TempDir()+"/app.db")
	for i := range 100_000 {
		w.session(hooks.Claude, "").write(fmt.Sprintf("src/%d/%d.go", i/100, i), "")
	}
	w.shared.Git("add", "src")
	w.shared.Commit("db/migrations/1_first.sql", "SELECT 1;\n", "Add the code")
	w.shared.Commit(".leasefence.yaml", shipping+"  - name: docs\n", "Share staging")
	shell := func(command string) object {
		return object{"tool_name": "Bash", "tool_input": object{"command": command}}
	}
	for _, bench := range []struct {
		name    string
		holding bool
		fields  object
	}{
		{"idle", false, shell("go test ./... 2>&1 | tail -20")},
		{"unprotected", false, shell("cd src && npm test > out.txt")},
		{"holding", true, shell("go test ./... 2>&1 | tail -20")},
		{"held-edit", true, object{"tool_name": "Edit", "tool_input": object{"file_path": plan}}},
	} {
		b.Run(bench.name, func(b *testing.B) {
			s := w.session(hooks.Claude, bench.name)
			if bench.holding {
				s.passes(s.sh("leasefence acquire docs"))
				s.passes(s.edit(plan, bench.name))
				defer s.endTurn()
			}
			s.settle()
			timed := func(input []byte, args ...string) time.Duration {
				began := time.Now()
				if stdout, stderr, code := s.run(s.command(nil, s.program, args...), input); code != 0 || strings.Contains(stdout, "deny") {
					b.Fatal(stdout, stderr)
				}
				return time.Since(began)
			}
			var hook, baseline time.Duration
			requests := s.requests.Load()
			for b.Loop() {
				for _, event := range []string{"PreToolUse", "PostToolUse"} {
					hook += timed(s.payload(event, bench.fields), "hook", "claude")
					baseline += timed(nil, "version")
					if bench.name == "held-edit" && event == "PreToolUse" {
						s.write(plan, hook.String())
					}
				}
			}
			b.ReportMetric(float64(hook)/float64(2*b.N), "ns/op")
			b.ReportMetric(float64(hook)/float64(baseline), "x-version")
			b.ReportMetric(float64(s.requests.Load()-requests)/float64(b.N), "requests/call")
		})
	}
}
