package simulation

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// removals each take one invariant out of the rule book. In an edit, REMOVED is
// true while that removal is being tried, so that one build serves for all.
var removals = []struct {
	name            string
	rule            int
	file, old, edit string
}{
	{"a write needs no seal", sealedAndRead, "seal.go",
		"if slices.Contains(l.SealedIn, c.Place) &&", "if REMOVED || slices.Contains(l.SealedIn, c.Place) &&"},
	{"a write needs no read", sealedAndRead, "write.go",
		"!l.readParts().Covers(g.Resource)", "!l.readParts().Covers(g.Resource) && !(REMOVED && held)"},
	{"a loss is forgotten", lossRemembered, "mustread.go",
		"if len(s.Lost) > 0 {", "if !REMOVED && len(s.Lost) > 0 {"},
	{"a loss is hidden from a job", lossRemembered, "mustread.go",
		"if job.uses(l) {", "if !REMOVED && job.uses(l) {"},
	{"a lease is released under a job", ownWorkSafe, "release.go",
		"case !c.s.inUse(l):", "case REMOVED || !c.s.inUse(l):"},
	{"the grant of a killed command is left", ownWorkSafe, "request.go",
		"return k.scope().Overlaps(c.locked...)", "return !REMOVED && k.scope().Overlaps(c.locked...)"},
	{"a read during a lease covers all that it writes", noStalePlan, "news.go",
		"for _, change := range slices.Backward(changes) {", "for _, change := range slices.Backward(changes) { if REMOVED && c.readDuring(*v, change) { continue }"},
	{"work is as old as its holder's last read", noFalseAlarm, "news.go",
		"atWork := ", "if REMOVED { v.planned = time.Unix(1, 0) }; atWork := "},
	{"a lease that wrote nothing is a change", noFalseAlarm, "release.go",
		"Unused: unused}", "Unused: unused && !REMOVED}"},
	{"a refusal counts as shown", noStalePlan, "news.go",
		"if len(v.news) > 0 {", "if len(v.news) > 0 { if REMOVED { c.noteShown(v) }"},
	{"a commit that was not reported is no change", noStalePlan, "news.go",
		"found := e.Comparison", "found := e.Comparison; if REMOVED { found.Commits = nil }"},
	{"a wiped history is taken at its word", noStalePlan, "news.go",
		"for allowed := slack; ; {", "if REMOVED && seen != \"\" { seen, since = \"\", Earliest(since, c.s.Harness.Started, c.now()) }; for allowed := slack; ; {"},
	{"a read counts at once", shownFirst, "mustread.go",
		"if !s.Harness.watching(now) {", "if REMOVED || !s.Harness.watching(now) {"},
	{"a guess counts as a read", noGuess, "lastread.go",
		"\tswitch how {", "if REMOVED && how == GuessedRead { how = Printed }; switch how {"},
	{"an outage loses a lease", outageHarmless, "answer.go",
		"case !fenced,", "case !fenced && !(REMOVED && inDoubt(answer)),"},
}

// removalSource is added to the copy. Its readDuring takes a read at a lease's token
// for a read of whatever comes under that lease.
const removalSource = `package holder
import ("os"; "slices"; "github.com/leasefence/leasefence/api")
var removal = os.Getenv("REMOVAL")
func (c *Command) readDuring(v review, change api.Change) bool {
	grants := c.do(api.EventsQuery{Resource: v.resource.Name, Types: []api.EventType{api.EventGrant}, Tail: true, Limit: 100}).Events
	return slices.ContainsFunc(grants, func(g api.Event) bool { return g.Token == change.Token && g.At.Before(c.s.Shown[v.resource.Key].At) })
}`

// buildWithRemovals builds these tests on an edited copy of the rule book.
func buildWithRemovals(t *testing.T) string {
	t.Helper()
	source, err := filepath.Abs(filepath.Join("..", "..", "holder"))
	if err != nil {
		t.Fatal(err)
	}
	files := map[string]string{"removal.go": removalSource}
	for _, r := range removals {
		if files[r.file] == "" {
			text, err := os.ReadFile(filepath.Join(source, r.file))
			if err != nil {
				t.Fatal(err)
			}
			files[r.file] = string(text)
		}
		if n := strings.Count(files[r.file], r.old); n != 1 {
			t.Fatalf("the removal %q no longer applies: %s has %q %d times. Rewrite it for the new code", r.name, r.file, r.old, n)
		}
		files[r.file] = strings.Replace(files[r.file], r.old, strings.ReplaceAll(r.edit, "REMOVED", fmt.Sprintf("(removal == %q)", r.name)), 1)
	}
	dir, replace := t.TempDir(), map[string]string{}
	write := func(name string, data []byte) string {
		if err := os.WriteFile(filepath.Join(dir, name), data, 0o600); err != nil {
			t.Fatal(err)
		}
		return filepath.Join(dir, name)
	}
	for name, text := range files {
		replace[filepath.Join(source, name)] = write(name, []byte(text))
	}
	overlay, err := json.Marshal(map[string]any{"Replace": replace})
	if err != nil {
		t.Fatal(err)
	}
	binary := filepath.Join(dir, "simulation.exe")
	build := exec.CommandContext(t.Context(), "go", "test", "-c", "-vet=off", "-overlay", write("overlay.json", overlay), "-o", binary, ".")
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	return binary
}

func TestFindsTheRemovalOfEachInvariant(t *testing.T) {
	binary := buildWithRemovals(t)
	for _, r := range removals {
		t.Run(r.name, func(t *testing.T) {
			run := exec.CommandContext(t.Context(), binary, "-test.run=^TestSimulation$", fmt.Sprint("-rule=", r.rule), "-last=0")
			run.Env = append(os.Environ(), "REMOVAL="+r.name, "LEASEFENCE_TEST_SEEDS=")
			out, err := run.CombinedOutput()
			if err == nil || !strings.Contains(string(out), fmt.Sprintf("breaks rule %d:", r.rule)) {
				t.Errorf("the quick run did not find it (%v)", err)
			}
			t.Logf("%s", out)
		})
	}
}
