// Package httpapi is the service over HTTP: routes, decoding, who may call, and
// how many at once. The rules about leases are all behind internal/service.
package httpapi

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"github.com/go-chi/chi/v5"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/service"
	"github.com/leasefence/leasefence/internal/service/auth"
	"github.com/leasefence/leasefence/internal/service/httpapi/web"
	"github.com/leasefence/leasefence/internal/service/metrics"
)

// Config is how the API is exposed.
type Config struct {
	Version string
	// Keys is nil if every caller is let in.
	Keys *auth.Ring
	// AllowedHosts are the names, beside localhost, by which a service without
	// keys may be called.
	AllowedHosts []string
	MaxBodyBytes int
	// MaxResources is the longest list that a body can rightly have.
	MaxResources int
	// MaxInFlight counts the requests that are neither waiting nor streams.
	MaxInFlight, MaxWaiting, MaxStreams int
	// WriteTimeout is how long a client may take over one reply or event.
	WriteTimeout time.Duration
}

type handler struct {
	Config
	service *service.Service
	metrics *metrics.Metrics
	log     *slog.Logger

	inFlight, waiting, streams gate
	// largeBodies has a place for each that is being read and decoded.
	largeBodies chan struct{}
}

// New returns the handler of every route.
func New(svc *service.Service, cfg Config, m *metrics.Metrics, log *slog.Logger) http.Handler {
	h := &handler{
		Config: cfg, service: svc, metrics: m, log: log, largeBodies: make(chan struct{}, maxLargeBodies),
		inFlight: gate{limit: cfg.MaxInFlight, what: "requests in flight", setting: "limits.in_flight"},
		waiting:  gate{limit: cfg.MaxWaiting, what: "waiting requests", setting: "limits.waiting_requests"},
		streams:  gate{limit: cfg.MaxStreams, what: "event streams", setting: "limits.streams"},
	}
	mux := chi.NewRouter()
	for _, rt := range h.routes() {
		mux.Method(rt.method, rt.path, h.serve(rt))
	}
	// Monitors and load balancers often probe with HEAD.
	public := func(path string, serve http.HandlerFunc) {
		mux.Get(path, serve)
		mux.Head(path, serve)
	}
	public("/healthz", func(w http.ResponseWriter, _ *http.Request) { h.reply(w, h.health(), nil) })
	public("/readyz", h.ready)
	public("/metrics", m.Handler().ServeHTTP)
	public("/openapi.yaml", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/yaml")
		_, _ = io.WriteString(w, api.OpenAPI)
	})
	mux.NotFound(func(w http.ResponseWriter, r *http.Request) {
		h.refuse(w, api.Errorf(api.CodeInvalid, "there is no route %.100q; /openapi.yaml lists them", r.URL.Path).WithStatus(http.StatusNotFound))
	})
	page := web.Handler(mux.NotFoundHandler())
	public("/", page.ServeHTTP)
	public("/assets/{file}", page.ServeHTTP)
	anyMethod := h.authorizeRoute()
	authorize := h.serve(anyMethod)
	mux.MethodNotAllowed(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == anyMethod.path {
			authorize(w, r)
			return
		}
		var allowed []string
		for _, method := range []string{http.MethodGet, http.MethodHead, http.MethodPost} {
			if mux.Match(chi.NewRouteContext(), method, r.URL.Path) {
				allowed = append(allowed, method)
			}
		}
		w.Header().Set("Allow", strings.Join(allowed, ", "))
		h.refuse(w, api.Errorf(api.CodeInvalid, "%.100q takes %s, not %.20s", r.URL.Path, strings.Join(allowed, " or "), r.Method).
			WithStatus(http.StatusMethodNotAllowed))
	})
	return mux
}

// route is one /v1 route. All of them are served by handler.serve.
type route struct {
	method, path string
	role         api.Role
	// parameters are those of the query, beside namespace.
	parameters []string
	// handle returns the reply, or nil if it has written one itself.
	handle func(c *call) (any, error)
}

// call is one request that has been let in.
type call struct {
	w      http.ResponseWriter
	r      *http.Request
	ctx    context.Context
	query  url.Values
	key    *auth.Key
	caller service.Caller
	// gate is the one in which the request has its place.
	gate *gate
}

func (h *handler) serve(rt route) http.HandlerFunc {
	latency := h.metrics.Requests.WithLabelValues(rt.method + " " + rt.path)
	return func(w http.ResponseWriter, r *http.Request) {
		began := time.Now()
		c := &call{w: w, r: r, ctx: r.Context()}
		defer h.finish(c)
		err := h.checkAccess(c, rt)
		var reply any
		if err == nil {
			reply, err = rt.handle(c)
		}
		h.reply(w, reply, err)
		if c.gate == nil || c.gate == &h.inFlight {
			latency.Observe(time.Since(began).Seconds())
		}
	}
}

// finish gives up the call's place, and answers for a handler that panicked.
func (h *handler) finish(c *call) {
	c.gate.leave()
	if caught := recover(); caught != nil {
		h.log.Error("a request panicked", "path", c.r.URL.Path, "panic", caught, "stack", string(debug.Stack()))
		h.reply(c.w, nil, errors.New("the server failed; its log has the cause"))
	}
}

func (h *handler) health() api.Health { return api.Health{Status: "ok", Version: h.Version} }

func (h *handler) ready(w http.ResponseWriter, r *http.Request) {
	store, err := h.service.Ready(r.Context())
	if h.Keys != nil && h.Keys.Stale() {
		// Anyone may ask, so the cause, which can quote the file, is left to the log.
		store.Warnings = append(slices.Clip(store.Warnings), auth.StaleKeys+"; the log says why")
	}
	h.reply(w, api.Readiness{Health: h.health(), Store: store.Kind, Warnings: store.Warnings}, err)
}
