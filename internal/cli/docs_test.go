package cli

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/api/client"
	"github.com/leasefence/leasefence/internal/testkit"
	"github.com/leasefence/leasefence/internal/testkit/testdb"
	"github.com/leasefence/leasefence/internal/testkit/testgit"
	"github.com/leasefence/leasefence/internal/testkit/testserver"
)

const repoRoot = "../.."

func readDoc(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(repoRoot, name))
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// runShell runs a page's commands as one script. A comment on a line of its own
// is a piece of what the commands since the last such comment must print.
func runShell(t *testing.T, dir, url, commands string, env ...string) {
	t.Helper()
	testkit.Program(t, "docs", "curl", "curl")
	const mark = "\n--- expect ---\n"
	var wanted []string
	script := regexp.MustCompile(`(?m)^# .*$`).ReplaceAllStringFunc(commands, func(comment string) string {
		wanted = append(wanted, comment[2:])
		return fmt.Sprintf("printf %%b %q", mark)
	})
	cmd := exec.CommandContext(t.Context(), "sh", "-ec", strings.ReplaceAll(script, client.DefaultURL, url))
	cmd.Dir, cmd.Env = dir, append(append(os.Environ(), "LEASEFENCE_URL="+url), env...)
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%v:\n%s", err, output)
	}
	for i, printed := range strings.Split(string(output), mark)[:len(wanted)] {
		if !strings.Contains(printed, wanted[i]) {
			t.Errorf("want %s in:\n%s", wanted[i], printed)
		}
	}
}

func TestTheReadmeStartsTheServiceAndCurlGetsFenced(t *testing.T) {
	blocks := testkit.CodeBlocks(t, "README.md", "sh")
	if targets := regexp.MustCompile(`(?m)^make (\S+)`).FindAllString(blocks[0], -1); fmt.Sprint(targets) != "[make run make test]" {
		t.Fatalf("the first screen has %q, and this test knows of others", targets)
	}
	// The binary that TestMain has put on PATH stands in for the build.
	program := testkit.Program(t, "docs", "make", "make")
	recipe := func(target string) string {
		cmd := exec.CommandContext(t.Context(), program, "--no-print-directory", "-n", "-o", "build", "-C", repoRoot, target, "BIN=leasefence")
		output, err := cmd.Output()
		if err != nil {
			t.Fatal(err)
		}
		return string(output)
	}
	serve := exec.CommandContext(t.Context(), "sh", "-c", "exec "+recipe("run"))
	serve.Dir, serve.Env = t.TempDir(), append(os.Environ(), "LEASEFENCE_LISTEN=127.0.0.1:0")
	url := listeningAt(t, testkit.Start(t, serve))
	runShell(t, t.TempDir(), url, strings.Join(blocks[1:], ""))
	runShell(t, t.TempDir(), url, recipe("demo")+"# B's work is INTACT\n")
}

// newcomer is the environment of someone who has git and nothing of ours yet.
func newcomer(t *testing.T) []string {
	return append(testgit.Env(), "HOME="+t.TempDir(), "TMPDIR="+t.TempDir(), "LEASEFENCE_STATE_DIR="+t.TempDir())
}

func TestTheReadmeWorksInAProject(t *testing.T) {
	testkit.Program(t, "docs", "make", "make")
	psql := testdb.PostgresProgram(t, "psql")
	checkout := testgit.NewRemote(t).Clone()
	checkout.Commit("db/migrations/0042_currency.sql", "CREATE TABLE invoices (currency text);", "Add a currency")
	checkout.Commit("Makefile", "migrate:\n\t"+psql+` "$$DATABASE_URL" -f db/migrations/0042_currency.sql`, "Migrate with psql")
	commands := strings.ReplaceAll("\n"+strings.Join(testkit.CodeBlocks(t, "README.md", "console"), ""), "\n$ ", "\n")
	checkout.Commit(".claude/settings.json", "{}", "Use Claude Code")
	runShell(t, checkout.Dir, testserver.Start(t).URL, commands+`# .leasefence.yaml
grep -o 'leasefence hook claude' .claude/settings.json
# hook claude
leasefence state db/migrations
# invoices
git push origin HEAD
# To leasefence://
`, append(newcomer(t), "DATABASE_URL="+testdb.Postgres(t).URL)...)
}

func TestTheReadmeShowsARealRefusal(t *testing.T) {
	want := api.Changed("db/migrations", []api.Change{{Holder: "agent-B", Work: api.Work{
		Action: api.ActionPush, Branch: "money", Tree: "laptop:/src/shop-2", Files: []api.File{{Path: "db/migrations/0042_money.sql", Blob: "ab"}},
	}}}).Error()
	if got := strings.Join(strings.Fields(testkit.CodeBlocks(t, "README.md", "text")[0]), " "); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestTheTutorialWorks(t *testing.T) {
	runShell(t, t.TempDir(), testserver.Start(t).URL, strings.Join(testkit.CodeBlocks(t, "docs/tutorial.md", "sh"), ""), newcomer(t)...)
}

func TestCurlIsToldWhatChanged(t *testing.T) {
	runShell(t, t.TempDir(), testserver.Start(t).URL, strings.Join(testkit.CodeBlocks(t, "docs/api.md", "sh"), ""))
}

func TestEveryGuaranteeNamesATestThatExists(t *testing.T) {
	var tests strings.Builder
	for _, dir := range []string{"api/client", "internal"} {
		if err := fs.WalkDir(os.DirFS(repoRoot), dir, func(path string, _ fs.DirEntry, err error) error {
			if strings.HasSuffix(path, "_test.go") {
				tests.WriteString(readDoc(t, path))
			}
			return err
		}); err != nil {
			t.Fatal(err)
		}
	}
	rows, name := regexp.MustCompile(`(?m)^\|.*`).FindAllString(readDoc(t, "docs/guarantees.md"), -1), regexp.MustCompile(`\bTest\w+`)
	for _, row := range rows[2:] {
		if !name.MatchString(row) {
			t.Errorf("no test is named in %s", row)
		}
		for _, test := range name.FindAllString(row, -1) {
			if !strings.Contains(tests.String(), "\nfunc "+test+"(") {
				t.Errorf("docs/guarantees.md names %s, which does not exist", test)
			}
		}
	}
}

func TestTheRunbookWorks(t *testing.T) {
	s := testserver.Start(t)
	const hold = "leasefence acquire db/migrations --namespace billing --ttl 1h\n"
	commands := strings.Join(testkit.CodeBlocks(t, "docs/runbook.md", "sh"), "")
	if bare := regexp.MustCompile(`/v1/\w+[^\w?].*`).FindString(commands); bare != "" {
		t.Errorf("this request names no namespace: %s", bare)
	}
	runShell(t, t.TempDir(), s.URL, hold+commands, newcomer(t)...)
}

func TestLinksBetweenPagesLeadSomewhere(t *testing.T) {
	pages := []string{"README.md"}
	if err := fs.WalkDir(os.DirFS(repoRoot), "docs", func(path string, _ fs.DirEntry, err error) error {
		if strings.HasSuffix(path, ".md") {
			pages = append(pages, path)
		}
		return err
	}); err != nil {
		t.Fatal(err)
	}
	link, punctuation := regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`), regexp.MustCompile(`[^\pL\pN\n# -]`)
	for _, page := range pages {
		if page != "README.md" && !strings.Contains(readDoc(t, "README.md"), "("+page+")") {
			t.Errorf("the README does not list %s", page)
		}
		for _, match := range link.FindAllStringSubmatch(readDoc(t, page), -1) {
			target := page
			if match[1] != "" {
				target = filepath.Join(filepath.Dir(page), match[1])
			}
			if _, err := os.Stat(filepath.Join(repoRoot, target)); err != nil {
				t.Errorf("%s: %v", page, err)
			} else if match[2] != "" {
				headings := strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(readDoc(t, target)), ""), " ", "-")
				if !strings.Contains(headings, "#-"+match[2]+"\n") {
					t.Errorf("%s: %s has no heading #%s", page, target, match[2])
				}
			}
		}
	}
}
