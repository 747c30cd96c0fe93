//go:build unix

package waits

import (
	"fmt"
	"os"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/testkit"
	"github.com/leasefence/leasefence/internal/testkit/testredis"
)

// service makes requests with curl.
type service struct {
	*actor
	url string
}

func (a *actor) service(url string) service {
	testkit.Program(a.t, "waits", "curl", "curl")
	return service{a, url}
}

func (s service) request(method, target string, flags ...string) step {
	route, _, _ := strings.Cut(method+" "+target, "?")
	curl := s.command("curl", append([]string{"--disable", "--silent", "--fail-with-body", s.url + target}, flags...)...)
	curl.name = route
	return curl.running(route)
}

func (s service) get(target string, flags ...string) step { return s.request("GET", target, flags...) }

func (s service) post(path, body string, args ...any) step {
	return s.request("POST", path, "--data-binary", fmt.Sprintf(body, args...))
}

func (s service) time(group string, steps ...step) (output string) {
	s.t.Helper()
	health := s.get("/healthz")
	health.name = "curl /healthz"
	for _, request := range steps {
		output = s.beside(health, group, request)
	}
	return output
}

func embeddedRoutes(a *actor) func() {
	s := a.service(a.url)
	return func() {
		s.routes()
		must(a.t, os.RemoveAll(gjson.Get(s.time(wholeRoutes, s.post("/v1/backup", "{}")), "path").Str))
	}
}

func redisRoutes(a *actor) func() {
	return a.service(a.serve("--redis", testredis.Start(a.world.t, testredis.Durable...).URL())).routes
}

const wholeRoutes = "`/v1/stats`, `/v1/timeline`, `/v1/backup`, `/v1/events?holder=`"

func (s service) routes() {
	const single = "Every other route, on both stores"
	s.time(wholeRoutes, s.get("/v1/stats").saying("staging"), s.get("/v1/timeline").as("all"),
		s.get("/v1/timeline?resource=staging").as("one resource"), s.get("/v1/events?holder="+s.scene).as("one holder"))

	revision := gjson.Get(s.time(single, s.get("/v1/state?resource=staging")), "revision").Str
	grant := gjson.Parse(s.time(single, s.post("/v1/acquire", `{"resource":"staging","holder":%q}`, s.scene)))
	id, token, secret := grant.Get("lease_id").Str, grant.Get("token").Raw, grant.Get("secret").Str
	s.time(single,
		s.post("/v1/renew", `{"lease_id":%q}`, id),
		s.post("/v1/claim", `{"lease_id":%q,"resource":"staging","seen":%q}`, id, revision),
		s.post("/v1/events", `{"lease_id":%q,"resource":"staging","type":"write","detail":"deployed"}`, id),
		s.post("/v1/check", `{"resource":"staging","token":%s,"secret":%q}`, token, secret),
		s.get("/v1/check?resource=staging&token="+token),
		s.get("/v1/authorize?resource=staging", "--header", api.TokenHeader+": "+token, "--header", api.SecretHeader+": "+secret),
		s.post("/v1/release", `{"lease_id":%q}`, id),
		s.get("/v1/state?resource=staging&holder=reader&seen="+revision).as("since a revision").saying("deployed"),
		s.get("/v1/state?resource=staging&holder=reader&within_ms=3600000").as("the last hour"),
		s.get("/v1/leases").saying("issue:"), s.get("/v1/leases?holder=nobody").as("one holder"),
		s.get("/v1/events"), s.get("/v1/events?resource=staging&tail=true&limit=20").as("one resource"),
		s.get("/v1/namespaces"), s.get("/v1/whoami"), s.post("/v1/floor", `{"token":%s}`, token),
		s.get("/healthz"), s.get("/readyz"), s.get("/metrics"), s.get("/openapi.yaml"),
	)
	_, linked, _ := strings.Cut(s.time(single, s.get("/")), "assets/")
	asset, _, _ := strings.Cut(linked, `"`)
	s.time(single, s.get("/assets/"+asset).running("GET /assets/{file}"))

	s.do(s.post("/v1/acquire", `{"resource":"task:stuck","holder":"stuck"}`))
	s.time(single, s.post("/v1/revoke", `{"resource":"task:stuck","reason":"stuck"}`))
}
