package httpapi_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/getkin/kin-openapi/openapi3filter"
	"github.com/getkin/kin-openapi/routers"
	"github.com/getkin/kin-openapi/routers/legacy"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/service/server"
	"github.com/leasefence/leasefence/internal/testkit"
	"github.com/leasefence/leasefence/internal/testkit/testredis"
	"github.com/leasefence/leasefence/internal/testkit/testserver"
)

var description = sync.OnceValues(func() (*openapi3.T, routers.Router) {
	doc, err := openapi3.NewLoader().LoadFromData([]byte(api.OpenAPI))
	if err != nil {
		panic(err)
	}
	router, err := legacy.NewRouter(doc)
	if err != nil {
		panic(err)
	}
	return doc, router
})

// rig calls a real server as curl would, and holds every reply, and every
// request that succeeds, against openapi.yaml.
type rig struct {
	*testserver.Server
	t *testing.T
	// described has the operations that have succeeded.
	described *sync.Map
	header    http.Header
	// sloppy is set for a request that is accepted though the description forbids it.
	sloppy bool
}

func start(t *testing.T, adjust ...func(*server.Config)) rig {
	t.Helper()
	return rig{Server: testserver.Start(t, adjust...), t: t, described: new(sync.Map), header: http.Header{}}
}

func onBothStores(t *testing.T, test func(*testing.T, rig)) {
	t.Run("embedded", func(t *testing.T) {
		t.Parallel()
		test(t, start(t))
	})
	t.Run("redis", func(t *testing.T) {
		t.Parallel()
		url := testredis.Start(t).URL()
		test(t, start(t, func(cfg *server.Config) { cfg.Redis = url }))
	})
}

func (r rig) with(name, value string) rig {
	r.header = r.header.Clone()
	r.header.Set(name, value)
	return r
}

type reply struct {
	t      *testing.T
	status int
	header http.Header
	text   string
}

func (r rig) get(path string) reply { return r.call(r.t.Context(), http.MethodGet, path, "") }

func (r rig) post(path, format string, args ...any) reply {
	return r.call(r.t.Context(), http.MethodPost, path, fmt.Sprintf(format, args...))
}

func (r rig) request(ctx context.Context, method, path, body string) *http.Request {
	req, err := http.NewRequestWithContext(ctx, method, r.URL+path, strings.NewReader(body))
	if err != nil {
		panic(err)
	}
	maps.Copy(req.Header, r.header)
	if host := r.header.Get("Host"); host != "" {
		req.Host = host
	}
	return req
}

// call returns the status 0 if there was no reply.
func (r rig) call(ctx context.Context, method, path, body string) reply {
	resp, err := http.DefaultClient.Do(r.request(ctx, method, path, body))
	if err != nil {
		return reply{t: r.t, text: err.Error()}
	}
	defer func() { _ = resp.Body.Close() }()
	text, err := io.ReadAll(resp.Body)
	if err != nil {
		return reply{t: r.t, text: err.Error()}
	}
	if err := r.conforms(r.request(ctx, method, path, body), resp, text); err != nil {
		r.t.Errorf("%s %s and openapi.yaml disagree: %v", method, path, err)
	}
	return reply{r.t, resp.StatusCode, resp.Header, string(text)}
}

func (r rig) conforms(req *http.Request, resp *http.Response, body []byte) error {
	_, router := description()
	route, parameters, err := router.FindRoute(req)
	if err != nil {
		if resp.StatusCode == http.StatusOK {
			return err
		}
		return nil
	}
	req.Header.Set("Content-Type", "application/json")
	options := &openapi3filter.Options{AuthenticationFunc: openapi3filter.NoopAuthenticationFunc, IncludeResponseStatus: true}
	input := &openapi3filter.RequestValidationInput{Request: req, PathParams: parameters, Route: route, Options: options}
	if resp.StatusCode == http.StatusOK && !r.sloppy {
		r.described.Store(route.Operation.OperationID, true)
		if err := openapi3filter.ValidateRequest(req.Context(), input); err != nil {
			return err
		}
	}
	options.ExcludeResponseBody = !strings.Contains(resp.Header.Get("Content-Type"), "json")
	if err := openapi3filter.ValidateResponse(req.Context(), &openapi3filter.ResponseValidationInput{
		RequestValidationInput: input, Status: resp.StatusCode, Header: resp.Header, Body: io.NopCloser(bytes.NewReader(body)), Options: options,
	}); err != nil {
		return err
	}
	var value any
	if json.Unmarshal(body, &value) != nil {
		return nil //nolint:nilerr // a reply that is not JSON has no fields
	}
	response := route.Operation.Responses.Status(resp.StatusCode)
	if response == nil {
		response = route.Operation.Responses.Default()
	}
	return onlyDescribedFields(value, response.Value.Content.Get(resp.Header.Get("Content-Type")).Schema.Value)
}

// onlyDescribedFields is stricter than the description, which leaves replies
// open so that clients made from it accept the fields of later releases.
func onlyDescribedFields(value any, schema *openapi3.Schema) error {
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			if err := onlyDescribedFields(item, schema.Items.Value); err != nil {
				return err
			}
		}
	case map[string]any:
		described := properties(schema)
		for name, field := range value {
			if described[name] == nil {
				return fmt.Errorf("the field %q is not described", name)
			}
			if err := onlyDescribedFields(field, described[name].Value); err != nil {
				return err
			}
		}
	}
	return nil
}

func properties(schema *openapi3.Schema) openapi3.Schemas {
	all := openapi3.Schemas{}
	maps.Copy(all, schema.Properties)
	for _, part := range schema.AllOf {
		maps.Copy(all, properties(part.Value))
	}
	return all
}

// want checks the status, and that the body contains each piece.
func (r reply) want(status int, pieces ...string) reply {
	r.t.Helper()
	if r.status != status {
		r.t.Fatalf("got %d, want %d: %.600s", r.status, status, r.text)
	}
	for _, piece := range pieces {
		if !strings.Contains(r.text, piece) {
			r.t.Fatalf("the reply lacks %s: %.2000s", piece, r.text)
		}
	}
	return r
}

func as[T any](r reply) (value T) {
	r.t.Helper()
	if err := json.Unmarshal([]byte(r.want(http.StatusOK).text), &value); err != nil {
		r.t.Fatal(err)
	}
	return value
}

// acquire takes a lease that outlasts any test.
func (r rig) acquire(resource, holder string) api.Grant {
	r.t.Helper()
	return as[api.Grant](r.post("/v1/acquire", `{"resource":%q,"holder":%q,"ttl_ms":600000}`, resource, holder))
}

// wait starts an acquire that waits, and returns once it is in the queue.
func (r rig) wait(ctx context.Context, resource, holder string) <-chan reply {
	r.t.Helper()
	answer := make(chan reply, 1)
	go func() {
		answer <- r.call(ctx, http.MethodPost, "/v1/acquire", fmt.Sprintf(`{"resource":%q,"holder":%q,"wait_ms":600000}`, resource, holder))
	}()
	r.await("/v1/state?resource="+resource, fmt.Sprintf(`"holder":%q,"purpose":"","since"`, holder))
	return answer
}

// await polls a path until its reply contains a piece.
func (r rig) await(path, piece string) {
	r.t.Helper()
	testkit.Eventually(r.t, piece+" in "+path, func() bool { return strings.Contains(r.get(path).text, piece) })
}
