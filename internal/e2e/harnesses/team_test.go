package harnesses

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/api/client"
	"github.com/leasefence/leasefence/internal/service/server"
	"github.com/leasefence/leasefence/internal/testkit"
	"github.com/leasefence/leasefence/internal/testkit/testgit"
	"github.com/leasefence/leasefence/internal/testkit/testserver"
)

const (
	migrations = "db/migrations"
	namespace  = "billing"
)

// team is a service, a remote with a small project in it, and a database.
type team struct {
	testing.TB
	service  *testserver.Server
	leases   *client.Client
	remote   *testgit.Repo
	database string
}

func newTeam(t testing.TB, ttl time.Duration) *team {
	tm := &team{TB: t, remote: testgit.NewRemote(t), database: filepath.Join(t.TempDir(), "dev.db")}
	tm.service = testserver.Start(t, func(cfg *server.Config) { cfg.MinTTL, cfg.DefaultTTL = time.Second, ttl })
	tm.leases = tm.service.ClientWith(client.Config{Namespace: namespace})
	if err := os.WriteFile(tm.database, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	first := tm.join()
	first.put(filepath.Join(first.root, migrations, "0041_invoices.up.sql"), "CREATE TABLE invoices (id integer);\n")
	first.sh("leasefence init --namespace " + namespace + "; git add .; git commit -qm 'Add invoices'; git push -q")
	return tm
}

// join gives a user a clone. Nothing of the test's own environment but PATH gets through.
func (tm *team) join() *user {
	u := &user{TB: tm.TB, home: tm.TempDir(), root: tm.remote.Clone().Dir}
	u.env = append(testgit.Env(), "HOME="+u.home, "TMPDIR="+tm.TempDir(), "SHELL=/bin/bash",
		"PATH="+filepath.Dir(testkit.Binary(tm))+":"+os.Getenv("PATH"),
		"LEASEFENCE_URL="+tm.service.URL, "DATABASE_URL=sqlite://"+tm.database)
	return u
}

// install is all that a user of a harness does for Leasefence.
func (s *session) install() {
	s.Helper()
	s.program()
	s.sh("cd db; leasefence install " + s.name + "; leasefence doctor; git add :/; git commit -qm 'Set Leasefence up'; git push -q")
}

// held returns the lease on the migrations, which is zero if none is held.
func (tm *team) held() api.Lease {
	tm.Helper()
	state, err := tm.leases.State(tm.Context(), migrations)
	if err != nil {
		tm.Fatal(err)
	}
	if i := slices.IndexFunc(state.Leases, func(l api.Lease) bool { return l.State == api.StateHeld }); i >= 0 {
		return state.Leases[i]
	}
	return api.Lease{}
}

func (s *session) want(text string, parts ...string) {
	s.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			s.Fatalf("want %q in:\n%.3000s", part, text)
		}
	}
}

// run has the model run a command, and reports whether it succeeded.
func (s *session) run(command string) (output string, succeeded bool) {
	s.Helper()
	mark := newID()
	output = s.do(s.shell(command + " && echo " + mark + `"-"ok`))
	return output, strings.Contains(output, mark+"-ok")
}

// works has the model run each command as a call of its own.
func (s *session) works(commands ...string) {
	s.Helper()
	for _, command := range commands {
		if output, succeeded := s.run(command); !succeeded {
			s.Fatalf("%s failed:\n%s", command, output)
		}
	}
}

func (s *session) fails(command string, parts ...string) {
	s.Helper()
	output, succeeded := s.run(command)
	if succeeded {
		s.Fatalf("%s succeeded:\n%s", command, output)
	}
	s.want(output, parts...)
}

func (s *session) file(path string) string { return filepath.Join(s.root, path) }

func (s *session) content(path string) string {
	data, _ := os.ReadFile(s.file(path))
	return string(data)
}

// change is the call with which the model gives a file new content.
func (s *session) change(path, text string) toolCall {
	if old := s.content(path); old != "" && s.replace != nil {
		return s.replace(s.file(path), old, text)
	}
	return s.write(s.file(path), text)
}

func (s *session) edits(path, text string) {
	s.Helper()
	if output := s.do(s.change(path, text)); s.content(path) != text {
		s.Fatalf("%s was not written:\n%s", path, output)
	}
}

// eachProduct runs a test in every harness, two at a time.
func eachProduct(t *testing.T, test func(*testing.T, product)) {
	t.Parallel()
	for _, p := range products {
		t.Run(p.name, func(t *testing.T) {
			t.Parallel()
			test(t, p)
		})
	}
}
