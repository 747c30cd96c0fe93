package cli_test

import (
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/leasefence/leasefence/internal/testkit"
	"github.com/leasefence/leasefence/internal/testkit/testserver"
)

// BenchmarkWrite times whole processes of the real binary. Each write has a
// `version` beside it, so that both meet the same load.
func BenchmarkWrite(b *testing.B) {
	binary := testkit.Binary(b)
	for _, lease := range []string{"held", "none"} {
		b.Run("lease="+lease, func(b *testing.B) {
			dir := b.TempDir()
			env := append(os.Environ(), "LEASEFENCE_URL="+testserver.Start(b).URL, "LEASEFENCE_HOLDER=A", "LEASEFENCE_STATE_DIR="+b.TempDir())
			timed := func(stdin string, args ...string) time.Duration {
				cmd := exec.Command(binary, args...)
				cmd.Dir, cmd.Env, cmd.Stdin = dir, env, strings.NewReader(stdin)
				began := time.Now()
				if output, err := cmd.CombinedOutput(); err != nil {
					b.Fatalf("%s: %v\n%s", args, err, output)
				}
				return time.Since(began)
			}
			timed("", "init")
			if lease == "held" {
				timed("", "acquire", "plan.md", "--ttl", "1h")
			}
			var version, write time.Duration
			for b.Loop() {
				version += timed("", "version")
				write += timed(strings.Repeat("a line of a plan\n", 256)+write.String(), "write", "plan.md")
			}
			b.ReportMetric(float64(write.Nanoseconds())/float64(b.N), "ns/op")
			b.ReportMetric(float64(version.Nanoseconds())/float64(b.N), "version-ns/op")
			b.ReportMetric(float64(write)/float64(version), "x-version")
		})
	}
}
