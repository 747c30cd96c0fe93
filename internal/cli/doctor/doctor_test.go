package doctor

import (
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/api/client"
	"github.com/leasefence/leasefence/internal/agent"
	"github.com/leasefence/leasefence/internal/agent/project"
	"github.com/leasefence/leasefence/internal/service/auth"
	"github.com/leasefence/leasefence/internal/service/server"
	"github.com/leasefence/leasefence/internal/testkit/testgit"
	"github.com/leasefence/leasefence/internal/testkit/testredis"
	"github.com/leasefence/leasefence/internal/testkit/testserver"
)

// clinic is a checkout with a remote and a service.
type clinic struct {
	t                *testing.T
	opts             agent.Options
	server           *testserver.Server
	remote, checkout *testgit.Repo
	databaseURL      string
}

func newClinic(t *testing.T, resources string, adjust ...func(*server.Config)) *clinic {
	t.Helper()
	c := &clinic{t: t, remote: testgit.NewRemote(t)}
	c.checkout = c.remote.Clone()
	c.opts = agent.Options{
		Holder: "agent-A", Dir: c.checkout.Dir, StateDir: t.TempDir(),
		Getenv: func(name string) string { return map[string]string{"DATABASE_URL": c.databaseURL}[name] },
	}
	c.write(project.FileName, "resources: ["+resources+"]\n")
	c.newService(adjust...)
	return c
}

func (c *clinic) newService(adjust ...func(*server.Config)) {
	c.server = testserver.Start(c.t, adjust...)
	c.opts.Client = client.Config{URLs: []string{c.server.URL}}
}

func (c *clinic) write(name, content string) {
	must(c.t, os.WriteFile(filepath.Join(c.checkout.Dir, name), []byte(content), 0o600))
}

func (c *clinic) agent() *agent.Agent {
	a, err := agent.Open(c.opts)
	must(c.t, err)
	return a
}

func (c *clinic) acquire(resources ...string) {
	c.t.Helper()
	_, err := c.agent().Acquire(c.t.Context(), agent.AcquireRequest{Resources: resources, TTL: 30 * time.Minute})
	must(c.t, err)
}

// expect wants a check of that status and area whose text has every part.
func (c *clinic) expect(status Status, area string, parts ...string) Report {
	c.t.Helper()
	report := Examine(c.t.Context(), c.opts)
	if !slices.ContainsFunc(report.Checks, func(check Check) bool {
		text := Report{Checks: []Check{check}}.Text()
		return check.Status == status && check.Area == area && !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(text, part) })
	}) {
		c.t.Errorf("want %s %s with %q in:\n%s", status, area, parts, report.Text())
	}
	return report
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestEachServerIsAskedByItself(t *testing.T) {
	t.Parallel()
	c := newClinic(t, "{name: plan.md}")
	other := httptest.NewServer(nil)
	defer other.Close()
	withPassword := strings.Replace(other.URL, "://", "://me:hunter2@", 1)

	c.opts.Client.URLs = []string{c.server.URL, withPassword, c.server.URL + "/"}
	report := c.expect(Warn, "service", other.URL, "not as Leasefence does")
	if text := report.Text(); report.Status != Warn || strings.Contains(text, "hunter2") || strings.Count(text, "embedded") != 1 {
		t.Error(text)
	}
	c.opts.Client.URLs = []string{withPassword}
	c.expect(Fail, "service", other.URL)
	c.opts.Client.URLs = []string{"no URL"}
	c.expect(Fail, "service", "http://HOST:PORT")
	c.expect(OK, "remote", "[fence]")
}

func TestPlainHTTPAndNoKeysAreWarningsBeyondThisMachine(t *testing.T) {
	t.Parallel()
	for link, want := range map[string][2]Status{
		"http://LOCALHOST:1": {OK, OK}, "http://[::1]:1": {OK, OK}, "http://lf.invalid": {Warn, Warn}, "https://lf.invalid": {OK, Warn},
	} {
		parsed, err := url.Parse(link)
		must(t, err)
		s := &endpoint{url: parsed}
		if got := [2]Status{s.describe(api.Readiness{}).Status, s.keyless("").Status}; got != want {
			t.Errorf("%s: got %v, want %v", link, got, want)
		}
	}
}

func TestKeys(t *testing.T) {
	t.Parallel()
	path, secrets := filepath.Join(t.TempDir(), "keys.yaml"), map[string]string{"unknown": "lfk_WRONG"}
	for _, key := range []auth.Key{
		{Name: "full", Role: api.RoleAgent}, {Name: "reader", Role: api.RoleReader},
		{Name: "elsewhere", Role: api.RoleAgent, Namespaces: []string{"billing"}},
		{Name: "narrow", Role: api.RoleAgent, Prefixes: []string{"docs"}},
	} {
		secret, err := auth.Add(path, &key)
		must(t, err)
		secrets[key.Name] = secret
	}
	c := newClinic(t, "{name: docs/plan.md}, {name: 'git:main'}", func(cfg *server.Config) { cfg.KeysFile = path })
	for _, test := range []struct {
		key    string
		status Status
		want   string
	}{
		{"none", Fail, "set LEASEFENCE_API_KEY"}, {"unknown", Fail, "not one that this service knows"},
		{"full", OK, "agent role"}, {"reader", Warn, "cannot hold a lease"},
		{"elsewhere", Fail, `["billing"]`}, {"narrow", Warn, `cannot lease all of "git:main"`},
	} {
		c.opts.Client.APIKey = secrets[test.key]
		if report := c.expect(test.status, "key", test.want); report.Status != test.status || strings.Contains(report.Text(), "lfk_") {
			t.Errorf("with the key %s:\n%s", test.key, report.Text())
		}
	}
	c.write(project.FileName, "namespace: billing\n")
	c.opts.Client.APIKey = secrets["elsewhere"]
	c.expect(OK, "key", `"billing"`)

	c.newService()
	c.opts.Client.APIKey = secrets["full"]
	c.expect(Warn, "key", "ignored")
}

func TestClockSkew(t *testing.T) {
	t.Parallel()
	for want, skew := range map[string]time.Duration{"ahead of": time.Hour, "behind": -time.Hour} {
		c := newClinic(t, "")
		c.server.Advance(skew)
		c.expect(Warn, "clock", want)
	}
	newClinic(t, "").expect(OK, "clock")
}

func TestRedisDurability(t *testing.T) {
	t.Parallel()
	on := func(redis *testredis.Server) func(*server.Config) {
		return func(cfg *server.Config) { cfg.Redis = redis.URL() }
	}
	newClinic(t, "", on(testredis.Start(t))).expect(Warn, "store", "redis", "appendonly yes")
	report := Examine(t.Context(), newClinic(t, "", on(testredis.Start(t, testredis.Durable...))).opts)
	if text := report.Text(); !strings.Contains(text, "redis: ") || strings.Contains(text, "append") {
		t.Error(text)
	}
}

func TestABrokenProjectFileHidesNothingOfTheService(t *testing.T) {
	t.Parallel()
	c := newClinic(t, "[")
	c.expect(Fail, "project", project.FileName)
	c.expect(OK, "service")
}

func TestAFencedHolderIsToldToRead(t *testing.T) {
	t.Parallel()
	c := newClinic(t, "")
	c.acquire("plan.md")
	_, err := c.server.Client().Revoke(t.Context(), api.RevokeRequest{Resource: "plan.md", Reason: "a test"})
	must(t, err)
	c.expect(OK, "holder")
	if c.agent().Heartbeat(t.Context()) == nil {
		t.Fatal("the lease was not lost")
	}
	c.expect(Warn, "holder", "fix: leasefence state plan.md")
	if c.agent().Unread() == nil {
		t.Error("the examination counted as a read of the state")
	}
}

func TestControlCharactersDoNotReachTheTerminal(t *testing.T) {
	t.Parallel()
	text := Report{Checks: []Check{{Status: Fail, Subject: "a\x1b[2J", Detail: "b\r\nok", Command: "c\a"}}}.Text()
	if strings.ContainsAny(text, "\x1b\r\a") || strings.Contains(text, "\nok") {
		t.Errorf("%q", text)
	}
}
