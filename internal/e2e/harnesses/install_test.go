package harnesses

import (
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"
)

// contextBudget is 500 tokens, at four bytes each.
const contextBudget = 2000

// The user has allowed no command, and starts the harness in a subfolder.
func TestAnInstallGrantsOnlyReadingAndLeasing(t *testing.T) {
	eachProduct(t, func(t *testing.T, p product) {
		tm := newTeam(t, 5*time.Minute)
		s := tm.join().use(p, false)
		s.install()
		b := tm.join()
		b.sh("leasefence acquire " + migrations + " --holder agent-B")
		s.start("db")
		s.want(s.do(s.change(migrations+"/0042.up.sql", "--\n")), "HELD", "agent-B")
		s.want(s.do(s.shell("leasefence state "+migrations)), "agent-B")
		b.sh("leasefence release --holder agent-B")

		s.do(s.shell("leasefence acquire " + migrations))
		s.want(tm.held().Holder, p.name+":")
		s.want(s.do(s.shell("leasefence renew")), migrations)
		s.want(s.do(s.shell("leasefence status")), "You hold")
		s.do(s.shell("leasefence release"))
		if tm.held().Holder != "" {
			t.Error("the lease was not released")
		}
		s.do(s.shell("leasefence run other -- touch " + s.home + "/escaped"))
		s.do(s.shell("leasefence status && touch " + s.home + "/escaped"))
		if _, err := s.try("test -e " + s.home + "/escaped"); err == nil {
			t.Error("a command ran that the user had not allowed")
		}
		s.stop()
	})
}

// BenchmarkContext compares a session's first request with and without an
// install. It fails above the budget.
func BenchmarkContext(b *testing.B) {
	for _, p := range products {
		b.Run(p.name, func(b *testing.B) {
			var sizes []int
			for _, installed := range []bool{false, true} {
				s := newTeam(b, time.Minute).join().use(p, true)
				if installed {
					s.install()
				}
				s.start(".")
				sizes = append(sizes, len(strings.ReplaceAll(gjson.Get(s.now.body, "@ugly").Raw, s.root, "")))
				if installed && s.mcp != nil {
					s.want(s.do(call(s.mcp("read_state"), object{"resource": migrations})), "0041")
				}
				s.stop()
			}
			added := sizes[1] - sizes[0]
			b.ReportMetric(float64(added), "bytes")
			b.ReportMetric(float64(added)/4, "tokens")
			if added > contextBudget {
				b.Errorf("an install adds %d bytes to each request", added)
			}
		})
	}
}
