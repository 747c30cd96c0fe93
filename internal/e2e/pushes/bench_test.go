//go:build unix

package pushes

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/leasefence/leasefence/internal/testkit/testgit"
)

// BenchmarkManyRefs times git push of one commit to a remote with 60,000
// branches: alone, fenced under a lease that is held, and fenced with a lease
// and a seal of its own. They take turns, and the medians are reported.
func BenchmarkManyRefs(b *testing.B) {
	for _, transport := range []string{"path", "https", "ssh"} {
		b.Run(transport, func(b *testing.B) {
			remote := testgit.NewRemote(b)
			remote.Git("config", "receive.autogc", "false")
			tm := teamOn(b, remote, transports[transport](remote))
			pushers := []struct {
				member
				name, branch string
				times        []time.Duration
			}{
				{member: tm.person(), name: "git", branch: "topic"},
				{member: tm.holder("A"), name: "held", branch: "main"},
				{member: tm.holder("B"), name: "sealing", branch: "release"},
			}
			pushers[1].ok("acquire", "git:main", "--ttl", "30m")
			for _, p := range pushers {
				p.Git("push", "origin", "HEAD:refs/heads/"+p.branch)
			}
			remote.AddRefs("refs/heads/archive/", 60_000)
			for round := 0; b.Loop(); round++ {
				for i, p := range pushers {
					p.Commit("file", fmt.Sprintln(p.name, round), fmt.Sprint("Change ", round))
					began := time.Now()
					p.Git("push", "origin", "HEAD:refs/heads/"+p.branch)
					pushers[i].times = append(pushers[i].times, time.Since(began))
				}
			}
			b.ReportMetric(0, "ns/op")
			for _, p := range pushers {
				slices.Sort(p.times)
				b.ReportMetric(p.times[len(p.times)/2].Seconds()*1000, p.name+"-ms")
			}
		})
	}
}
