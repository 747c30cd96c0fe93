// Package testteam sets up agents that share a service, a remote and a database,
// and plays the incident through any front that offers the MCP tools. The
// test's TestMain must put leasefence on PATH, with testscript.Main.
package testteam

import (
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/leasefence/leasefence/internal/testkit/testdb"
	"github.com/leasefence/leasefence/internal/testkit/testgit"
	"github.com/leasefence/leasefence/internal/testkit/testserver"
)

const projectFile = `resources:
  - name: db/migrations
    database:
      url_env: DATABASE_URL
      dir: db/migrations
`

// Team is what the agents share.
type Team struct {
	Server *testserver.Server
	Remote *testgit.Repo
	DB     *testdb.DB
	t      *testing.T
}

// New starts a service and a remote whose main has the project file and a first
// migration, which is not applied yet.
func New(t *testing.T, db *testdb.DB) *Team {
	t.Helper()
	team := &Team{Server: testserver.Start(t), Remote: testgit.NewRemote(t), DB: db, t: t}
	first := team.Remote.Clone()
	first.Commit(".leasefence.yaml", projectFile, "Add the project file")
	first.Commit("db/migrations/0041_invoices.sql", "CREATE TABLE invoices (id integer);\n", "Add invoices")
	first.Git("push", "--quiet", "origin", "main")
	return team
}

// Member is one agent's checkout.
type Member struct {
	*testgit.Repo
	env []string
	t   *testing.T
}

// Join clones the remote for a holder, whose name may be empty.
func (team *Team) Join(holder string) *Member {
	team.t.Helper()
	env := slices.DeleteFunc(os.Environ(), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return strings.HasPrefix(name, "LEASEFENCE_") || strings.HasSuffix(name, "_SESSION_ID") || name == "CODEX_THREAD_ID"
	})
	return &Member{Repo: team.Remote.Clone(), t: team.t, env: append(env,
		"LEASEFENCE_URL="+team.Server.URL, "LEASEFENCE_HOLDER="+holder, "LEASEFENCE_STATE_DIR="+team.t.TempDir(), "DATABASE_URL="+team.DB.URL)}
}

// Command returns a process that works in the checkout as its holder.
func (m *Member) Command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Env, cmd.Stderr = m.Dir, m.env, m.t.Output()
	return cmd
}

// Leasefence runs a command that must succeed, and returns its stdout.
func (m *Member) Leasefence(args ...string) string {
	m.t.Helper()
	output, err := m.Command("leasefence", args...).Output()
	if err != nil {
		m.t.Fatalf("leasefence %q: %v", args, err)
	}
	return string(output)
}

// Args are a tool call's arguments.
type Args map[string]any

// Front makes tool calls as a model would.
type Front struct {
	T *testing.T
	// Call returns the text that the model would see, and whether it is an error.
	Call func(tool string, args Args) (text string, failed bool)
}

// OK makes a call that must succeed, with each of want in its text.
func (f Front) OK(tool string, args Args, want ...string) string {
	f.T.Helper()
	return f.expect(false, tool, args, want)
}

// Refused makes a call that must fail, with each of want in its text.
func (f Front) Refused(tool string, args Args, want ...string) string {
	f.T.Helper()
	return f.expect(true, tool, args, want)
}

// Fenced makes a call that must fail with the whole FENCED message.
func (f Front) Fenced(tool string, args Args, want ...string) {
	f.T.Helper()
	if text := f.Refused(tool, args, append(want, "NOT transient", "Call read_state", "report that and stop")...); !strings.HasPrefix(text, "FENCED") {
		f.T.Fatalf("%s %v does not start with FENCED:\n%s", tool, args, text)
	}
}

func (f Front) expect(failure bool, tool string, args Args, want []string) string {
	f.T.Helper()
	text, failed := f.Call(tool, args)
	if failed != failure || slices.ContainsFunc(want, func(part string) bool { return !strings.Contains(text, part) }) {
		f.T.Fatalf("%s %.200v: want failure %t and %q, got failure %t:\n%.3000s", tool, args, failure, want, failed, text)
	}
	return text
}
