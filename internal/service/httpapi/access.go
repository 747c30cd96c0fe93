package httpapi

import (
	"net"
	"net/http"
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/service"
	"github.com/leasefence/leasefence/internal/service/auth"
)

// whoamiPath answers in any namespace, so that a key can find out where it may go.
const whoamiPath = "/v1/whoami"

var (
	// anyone is the key of every caller of a service that has no keys.
	anyone     = &auth.Key{Role: api.RoleAdmin}
	sameOrigin = http.NewCrossOriginProtection()
)

// checkAccess decides whether a request may go on, and fills in who is calling.
func (h *handler) checkAccess(c *call, rt route) (err error) {
	if err := h.checkBrowser(c.r); err != nil {
		return err
	}
	if c.key, err = h.authenticate(c.r); err != nil {
		return err
	}
	if c.query, err = parseQuery(c.r.URL.RawQuery, rt.parameters); err != nil {
		return err
	}
	namespace, err := api.ParseNamespace(c.query.Get("namespace"))
	switch {
	case err != nil:
		return api.Invalidf("namespace", "%v", err)
	case !c.key.Can(rt.role):
		return api.Errorf(api.CodeForbidden, "%s %s needs the %s role, and the API key %q has the %s role", rt.method, rt.path, rt.role, c.key.Name, c.key.Role)
	case !c.key.In(namespace) && rt.path != whoamiPath && rt.path != namespacesPath:
		return api.Errorf(api.CodeForbidden, "the API key %q is for the namespaces %q, not %q", c.key.Name, c.key.Namespaces, namespace)
	}
	c.caller = service.Caller{Namespace: namespace, Key: c.key.Name, Prefixes: c.key.Resources()}
	return c.enter(&h.inFlight)
}

func (h *handler) authenticate(r *http.Request) (*auth.Key, error) {
	if h.Keys == nil {
		return anyone, nil
	}
	scheme, secret, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return nil, api.Errorf(api.CodeUnauthorized, "this service needs an API key: set LEASEFENCE_API_KEY, or send `Authorization: Bearer KEY`")
	}
	if key := h.Keys.Find(strings.TrimSpace(secret)); key != nil {
		return key, nil
	}
	return nil, api.Errorf(api.CodeUnauthorized, "the API key is not one that this service knows; it may have been withdrawn")
}

// withdrawn refuses a call that has outlasted its key, or the rights that it had.
func (h *handler) withdrawn(c *call) error {
	if key, _ := h.authenticate(c.r); key != c.key && !reflect.DeepEqual(key, c.key) {
		return api.Errorf(api.CodeUnauthorized, "the API key has been withdrawn or changed")
	}
	return nil
}

// checkBrowser keeps a web page from driving the service through its visitor's
// browser: from another origin, or from a name of its own that it has pointed
// at this address. A page has no API key, so the second matters only without keys.
func (h *handler) checkBrowser(r *http.Request) error {
	if len(r.Header["Origin"]) > 0 || len(r.Header["Sec-Fetch-Site"]) > 0 {
		// The check lets every GET pass, but a GET of /v1/check is recorded.
		asPost := *r
		asPost.Method = http.MethodPost
		if sameOrigin.Check(&asPost) != nil {
			return api.Errorf(api.CodeForbidden, "the request came from a web page of another origin")
		}
	}
	if h.Keys != nil {
		return nil
	}
	host, _, err := net.SplitHostPort(r.Host)
	if err != nil {
		host = strings.Trim(r.Host, "[]")
	}
	if _, err := netip.ParseAddr(host); err == nil || host == "" || strings.EqualFold(host, "localhost") ||
		slices.ContainsFunc(h.AllowedHosts, func(allowed string) bool { return strings.EqualFold(allowed, host) }) {
		return nil
	}
	return api.Errorf(api.CodeForbidden, "a service without API keys answers only to localhost and IP addresses, not to %.100q; add that name to allowed_hosts, or use keys", host)
}

func whoami(c *call) (any, error) { return c.key.Identity(), nil }

// gate caps the requests of one kind. Waits and streams have their own, so that
// they cannot crowd out the release that they are waiting for.
type gate struct {
	limit         int
	what, setting string
	inside        atomic.Int64
}

// enter moves a call from its gate into another, or refuses it at once.
func (c *call) enter(g *gate) error {
	if g.inside.Add(1) > int64(g.limit) {
		g.leave()
		return api.Errorf(api.CodeOverloaded, "this server has %d %s, which is all that %s allows", g.limit, g.what, g.setting)
	}
	c.gate.leave()
	c.gate = g
	return nil
}

func (g *gate) leave() {
	if g != nil {
		g.inside.Add(-1)
	}
}
