package cli

import (
	"os"
	"os/exec"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/leasefence/leasefence/internal/testkit"
	"github.com/leasefence/leasefence/internal/testkit/testgit"
	"github.com/leasefence/leasefence/internal/testkit/testserver"
)

// BenchmarkPush times the built program's push and a plain git push, as whole
// processes that each send one new commit to a local remote. They take turns,
// so that the machine's load falls on both, and the medians are reported.
func BenchmarkPush(b *testing.B) {
	program := testkit.Binary(b)
	plain, fenced := testgit.NewRemote(b).Clone(), testgit.NewRemote(b).Clone()
	env := append(os.Environ(), "LEASEFENCE_URL="+testserver.Start(b).URL, "LEASEFENCE_STATE_DIR="+b.TempDir(), "LEASEFENCE_HOLDER=bench")
	timed := func(clone *testgit.Repo, name string, args ...string) time.Duration {
		cmd := exec.Command(name, args...)
		cmd.Dir, cmd.Env = clone.Dir, env
		began := time.Now()
		if output, err := cmd.CombinedOutput(); err != nil {
			b.Fatalf("%v\n%s", err, output)
		}
		return time.Since(began)
	}
	timed(fenced, program, "acquire", "git:main")

	var plainTimes, fencedTimes []time.Duration
	for i := 0; b.Loop(); i++ {
		plain.Commit("file", strconv.Itoa(i), "Change")
		plainTimes = append(plainTimes, timed(plain, "git", "push"))
		fenced.Commit("file", strconv.Itoa(i), "Change")
		fencedTimes = append(fencedTimes, timed(fenced, program, "push"))
	}
	medianMs := func(times []time.Duration) float64 {
		slices.Sort(times)
		return times[len(times)/2].Seconds() * 1000
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(medianMs(plainTimes), "git-ms")
	b.ReportMetric(medianMs(fencedTimes), "leasefence-ms")
	b.ReportMetric(medianMs(fencedTimes)/medianMs(plainTimes), "ratio")
}
