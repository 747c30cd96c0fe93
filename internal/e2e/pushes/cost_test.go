//go:build unix

package pushes

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/leasefence/leasefence/internal/testkit"
	"github.com/leasefence/leasefence/internal/testkit/testgit"
)

// meter is a team whose connections to the remote, through a stand-in for ssh, and
// whose calls to the service are counted.
type meter struct {
	*team
	log   string
	calls atomic.Int64
	url   string
}

func newMeter(tb testing.TB) *meter {
	remote, ssh := testgit.NewRemote(tb), filepath.Join(tb.TempDir(), "ssh")
	if err := os.WriteFile(ssh, []byte("#!/bin/sh\necho >>\"$0.log\"\nfor last; do :; done\neval \"exec git ${last#git-}\"\n"), 0o755); err != nil {
		tb.Fatal(err)
	}
	m := &meter{log: ssh + ".log"}
	m.team = teamOn(tb, remote, testgit.Access{URL: "host.invalid:" + remote.Dir, Settings: []string{"core.sshCommand=" + ssh}})
	service, _ := url.Parse(m.service.URL)
	proxy := httputil.NewSingleHostReverseProxy(service)
	counter := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		m.calls.Add(1)
		proxy.ServeHTTP(w, r)
	}))
	tb.Cleanup(counter.Close)
	m.url = counter.URL
	founder := m.person()
	founder.Commit(".leasefence.yaml", "resources: [git:main, git:release, db/migrations]\n", "Protect the migrations")
	founder.Git("push", "origin", "main", "main:topic", "main:plain", "main:release")
	return m
}

func (m *meter) holder(name string) member {
	a := m.team.holder(name)
	a.Env = append(a.Env, "LEASEFENCE_URL="+m.url)
	return a
}

type cost struct {
	connections, calls int
	took               time.Duration
}

func (m *meter) push(a member, args ...string) cost {
	_ = os.Remove(m.log)
	m.calls.Store(0)
	began := time.Now()
	a.Git(append([]string{"push", "origin"}, args...)...)
	took := time.Since(began)
	log, _ := os.ReadFile(m.log)
	return cost{len(log), int(m.calls.Load()), took}
}

// kinds are the pushes of one commit whose cost is stated, with the file that each
// changes and the calls that it may make.
var kinds = []struct {
	name, branch, file string
	calls              int
}{
	{"unlisted", "topic", "code", 0}, {"listed", "release", "code", 3}, {"migration", "main", "db/migrations/%04d_change.sql", 4},
}

func (m member) change(file string, n int) {
	if strings.Contains(file, "%") {
		file = fmt.Sprintf(file, n)
	}
	m.Commit(file, fmt.Sprintln("-- change", n), fmt.Sprint("Change ", n))
}

func TestOneConnectionIsEnoughForTheReceiveHooksToo(t *testing.T) {
	t.Parallel()
	m := newMeter(t)
	a := m.holder("A")
	a.ok("install", "git-server", m.remote.Dir)
	// There are enough for the fence to start its chain anew.
	for n := range 14 {
		a.change("code", n)
		if c := m.push(a, "main"); c.connections != 1 {
			t.Fatalf("push %d cost %+v", n, c)
		}
	}
	m.wantText(a.ok("timeline", "git:main"), "!BYPASS", "!arrived")
}

func TestPushWithNoRivalMakesOneConnection(t *testing.T) {
	t.Parallel()
	m := newMeter(t)
	for _, kind := range kinds {
		a := m.holder(kind.name)
		for n := range 2 {
			a.change(kind.file, n)
			if c := m.push(a, "HEAD:"+kind.branch); c.connections != 1 || c.calls > kind.calls {
				t.Errorf("%s: push %d cost %+v", kind.name, n, c)
			}
		}
	}
	a := m.holder("A")
	m.remote.Git("update-ref", "-d", "refs/heads/release")
	m.push(a, "HEAD:refs/heads/release/1")
	if c := m.push(a, "HEAD:refs/heads/release/2"); c.connections != 1 {
		t.Errorf("a new listed branch cost %+v", c)
	}
	a.Git("tag", "released")
	if c := m.push(a, "HEAD:refs/heads/release/3", "released"); c.connections != 1 {
		t.Errorf("a listed branch and its tag cost %+v", c)
	}
	for n := range 5 {
		a.change(kinds[2].file, 10+n)
		a.Git("tag", fmt.Sprint("v", n))
	}
	if c := m.push(a, "--tags"); c.connections != 1 || c.calls > 2 {
		t.Errorf("the tags cost %+v", c)
	}
}

// BenchmarkPush times git push of one new commit to a local remote, with no lease held,
// as a multiple of a plain push. They take turns, and the medians are compared.
func BenchmarkPush(b *testing.B) {
	for _, kind := range kinds {
		b.Run(kind.name, func(b *testing.B) {
			m := newMeter(b)
			person, a := m.person(), m.holder("A")
			var plain, fenced []time.Duration
			var last cost
			for n := 0; b.Loop(); n++ {
				person.change(kind.file, n)
				plain = append(plain, m.push(person, "HEAD:plain").took)
				a.change(kind.file, n)
				last = m.push(a, "HEAD:"+kind.branch)
				fenced = append(fenced, last.took)
			}
			median := func(times []time.Duration) float64 {
				return slices.Sorted(slices.Values(times))[len(times)/2].Seconds() * 1000
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(median(plain), "git-ms")
			b.ReportMetric(median(fenced)/median(plain), "ratio")
			b.ReportMetric(float64(last.connections), "connections")
			b.ReportMetric(float64(last.calls), "calls")
		})
	}
}

// stalled starts A's push of main, and returns once the remote is holding it up.
func stalled(t *testing.T, tm *team, a member) *exec.Cmd {
	tm.remote.Hook("pre-receive", `rm "$0"; touch stalled; while [ -e stalled ]; do sleep 0.05; done; exit 1`)
	mark := filepath.Join(tm.remote.Dir, "stalled")
	a.work("one")
	cmd := exec.Command("git", "push")
	cmd.Dir, cmd.Env, cmd.SysProcAttr = a.Dir, slices.Concat(os.Environ(), a.Env), &syscall.SysProcAttr{Setpgid: true}
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.Remove(mark) })
	testkit.Eventually(t, "the push to stall", func() bool { _, err := os.Stat(mark); return err == nil })
	return cmd
}

func TestInterruptedPushReleasesItsLease(t *testing.T) {
	for name, interrupt := range map[string]func(pid int) error{
		"Ctrl-C":         func(pid int) error { return syscall.Kill(-pid, syscall.SIGINT) },
		"SIGTERM to git": func(pid int) error { return syscall.Kill(pid, syscall.SIGTERM) },
	} {
		t.Run(name, func(t *testing.T) {
			tm := newTeam(t)
			a := tm.holder("A")
			cmd := stalled(t, tm, a)
			if err := interrupt(cmd.Process.Pid); err != nil || cmd.Wait() == nil {
				t.Fatalf("the push was not interrupted: %v", err)
			}
			// A lease that merely ran out would stay on record, as lapsed.
			testkit.Eventually(t, "the release", func() bool {
				state, err := tm.service.Client().State(t.Context(), "git:main")
				return err == nil && len(state.Leases) == 0
			})
			a.Git("push")
		})
	}
}

func TestLeaseEndsBeforeTheRemotesLaterHooksDo(t *testing.T) {
	tm := newTeam(t)
	a, mark := tm.holder("A"), filepath.Join(tm.remote.Dir, "deploying")
	tm.remote.Hook("post-receive", `touch deploying; while [ -e deploying ]; do sleep 0.05; done; echo deployed`)
	t.Cleanup(func() { _ = os.Remove(mark) })
	sha, said := a.work("one"), make(chan string, 1)
	go func() { output, err := a.Try("push"); said <- fmt.Sprint(output, err) }()
	testkit.Eventually(t, "the release", func() bool {
		_, absent := os.Stat(mark)
		state, err := tm.service.Client().State(t.Context(), "git:main")
		return absent == nil && err == nil && len(state.Leases) == 0
	})
	tm.wantBranch("main", sha)
	_ = os.Remove(mark)
	tm.wantText(<-said, "remote: deployed", "<nil>")
}

func TestNextPushClearsTheFolderOfOneThatWasKilled(t *testing.T) {
	t.Parallel()
	remote := testgit.NewRemote(t)
	tm := teamOn(t, remote, remote.ServeHTTPS())
	a, temp := tm.holder("A"), t.TempDir()
	a.Env = append(a.Env, "TMPDIR="+temp)
	cmd := stalled(t, tm, a)
	a.Git("push", "origin", "HEAD:beside")
	if left, _ := os.ReadDir(temp); len(left) != 1 {
		t.Fatalf("the push that is under way has the folders %v", left)
	}
	_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)
	_ = cmd.Wait()
	testkit.Eventually(t, "a push to clear the folder", func() bool {
		a.Git("push", "origin", "HEAD:topic")
		left, _ := os.ReadDir(temp)
		return len(left) == 0
	})
}
