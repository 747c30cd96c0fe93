package deploy

import (
	"errors"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/api/client"
	"github.com/leasefence/leasefence/internal/testkit"
	"github.com/leasefence/leasefence/internal/testkit/testredis"
)

const redisPassword = "0123456789abcdef"

// program is what a manifest says to run. Later entries of env win.
type program struct{ args, env []string }

func (p program) getenv(name string) (value string) {
	for _, entry := range p.env {
		if v, ok := strings.CutPrefix(entry, name+"="); ok {
			value = v
		}
	}
	return value
}

// machine runs a manifest's programs with their paths moved into a temp folder
// and their addresses to loopback, and otherwise as they are.
type machine struct {
	t                      *testing.T
	root                   string
	servicePort, redisPort string
}

func newMachine(t *testing.T) *machine {
	return &machine{t: t, root: t.TempDir(), servicePort: freePort(t), redisPort: freePort(t)}
}

func freePort(t *testing.T) string { return strconv.Itoa(testkit.FreePort(t)) }

func (m *machine) url() string { return "http://127.0.0.1:" + m.servicePort }

// mkdir makes a folder that the manifest provides.
func (m *machine) mkdir(path string) { must(m.t, os.MkdirAll(m.root+path, 0o700)) }

// mount makes a file that the manifest provides.
func (m *machine) mount(path, content string) {
	m.mkdir(filepath.Dir(path))
	must(m.t, os.WriteFile(m.root+path, []byte(content), 0o600))
}

func (m *machine) move(value string) string {
	switch u, err := url.Parse(value); {
	case strings.HasPrefix(value, "/"):
		return m.root + value
	case value == "0.0.0.0":
		return "127.0.0.1"
	case err == nil && u.Host != "":
		if u.Host != "redis:6379" {
			m.t.Fatalf("%s is not the Redis that the manifests provide", u.Host)
		}
		u.Host = net.JoinHostPort("127.0.0.1", m.redisPort)
		return u.String()
	}
	return value
}

func (m *machine) command(p program, extra ...string) *exec.Cmd {
	env := []string{"HOME=" + m.root}
	for _, entry := range p.env {
		name, value, _ := strings.Cut(entry, "=")
		env = append(env, name+"="+m.move(value))
	}
	args := []string{filepath.Base(p.args[0])}
	for _, arg := range p.args[1:] {
		args = append(args, m.move(arg))
	}
	cmd := command(append(env, "LEASEFENCE_LISTEN=127.0.0.1:"+m.servicePort), append(args, extra...)...)
	cmd.Dir = m.root
	return cmd
}

func (m *machine) startRedis(redis program) *testkit.Process {
	m.t.Helper()
	redis.args = slices.Concat([]string{testredis.Program(m.t)}, redis.args[1:])
	p := testkit.Start(m.t, m.command(redis, "--port", m.redisPort))
	await(m.t, p, func() bool { return strings.Contains(p.Output(), "Ready to accept connections") })
	return p
}

func (m *machine) redisCLI(env []string, args ...string) *exec.Cmd {
	m.t.Helper()
	cli := testkit.Program(m.t, "Redis", "redis-tools", "redis-cli")
	return command(env, append([]string{cli, "-e", "-h", "127.0.0.1", "-p", m.redisPort}, args...)...)
}

func (m *machine) startService(service program) *testkit.Process {
	m.t.Helper()
	p := testkit.Start(m.t, m.command(service))
	await(m.t, p, answers(m.url()+"/readyz"))
	return p
}

func (m *machine) client(key string) *client.Client {
	c, err := client.New(client.Config{URLs: []string{m.url()}, APIKey: key, RetryFor: testkit.Patience})
	must(m.t, err)
	return c
}

func (m *machine) keygen(service program) string {
	m.t.Helper()
	return output(m.t, m.command(program{[]string{"leasefence", "keygen", "ops", "--role", "admin"}, service.env}))
}

func wantCode(t *testing.T, err error, code api.Code) {
	t.Helper()
	if problem, ok := errors.AsType[*api.Error](err); !ok || problem.Code != code {
		t.Fatalf("got %v; want %s", err, code)
	}
}

// checkService holds a deployment to what all of them promise: no start and no
// request without keys, a durable store, and a clean stop. crashStore is nil if
// the store is the embedded one.
func (m *machine) checkService(service program, crashStore func()) {
	t, ctx := m.t, m.t.Context()
	refused(t, m.command(service), "keys file")
	c := m.client(m.keygen(service))
	server := m.startService(service)

	wantStore := "redis"
	if crashStore == nil {
		wantStore, crashStore = "embedded", func() {}
	}
	if ready, err := c.Ready(ctx); err != nil || ready.Store != wantStore || len(ready.Warnings) > 0 {
		t.Fatalf("readiness is %+v, %v; want the %s store without warnings", ready, err, wantStore)
	}
	request := api.AcquireRequest{Resource: "db/migrations", Holder: "agent-A", TTLMs: 3_600_000}
	_, err := m.client("").Acquire(ctx, request)
	wantCode(t, err, api.CodeUnauthorized)
	grant, err := c.Acquire(ctx, request)
	must(t, err)

	server.Kill()
	crashStore()
	server = m.startService(service)
	if _, err := c.Check(ctx, api.CheckRequest{Resource: request.Resource, Token: grant.Token}); err != nil {
		t.Fatalf("the lease did not outlive kill -9: %v", err)
	}

	must(t, server.Cmd.Process.Signal(syscall.SIGTERM))
	if awaitExit(t, server); !server.Cmd.ProcessState.Success() {
		t.Errorf("after SIGTERM the service ended with %s", server.Cmd.ProcessState)
	}
	if strings.Contains(server.Output(), redisPassword) {
		t.Error("the log shows Redis's password")
	}
}

// checkServiceOnRedis also requires that Redis wants a password, and that its
// probe, a redis-cli command, has it.
func (m *machine) checkServiceOnRedis(service, redis program, probe []string) {
	store := m.startRedis(redis)
	refused(m.t, m.redisCLI(nil, probe[1:]...), "NOAUTH")
	output(m.t, m.redisCLI(redis.env, probe[1:]...))
	m.checkService(service, func() {
		store.Kill()
		m.startRedis(redis)
	})
}

func TestAFullRedisRefusesGrantsAndKeepsItsLeases(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	m.mount("/redis.conf", read(t, "redis.conf"))
	m.startRedis(program{args: []string{"redis-server", "/redis.conf"}})
	m.startService(program{args: []string{"leasefence", "serve", "--redis", "redis://redis:6379"}})
	c, err := client.New(client.Config{URLs: []string{m.url()}, RetryFor: -1})
	must(t, err)
	grant, err := m.client("").Acquire(t.Context(), api.AcquireRequest{Resource: "a", Holder: "agent-A", TTLMs: 3_600_000})
	must(t, err)

	output(t, m.redisCLI(nil, "config", "set", "maxmemory", "1"))
	_, err = c.Acquire(t.Context(), api.AcquireRequest{Resource: "b", Holder: "agent-B"})
	wantCode(t, err, api.CodeUnavailable)

	output(t, m.redisCLI(nil, "config", "set", "maxmemory", "1gb"))
	_, err = m.client("").Check(t.Context(), api.CheckRequest{Resource: "a", Token: grant.Token})
	must(t, err)
}
