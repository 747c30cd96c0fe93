package httpapi_test

import (
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/service/auth"
	"github.com/leasefence/leasefence/internal/service/server"
	"github.com/leasefence/leasefence/internal/testkit"
)

func addKey(t *testing.T, path string, key auth.Key) string {
	t.Helper()
	secret, err := auth.Add(path, &key)
	if err != nil {
		t.Fatal(err)
	}
	return secret
}

// keysFile makes a key for each pair of name and role.
func keysFile(t *testing.T, namesAndRoles ...string) (use func(*server.Config), secrets []string) {
	path := filepath.Join(t.TempDir(), "keys.yaml")
	for i := 0; i < len(namesAndRoles); i += 2 {
		secrets = append(secrets, addKey(t, path, auth.Key{Name: namesAndRoles[i], Role: api.Role(namesAndRoles[i+1])}))
	}
	return func(cfg *server.Config) { cfg.KeysFile = path }, secrets
}

func (r rig) as(secret string) rig { return r.with("Authorization", "Bearer "+secret) }

func TestEachRoleMayDoItsPartOnly(t *testing.T) {
	keys, secrets := keysFile(t, "watcher", "reader", "ci", "agent", "oncall", "admin")
	r := start(t, keys)
	reader, agent, admin := r.as(secrets[0]), r.as(secrets[1]), r.as(secrets[2])

	if got := r.get("/v1/leases").want(401, `"code":"UNAUTHORIZED"`).header.Get("WWW-Authenticate"); !strings.HasPrefix(got, "Bearer") {
		t.Errorf("WWW-Authenticate is %q", got)
	}
	r.as(secrets[0] + "A").get("/v1/leases").want(401)
	for _, open := range []string{"/healthz", "/readyz", "/metrics", "/openapi.yaml"} {
		r.get(open).want(200)
	}

	grant := agent.with("Idempotency-Key", "k").acquire("db", "A")
	reader.get(fmt.Sprint("/v1/check?resource=db&token=", grant.Token)).want(200)
	reader.get("/v1/whoami").want(200, `"key":"watcher","role":"reader"`)
	for _, path := range []string{"/v1/acquire", "/v1/renew", "/v1/release", "/v1/claim", "/v1/events"} {
		reader.post(path, "{}").want(403, `"code":"FORBIDDEN"`, "needs the agent role")
	}
	for _, path := range []string{"/v1/revoke", "/v1/floor", "/v1/backup"} {
		agent.post(path, "{}").want(403, "needs the admin role")
	}
	// Another key cannot fetch the lease id by repeating the request.
	admin.with("Idempotency-Key", "k").post("/v1/acquire", `{"resource":"db","holder":"A","ttl_ms":600000}`).want(409)
	admin.post("/v1/revoke", `{"resource":"db","reason":"stuck"}`).want(200)
	if events := as[api.EventPage](reader.get("/v1/events")).Events; len(events) != 2 || events[0].Key != "ci" || events[1].Key != "oncall" {
		t.Errorf("the events are %+v", events)
	}
}

func TestAKeyStaysInItsNamespacesAndPrefixes(t *testing.T) {
	path := filepath.Join(t.TempDir(), "keys.yaml")
	wide := addKey(t, path, auth.Key{Name: "wide", Role: api.RoleAgent})
	narrow := addKey(t, path, auth.Key{Name: "narrow", Role: api.RoleAdmin, Namespaces: []string{"default"}, Prefixes: []string{"Docs/api"}})
	r := start(t, func(cfg *server.Config) { cfg.KeysFile = path })
	r.as(wide).acquire("secret/plan", "other")

	r = r.as(narrow)
	r.acquire("docs/API/index.md", "mine")
	r.get("/v1/leases?namespace=other").want(403, `not \"other\"`)
	r.get("/v1/whoami?namespace=other").want(200, `"namespaces":["default"],"prefixes":["Docs/api"]`)
	r.post("/v1/acquire", `{"resources":["docs/api/x","docs/api2"],"holder":"mine"}`).want(403, `\"docs/api2\" is not under`)
	r.post("/v1/acquire", `{"resource":"docs","holder":"mine"}`).want(403)
	r.post("/v1/revoke", `{"resource":"secret","reason":"x"}`).want(403)
	r.post("/v1/floor", `{"token":5}`).want(403)
	r.post("/v1/backup", "").want(403)
	r.get("/v1/state?resource=secret").want(403)
	for _, listing := range []string{"/v1/leases", "/v1/events"} {
		if text := r.get(listing).want(200, "index.md").text; strings.Contains(text, "secret") {
			t.Errorf("%s shows another's resource: %s", listing, text)
		}
	}
}

func TestKeysChangeWithoutARestart(t *testing.T) {
	path := filepath.Join(t.TempDir(), "keys.yaml")
	first := addKey(t, path, auth.Key{Name: "first", Role: api.RoleAgent})
	onlyFirst, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	r := start(t, func(cfg *server.Config) { cfg.KeysFile = path })
	second := r.as(addKey(t, path, auth.Key{Name: "second", Role: api.RoleReader}))
	second.await("/v1/whoami", `"key":"second"`)
	watching := second.follow("")

	rewrite := func(text []byte) {
		if err := os.WriteFile(path, text, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	rewrite([]byte("keys: ["))
	testkit.Eventually(t, "the bad file to be logged", func() bool { return strings.Contains(r.Log(), "keys from before stay in force") })
	second.get("/v1/leases").want(200)
	r.await("/readyz", auth.StaleKeys)

	rewrite(onlyFirst)
	second.await("/v1/leases", "UNAUTHORIZED")
	testkit.Eventually(t, "the warning to go", func() bool { return len(as[api.Readiness](r.get("/readyz")).Warnings) == 0 })
	r.as(first).acquire("db", "A")
	if event := watching.next(); event.ID != "" {
		t.Errorf("a withdrawn key's stream went on: %+v", event)
	}
}

func TestAWebPageCannotDriveTheService(t *testing.T) {
	r := start(t, func(cfg *server.Config) { cfg.AllowedHosts = []string{"leases.internal"} })
	for _, page := range []rig{
		r.with("Origin", "https://pages.example"),
		r.with("Origin", "null"),
		r.with("Sec-Fetch-Site", "cross-site"),
		r.with("Sec-Fetch-Site", "same-site").with("Origin", "http://127.0.0.1:3000"),
		r.with("Host", "rebound.example:7433").with("Origin", "http://rebound.example:7433").with("Sec-Fetch-Site", "same-origin"),
	} {
		page.post("/v1/acquire", opening+"}").want(403, `"code":"FORBIDDEN"`)
		page.get("/v1/check?resource=db&token=1").want(403)
	}
	for _, ours := range []rig{
		r.with("Origin", r.URL), r.with("Sec-Fetch-Site", "none"),
		r.with("Host", "LOCALHOST:7433"), r.with("Host", "[::1]"), r.with("Host", "leases.internal:80"),
	} {
		ours.get("/v1/events").want(200, `"events":[]`)
	}
}

func TestEachLimitRefusesAndNamesItsSetting(t *testing.T) {
	r := start(t, func(cfg *server.Config) {
		cfg.MaxLeases, cfg.MaxWaiters, cfg.MaxNamespaces, cfg.MaxStreams, cfg.MaxWaitingCalls = 1, 1, 2, 1, 2
	})
	overloaded := func(got reply, setting string) {
		t.Helper()
		if got.want(429, `"code":"OVERLOADED"`, `"retryable":true`, setting).header.Get("Retry-After") == "" {
			t.Errorf("%s: no Retry-After", setting)
		}
	}
	a := r.acquire("db", "A")
	overloaded(r.post("/v1/acquire", `{"resource":"other","holder":"A"}`), "limits.leases")
	b := r.wait(t.Context(), "db", "B")
	overloaded(r.post("/v1/acquire", `{"resource":"db","holder":"C","wait_ms":60000}`), "limits.waiters")
	r.post("/v1/acquire?namespace=second", opening+"}").want(200)
	overloaded(r.post("/v1/acquire?namespace=third", opening+"}"), "limits.namespaces")
	go r.post("/v1/acquire?namespace=second", opening+`,"wait_ms":60000}`)
	r.await("/v1/state?namespace=second&resource=db", `"since"`)
	overloaded(r.post("/v1/acquire", `{"resource":"db","holder":"C","wait_ms":60000}`), "limits.waiting_requests")
	r.follow("")
	overloaded(r.with("Accept", "text/event-stream").get("/v1/events"), "limits.streams")

	r.post("/v1/release", `{"lease_id":%q}`, a.LeaseID).want(200)
	(<-b).want(200)
}

// sendHalf starts a request and never finishes its body.
func (r rig) sendHalf() net.Conn {
	r.t.Helper()
	conn, err := new(net.Dialer).DialContext(r.t.Context(), "tcp", strings.TrimPrefix(r.URL, "http://"))
	if err != nil {
		r.t.Fatal(err)
	}
	r.t.Cleanup(func() { _ = conn.Close() })
	fmt.Fprint(conn, "POST /v1/acquire HTTP/1.1\r\nHost: localhost\r\nContent-Length: 100\r\n\r\n{")
	return conn
}

func TestRequestsInFlightAreCapped(t *testing.T) {
	r := start(t, func(cfg *server.Config) { cfg.MaxInFlight, cfg.ReadTimeout = 2, testkit.Patience })
	slow := []net.Conn{r.sendHalf(), r.sendHalf(), r.sendHalf()}
	r.await("/v1/leases", "limits.in_flight")
	r.get("/healthz").want(200)
	for _, conn := range slow {
		_ = conn.Close()
	}
	r.await("/v1/leases", `"leases":[]`)
}

func TestASlowClientIsCutOff(t *testing.T) {
	r := start(t, func(cfg *server.Config) { cfg.ReadTimeout = time.Second })
	if answer, err := io.ReadAll(r.sendHalf()); err != nil || !strings.Contains(string(answer), "timeouts.read") {
		t.Errorf("got %s, %v", answer, err)
	}
}
