//go:build unix

package waits

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/api/client"
	"github.com/leasefence/leasefence/internal/testkit"
	"github.com/leasefence/leasefence/internal/testkit/testdb"
	"github.com/leasefence/leasefence/internal/testkit/testgit"
)

// size is that of a project and its service.
type size struct{ files, commits, migrations, branches, sessions, leases, events, planKiB int }

var (
	tiny  = size{files: 10, commits: 3, migrations: 2, branches: 1, sessions: 1, leases: 2, events: 20, planKiB: 1}
	usual = size{files: 2000, commits: 1000, migrations: 100, branches: 20, sessions: 5, leases: 100, events: 10_000, planKiB: 8}
)

func (s size) times(n int) size {
	return size{s.files * n, s.commits * n, s.migrations * n, s.branches * n, s.sessions * n, s.leases * n, s.events * n, s.planKiB * n}
}

func (s size) String() string {
	return fmt.Sprintf("%d files, %d commits, %d migrations that each make a table, %d branches that each add one, "+
		"%d other sessions, %d leases of others, %d events, and %d KiB in the file that is edited",
		s.files, s.commits, s.migrations, s.branches, s.sessions, s.leases, s.events, s.planKiB)
}

const (
	plan        = "docs/plan.md"
	folder      = "db/migrations"
	projectFile = `resources:
  - name: git:main
  - name: docs/plan.md
  - name: db/migrations
    database: {url_env: DATABASE_URL}
  - name: staging
    commands: ["make deploy*"]
    tools: ["mcp__host__deploy*"]
`
)

// world is a project with its service and database. The clone ours has the install. The
// clone plain has none, and a remote of its own.
type world struct {
	size
	t                   *testing.T
	program, url        string
	env                 []string
	db                  *testdb.DB
	remote, ours, plain *testgit.Repo
	// serial makes each change differ from all before it.
	serial int
	rows   []*row
}

func newWorld(t *testing.T, s size) *world {
	home := t.TempDir()
	w := &world{size: s, t: t, program: filepath.Join(home, "leasefence"), db: testdb.Postgres(t), remote: testgit.NewRemote(t)}
	must(t, os.Symlink(testkit.Binary(t), w.program))
	w.env = append(testgit.Env(), "HOME="+home, "TMPDIR="+os.TempDir(), "DATABASE_URL="+w.db.URL,
		"PATH="+home+":"+filepath.Dir(testkit.Program(t, "git", "git", "git"))+":/usr/bin:/bin")
	w.url = w.serve("--data", t.TempDir())
	w.env = append(w.env, "LEASEFENCE_URL="+w.url)

	w.importHistory()
	w.ours, w.plain = w.remote.Clone(), w.remote.Clone("--bare").Clone()
	a := w.actor(t, "person")
	a.do(a.lf("install git"))
	for n := range s.sessions {
		other := a.session("claude", fmt.Sprint("other-", n))
		a.do(other.hook("SessionStart", nil))
		a.do(other.hook("PreToolUse", shell("go test ./...")))
		a.do(other.hook("PostToolUse", shell("go test ./...")))
	}
	// Git, and a listing of a folder, read the files that are as new as their record of them.
	if *measure {
		time.Sleep(2 * time.Second)
		w.ours.Git("update-index", "--really-refresh")
		w.plain.Git("update-index", "--really-refresh")
	}
	return w
}

func migration(n int, title string) (path, text string) {
	return fmt.Sprintf("%s/%05d_%s.sql", folder, n, title), fmt.Sprintf("CREATE TABLE %s%d (id serial PRIMARY KEY, a text, b integer);\n", title, n)
}

func (w *world) planText() string {
	w.serial++
	return strings.Repeat("a line of the plan, of 32 bytes\n", 32*w.planKiB) + fmt.Sprintln(w.serial)
}

// importHistory gives main a commit each minute until an hour ago, and each branch one more.
func (w *world) importHistory() {
	var stream strings.Builder
	at := time.Now().Add(-time.Hour - time.Duration(w.commits)*time.Minute)
	commit := func(branch, from string) {
		fmt.Fprintf(&stream, "commit refs/heads/%s\ncommitter other <other@example.invalid> %d +0000\ndata 6\nChange\n%s", branch, at.Unix(), from)
	}
	add := func(path, text string) { fmt.Fprintf(&stream, "M 644 inline %s\ndata %d\n%s\n", path, len(text), text) }
	source := func(n, version int) {
		add(fmt.Sprintf("src/%d/%d.go", n/50, n), fmt.Sprintf("package p%d // %d\n", n, version))
	}
	commit("main", "from refs/heads/main^0\n")
	add(".leasefence.yaml", projectFile)
	add(plan, w.planText())
	for n := range w.files {
		source(n, 0)
	}
	for n := range w.migrations {
		add(migration(n+1, "step"))
	}
	for n := range w.commits {
		at = at.Add(time.Minute)
		commit("main", "")
		source(n%w.files, n+1)
	}
	for n := range w.branches {
		commit(fmt.Sprint("topic", n), "from refs/heads/main\n")
		// These numbers leave room for those that the scenes add.
		add(migration(50_000+n, "topic"))
	}
	cmd := exec.Command("git", "fast-import", "--quiet")
	cmd.Dir, cmd.Stdin = w.remote.Dir, strings.NewReader(stream.String())
	if output, err := cmd.CombinedOutput(); err != nil {
		w.t.Fatalf("%v\n%s", err, output)
	}
}

// serve starts a service with the history and the leases of others, and returns its URL.
func (w *world) serve(flags ...string) string {
	url, _ := w.start(w.t, flags...)
	service, err := client.New(client.Config{URLs: []string{url}})
	must(w.t, err)
	const clients = 32
	group, ctx := errgroup.WithContext(w.t.Context())
	group.SetLimit(clients)
	var turns [clients]sync.Mutex
	// The history is of leases with one write each, on the project's own resources among others.
	resources := []string{plan, folder, "git:main", "staging"}
	for n := range w.events / 3 {
		group.Go(func() error {
			turns[n%clients].Lock()
			defer turns[n%clients].Unlock()
			resource := fmt.Sprint("task:", n%clients)
			if n%clients < len(resources) {
				resource = resources[n%clients]
			}
			grant, err := service.Acquire(ctx, api.AcquireRequest{Resource: resource, Holder: fmt.Sprint("other-", n%7)})
			if err != nil {
				return err
			}
			_, reportErr := service.Report(ctx, api.ReportRequest{LeaseID: grant.LeaseID, Resource: resource, Type: api.EventWrite, Detail: "edited"})
			_, err = service.Release(ctx, api.ReleaseRequest{LeaseID: grant.LeaseID})
			return cmp.Or(reportErr, err)
		})
	}
	for n := range w.leases {
		group.Go(func() error {
			_, err := service.Acquire(ctx, api.AcquireRequest{Resource: fmt.Sprint("issue:", n), Holder: fmt.Sprint("other-", n%7), TTLMs: 3_600_000})
			return err
		})
	}
	must(w.t, group.Wait())
	return url
}

// start returns as soon as a service is ready.
func (w *world) start(t *testing.T, flags ...string) (url string, server *testkit.Process) {
	address := fmt.Sprint("127.0.0.1:", testkit.FreePort(t))
	cmd := exec.Command(w.program, slices.Concat([]string{"serve", "--listen", address}, flags)...)
	cmd.Env = w.env
	server = testkit.Start(t, cmd)
	service, err := client.New(client.Config{URLs: []string{"http://" + address}, RetryFor: -1})
	must(t, err)
	for began := time.Now(); ; time.Sleep(time.Millisecond) {
		if _, err := service.Ready(t.Context()); err == nil {
			return "http://" + address, server
		} else if time.Since(began) > testkit.Patience {
			t.Fatal(err)
		}
	}
}
