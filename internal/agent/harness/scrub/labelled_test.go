package scrub_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/leasefence/leasefence/internal/agent/harness/scrub"
)

var (
	claimMark = regexp.MustCompile(`«([^»]*)»`)
	factMark  = regexp.MustCompile(`‹([^›]*)›`)
	unmark    = strings.NewReplacer("«", "", "»", "", "‹", "", "›", "")
)

// score counts cases: those with a claim and those of them in which one stayed,
// and those with something to keep and those of them in which some of it went.
type score struct{ WithClaim, Missed, WithFacts, Damaged int }

func labelled(tb testing.TB, set string) []string {
	tb.Helper()
	data, err := os.ReadFile(filepath.Join("testdata", set))
	if err != nil {
		tb.Fatal(err)
	}
	var cases []string
	for line := range strings.Lines(string(data)) {
		if !strings.HasPrefix(line, "# ") {
			cases = append(cases, strings.NewReplacer(`\n`, "\n", `\r`, "\r").Replace(strings.TrimRight(line, "\r\n")))
		}
	}
	return cases
}

func measure(t *testing.T, set string) score {
	t.Helper()
	var s score
	for _, marked := range labelled(t, set) {
		summary := unmark.Replace(marked)
		got := scrub.Claims(summary, "agent-A").Text
		claims, facts := claimMark.FindAllStringSubmatch(marked, -1), factMark.FindAllStringSubmatch(marked, -1)
		missed, damaged := false, claims == nil && got != summary
		for _, claim := range claims {
			missed = missed || strings.Contains(strings.ToLower(got), strings.ToLower(claim[1]))
		}
		for _, fact := range facts {
			damaged = damaged || !strings.Contains(strings.ToLower(got), strings.ToLower(fact[1]))
		}
		if claims != nil {
			s.WithClaim++
		}
		if claims == nil || facts != nil {
			s.WithFacts++
		}
		if missed {
			s.Missed++
			t.Logf("claim kept: %q became %q", summary, got)
		}
		if damaged {
			s.Damaged++
			t.Logf("fact lost: %q became %q", summary, got)
		}
	}
	t.Logf("%s: %+v", set, s)
	return s
}

func TestDevelopmentSetHasNoError(t *testing.T) {
	if s := measure(t, "development.txt"); s.Missed+s.Damaged > 0 || s.WithClaim == 0 {
		t.Errorf("got %+v", s)
	}
}

// The figures are those in docs/harnesses/scrub.md. Rules tuned on this set
// would void them: add the cases to the development set, and write a new one.
func TestHeldOutSetScoresAsDocumented(t *testing.T) {
	want := score{WithClaim: 45, Missed: 11, WithFacts: 64, Damaged: 5}
	if got := measure(t, "held-out.txt"); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}
