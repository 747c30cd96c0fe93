package httpapi_test

import (
	"bytes"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/service"
	"github.com/leasefence/leasefence/internal/service/httpapi"
	"github.com/leasefence/leasefence/internal/service/metrics"
	"github.com/leasefence/leasefence/internal/service/store/embedded"
	"github.com/leasefence/leasefence/internal/service/store/storetest"
)

const opening = `{"resource":"db","holder":"A"`

var badRequests = []struct{ path, body, want string }{
	{"/v1/acquire", "", "body: it must be a JSON object"},
	{"/v1/acquire", "resource=db&holder=A", "body: it must be a JSON object"},
	{"/v1/acquire", "null", "body: it must be a JSON object"},
	{"/v1/acquire", opening, "body: malformed JSON: it ends too soon"},
	{"/v1/acquire", opening + ",}", "body: malformed JSON at byte 29: remove the comma after the last item"},
	{"/v1/acquire", opening + " ,\r\n}", "at byte 30: remove the comma"},
	{"/v1/acquire", `{"holder":"A","resources":["a", ]}`, "at byte 30: remove the comma"},
	{"/v1/acquire", opening + `,,"purpose":"x"}`, "at byte 30: invalid character"},
	{"/v1/acquire", opening + "} {}", "body: malformed JSON at byte"},
	{"/v1/acquire", opening + `,"purpose":"` + "\xe9" + `"}`, "invalid UTF-8"},
	{"/v1/acquire", opening + `,"holder":"B"}`, "holder: it is given twice"},
	{"/v1/acquire", opening + `,"Holder":"B"}`, "Holder: it is given twice"},
	{"/v1/acquire", opening + `,"ttl":5000}`, "ttl: unknown field"},
	{"/v1/acquire", opening + `,"namespace":"x"}`, "?namespace=NAME"},
	{"/v1/acquire", opening + `,"ttl_ms":"5s"}`, "ttl_ms: it must be a whole number, not a string"},
	{"/v1/acquire", opening + `,"ttl_ms":1.5}`, "ttl_ms: it must be a whole number"},
	{"/v1/acquire", opening + `,"ttl_ms":0}`, "ttl_ms: 0 is too short"},
	{"/v1/acquire", opening + `,"ttl_ms":-1}`, "ttl_ms: it is shorter than the server's ttl.min, which is 100ms (100 ms)"},
	{"/v1/acquire", opening + `,"ttl_ms":9223372036854775807}`, "ttl_ms: it is longer than the server's ttl.max, which is 1h0m0s (3600000 ms)"},
	{"/v1/acquire", opening + `,"ttl_ms":99999999999999999999}`, "ttl_ms: the number is too large"},
	{"/v1/acquire", opening + `,"wait_ms":-5}`, "wait_ms: -5 is negative"},
	{"/v1/acquire", opening + `,"wait_ms":600001}`, "wait_ms: it is longer than the server's limits.wait, which is 10m0s (600000 ms)"},
	{"/v1/acquire", opening + `,"if_last_token":-1}`, `if_last_token: \"-1\" is not a token`},
	{"/v1/acquire", opening + `,"if_last_token":9007199254740992}`, "is not a token"},
	{"/v1/acquire", opening + `,"resources":["x"]}`, "not both"},
	{"/v1/acquire", opening + `,"purpose":"` + strings.Repeat("x", 4097) + `"}`, "purpose: it is 4097 bytes"},
	{"/v1/acquire", `{"resource":"db"}`, "holder: a name is required"},
	{"/v1/acquire", `{"resource":"db","holder":"a\u001bb"}`, "holder: it contains a control character"},
	{"/v1/acquire", `{"holder":"A"}`, "resource: a name is required"},
	{"/v1/acquire", `{"holder":"A","resource":["db"]}`, "resource: it must be a string, not an array"},
	{"/v1/acquire", `{"holder":"A","resources":"db"}`, "resources: it must be an array of strings, not a string"},
	{"/v1/acquire", `{"holder":"A","resources":[]}`, "resources: at least one"},
	{"/v1/acquire", `{"holder":"A","resources":["a",7]}`, "resources[1]: it must be a string, not a number"},
	{"/v1/acquire", `{"holder":"A","resources":["a","../b"]}`, "resources[1]: the name"},
	{"/v1/acquire", `{"holder":"A","resources":[` + strings.Repeat(`"a",`, 256) + `"a"]}`, "there are 257; the limit is 256"},
	{"/v1/acquire?namespace=a}b", opening + "}", "namespace: "},
	{"/v1/acquire?namspace=a", opening + "}", "namspace: unknown query parameter"},
	{"/v1/renew", `{}`, "lease_id: it is required"},
	{"/v1/renew", `{"token":1}`, "token: unknown field"},
	{"/v1/check", `{"resource":"db"}`, "token: it is required"},
	{"/v1/check", `{"resource":"db","token":1e3}`, "is not a token"},
	{"/v1/events", `{"lease_id":"x","resource":"db","type":"grant"}`, `type: \"grant\" is not`},
	{"/v1/revoke", `{"resource":"db"}`, "reason: it is required"},
	{"/v1/revoke", `{"resource":"db","reason":"x","token":0}`, "token: no lease has the token 0"},
	{"/v1/floor", `{}`, "token: it is required"},
	{"/v1/floor", `{"token":9007199254740991}`, "too few tokens"},
}

func TestBadInputIsInvalidAndChangesNothing(t *testing.T) {
	r := start(t)
	for _, c := range badRequests {
		r.post(c.path, "%s", c.body).want(400, `"code":"INVALID"`, c.want)
	}
	for query, want := range map[string]string{
		"/v1/check?resource=db":             "token: it is required",
		"/v1/check?resource=db&token=0x1":   "is not a token",
		"/v1/state":                         "resource: a name is required",
		"/v1/state?resource=a&resource=b":   "resource: it is given twice",
		"/v1/state?resource=%zz":            "query: ",
		"/v1/leases?limit=0":                "limit: ",
		"/v1/leases?limit=1001":             "limit: 1001 is outside",
		"/v1/leases?after=nonsense":         "after: ",
		"/v1/events?after=-1":               "after: ",
		"/v1/events?type=lapse":             `type: \"lapse\" is not one of`,
		"/v1/events?since=yesterday":        "since: ",
		"/v1/events?tail=10":                "tail: ",
		"/v1/events?resource=db&holdr=mine": "holdr: unknown query parameter",
	} {
		r.get(query).want(400, `"code":"INVALID"`, want)
	}
	r.post("/v1/acquire", `%s,"purpose":"%s"}`, opening, strings.Repeat("x", 1<<20)).want(413, `"code":"INVALID"`, "limit of 1048576 bytes")
	r.post("/v1/acquire", `%s,"purpose ":"x"}`, opening).want(400, "ends with a space")
	r.get("/v1/absent").want(404, `"code":"INVALID"`)
	if got := r.get("/v1/acquire").want(405, `"code":"INVALID"`).header; got.Get("Allow") != "POST" || got.Get("Content-Type") != "application/problem+json" {
		t.Errorf("the headers are %v", got)
	}
	r.get("/v1/events").want(200, `"events":[]`)
}

func TestBodiesAreReadAsPeopleSaveThem(t *testing.T) {
	r := start(t)
	token := r.acquire("café", "A").Token.String()
	r.post("/v1/check", `{"resource":"café","token":"%s"}`, token).want(200)
	r.sloppy = true
	clean := `{"resource":"café","token":` + token + "}"
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean + "\r\n")
	if err != nil {
		t.Fatal(err)
	}
	for _, body := range []string{
		"\ufeff" + clean, utf16, "\r\n " + strings.ReplaceAll(clean, ",", ",\r\n\t") + "\r\n",
		`{"Resource":" CAFE\u0301 ","TOKEN":` + token + `,"holder":null}`,
	} {
		r.with("Content-Type", "application/x-www-form-urlencoded").post("/v1/check", "%s", body).want(200, `"holder":"A"`)
	}
}

// Whatever a body holds, the answer is a considered one: never a crash, which
// shows as 503, and never an INVALID that names nothing.
func FuzzRequestBodies(f *testing.F) {
	paths := []string{"/v1/acquire", "/v1/renew", "/v1/release", "/v1/check", "/v1/claim", "/v1/events", "/v1/revoke", "/v1/floor"}
	for _, c := range badRequests {
		for i, path := range paths {
			if path == c.path && len(c.body) < 200 {
				f.Add(uint8(i), []byte(c.body))
			}
		}
	}
	f.Add(uint8(0), []byte(opening+`,"ttl_ms":100,"wait_ms":1,"purpose":"x","if_last_token":"0"}`))
	f.Add(uint8(4), []byte(`{"lease_id":"lfl_1_A","resource":"db","detail":"x"}`))
	st, err := embedded.Open(f.TempDir(), storetest.Options())
	if err != nil {
		f.Fatal(err)
	}
	m, log := metrics.New("fuzz"), slog.New(slog.DiscardHandler)
	svc := service.New(st, service.Limits{
		DefaultTTL: time.Second, MinTTL: time.Millisecond, MaxTTL: time.Hour, MaxWait: time.Millisecond, MaxResources: 256,
	}, m, log)
	f.Cleanup(func() {
		svc.Close()
		_ = st.Close()
	})
	handler := httpapi.New(svc, httpapi.Config{MaxBodyBytes: 1 << 20, MaxInFlight: 10, MaxWaiting: 10}, m, log)

	f.Fuzz(func(t *testing.T, route uint8, body []byte) {
		w := httptest.NewRecorder()
		handler.ServeHTTP(w, httptest.NewRequest(http.MethodPost, "http://localhost"+paths[int(route)%len(paths)], bytes.NewReader(body)))
		got := as[api.Error](reply{t: t, status: http.StatusOK, text: w.Body.String()})
		switch w.Code {
		case http.StatusOK, http.StatusConflict, http.StatusPreconditionFailed:
		case http.StatusBadRequest:
			if got.Field == "" || strings.HasSuffix(got.Detail, " ") || strings.Contains(got.Detail, "must be ,") || strings.HasSuffix(got.Detail, "<nil>") {
				t.Fatalf("INVALID names no cause: %s", w.Body)
			}
		default:
			t.Fatalf("%d: %s", w.Code, w.Body)
		}
	})
}
