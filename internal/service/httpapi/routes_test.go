package httpapi_test

import (
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-chi/chi/v5"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/service/httpapi"
	"github.com/leasefence/leasefence/internal/service/metrics"
	"github.com/leasefence/leasefence/internal/service/server"
)

func TestTheIncidentOverHTTP(t *testing.T) { onBothStores(t, playIncident) }

func playIncident(t *testing.T, r rig) {
	a := as[api.Grant](r.post("/v1/acquire", `{"resources":["DB/migrations","git:feat"],"holder":"agent-A","ttl_ms":300000,"purpose":"0042"}`))
	r.post("/v1/claim", `{"lease_id":%q,"resource":"db/migrations/0042.sql","detail":"apply"}`, a.LeaseID).want(200, `"resumed":false`)
	r.post("/v1/events", `{"lease_id":%q,"resource":"db/migrations","type":"write","detail":"applied 0042"}`, a.LeaseID).want(200, `"type":"write"`)
	r.post("/v1/acquire", `{"resource":"db","holder":"agent-B"}`).want(409, `"code":"HELD"`, `"retryable":true`, `"holder":"agent-A"`)
	checkA := fmt.Sprintf("/v1/check?resource=db/migrations&token=%d", a.Token)
	r.get(checkA).want(200, `"resources":["DB/migrations","git:feat"]`, `"state":"held"`)

	r.Advance(6 * time.Minute)
	r.get(checkA).want(409, `"code":"LAPSED"`)
	r.post("/v1/renew", `{"lease_id":%q}`, a.LeaseID).want(200, `"resumed":true`)
	r.Advance(9 * time.Minute)
	r.get("/v1/leases").want(200, `"state":"lapsed"`)
	b := r.acquire("db/migrations", "agent-B")
	if p := b.Previous; b.Token <= a.Token || len(p) != 1 || p[0].Holder != "agent-A" || p[0].Purpose != "0042" || p[0].Writes[0].Detail != "applied 0042" {
		t.Fatalf("after token %d, B got %+v", a.Token, b)
	}

	fenced := []string{`"code":"FENCED"`, `"reason":"superseded"`, `"retryable":false`, `"message":"FENCED: `,
		fmt.Sprintf(`"token":%d,"current_token":%d,"current_holder":"agent-B"`, a.Token, b.Token)}
	r.get(checkA).want(412, fenced...)
	r.post("/v1/renew", `{"lease_id":%q,"ttl_ms":100}`, a.LeaseID).want(412, fenced...)
	r.post("/v1/release", `{"lease_id":%q}`, a.LeaseID).want(412, fenced...)
	r.post("/v1/acquire", `{"resource":"db","holder":"agent-A","if_last_token":%d}`, a.Token).want(412, fenced...)
	r.post("/v1/renew", `{"lease_id":"made up"}`).want(412, `"reason":"unknown"`)
	r.post("/v1/events", `{"lease_id":%q,"resource":"git:feat/x","type":"fenced","reason":"changed"}`, a.LeaseID).want(200, `"reason":"changed"`)

	r.post("/v1/check", `{"resource":"db/migrations","token":%d,"holder":"agent-B"}`, b.Token).want(200, `"ttl_ms":600000`)
	r.post("/v1/release", `{"lease_id":%q,"note":"0042 has the column"}`, b.LeaseID).want(200, `"state":"released"`)
	r.get("/v1/state?resource=db").want(200, `"leases":[]`, fmt.Sprintf(`"last_token":%d`, b.Token), "0042 has the column")
	r.post("/v1/floor", `{"token":8000000000000000}`).want(200, `"token":8000000000000000`)
	r.post("/v1/acquire", `{"resource":"db","holder":"agent-C"}`).want(200, `"token":8000000000000001`, `"note":"0042 has the column"`, `"ttl_ms":60000`)
	r.post("/v1/revoke", `{"resource":"db/x","reason":"stuck"}`).want(200, `"state":"revoked"`)
	r.get("/v1/leases?namespace=other").want(200, `"leases":[]`)

	var types []string
	for _, e := range as[api.EventPage](r.get("/v1/events?holder=agent-A")).Events {
		types = append(types, string(e.Type))
	}
	if got := strings.Join(types, " "); got != "grant claim write expire resume expire fenced fenced fenced fenced fenced" {
		t.Errorf("A's history is %s", got)
	}
	r.get("/metrics").want(200, "leasefence_grants_total 3", "leasefence_lapses_total 2", "leasefence_resumes_total 1",
		`leasefence_fenced_total{reason="superseded"} 4`, `leasefence_fenced_total{reason="changed"} 1`, `leasefence_refusals_total{code="HELD"} 1`,
		"leasefence_wait_seconds_count 3", "leasefence_hold_seconds_count 2", "leasefence_heartbeat_gap_seconds_count 2",
		`leasefence_request_duration_seconds_count{route="POST /v1/renew"} 3`, `leasefence_store_duration_seconds_count{op="claim"} 1`)
}

func TestEveryRouteIsDescribedAndTried(t *testing.T) {
	r := start(t)
	playIncident(t, r)
	r.post("/v1/backup", "").want(200)
	grant := r.acquire("invoices", "agent-A")
	proxy := r.with(api.TokenHeader, grant.Token.String())
	proxy.get("/v1/authorize?resource=invoices").want(403)
	proxy.with(api.SecretHeader, grant.Secret).get("/v1/authorize?resource=invoices").want(200)
	doc, _ := description()
	if err := doc.Validate(t.Context()); err != nil {
		t.Fatal(err)
	}
	for path, item := range doc.Paths.Map() {
		for method, operation := range item.Operations() {
			if _, tried := r.described.Load(operation.OperationID); !tried {
				r.call(t.Context(), method, strings.Replace(path, "{file}", "main.js", 1), "").want(200)
			}
		}
	}
	mux := httpapi.New(nil, httpapi.Config{}, metrics.New("test"), nil).(chi.Routes)
	if err := chi.Walk(mux, func(method, path string, _ http.Handler, _ ...func(http.Handler) http.Handler) error {
		if method == http.MethodHead {
			method = http.MethodGet
		}
		if item := doc.Paths.Value(path); item == nil || item.GetOperation(method) == nil {
			t.Errorf("%s %s is not in openapi.yaml", method, path)
		}
		return nil
	}); err != nil {
		t.Fatal(err)
	}
}

func TestRacingClientsGetOneGrantEachRound(t *testing.T) {
	onBothStores(t, func(t *testing.T, r rig) {
		var last api.Token
		for range 10 {
			replies := make([]reply, 32)
			var racers sync.WaitGroup
			for i := range replies {
				racers.Go(func() { replies[i] = r.post("/v1/acquire", `{"resource":"db","holder":"agent-%d"}`, i) })
			}
			racers.Wait()
			if replies = slices.DeleteFunc(replies, func(r reply) bool { return r.status == 409 }); len(replies) != 1 {
				t.Fatalf("%d replies were not HELD", len(replies))
			}
			grant := as[api.Grant](replies[0])
			if grant.Token <= last {
				t.Fatalf("token %d after %d", grant.Token, last)
			}
			last = grant.Token
			r.post("/v1/release", `{"lease_id":%q}`, grant.LeaseID).want(200)
		}
	})
}

func TestAHolderIsTheSameHoweverItsAccentIsTyped(t *testing.T) {
	onBothStores(t, func(_ *testing.T, r rig) {
		const composed, decomposed = "Zo\u00e9", "Zoe\u0301"
		r.acquire("db", decomposed)
		for _, name := range []string{composed, decomposed} {
			r.get("/v1/leases?holder="+url.QueryEscape(name)).want(200, `"holder":"`+composed+`"`)
		}
	})
}

func TestAnIdempotencyKeyRepeatsTheGrant(t *testing.T) {
	r := start(t)
	keyed := r.with("Idempotency-Key", "k1")
	first := keyed.acquire("db", "A")
	keyed.post("/v1/acquire", `{"holder":"A","resources":["./DB"],"ttl_ms":600000,"wait_ms":5}`).want(200, first.LeaseID)
	keyed.post("/v1/acquire", `{"resource":"db","holder":"B","ttl_ms":600000}`).want(400, "Idempotency-Key", "another body")
	r.post("/v1/acquire", `{"resource":"db","holder":"A","ttl_ms":600000}`).want(409)
	r.Restart()
	http.DefaultClient.CloseIdleConnections()
	keyed.post("/v1/acquire", `{"resource":"db","holder":"A","ttl_ms":600000}`).want(200, first.LeaseID)
	r.post("/v1/release", `{"lease_id":%q}`, first.LeaseID).want(200)
	keyed.post("/v1/acquire", `{"resource":"db","holder":"A","ttl_ms":600000}`).want(412, `"reason":"released"`)
}

func TestPagesJoinUpWithoutGapsOrRepeats(t *testing.T) {
	onBothStores(t, func(t *testing.T, r rig) {
		var want []api.Token
		c := r.Client()
		for i := range 300 {
			grant, err := c.Acquire(t.Context(), api.AcquireRequest{
				Resources: []string{fmt.Sprintf("src/%03d", i), fmt.Sprint("z/", i)}, Holder: fmt.Sprint("agent-", i%40), TTLMs: 3_600_000,
			})
			if err != nil {
				t.Fatal(err)
			}
			if i%40 == 39 {
				want = append(want, grant.Token)
			}
		}
		var leases, events []api.Token
		for after, more := "", true; more; more = after != "" {
			page := as[api.LeaseList](r.get("/v1/leases?holder=agent-39&limit=3" + optional("after", after)))
			for _, l := range page.Leases {
				leases = append(leases, l.Token)
			}
			after = page.Next
		}
		for page := (api.EventPage{More: true}); page.More; {
			page = as[api.EventPage](r.get("/v1/events?holder=agent-39&resource=src&type=grant&limit=3" + optional("after", page.Next)))
			for _, e := range page.Events {
				events = append(events, e.Token)
			}
		}
		if !slices.Equal(leases, want) || !slices.Equal(events, want) {
			t.Fatalf("want %v\nleases %v\nevents %v", want, leases, events)
		}
		tail := as[api.EventPage](r.get("/v1/events?holder=agent-39&tail=true&limit=2"))
		if len(tail.Events) != 2 || tail.Events[0].Token != want[5] || tail.Events[1].Token != want[6] {
			t.Fatalf("the tail is %+v", tail.Events)
		}

		r.Advance(time.Minute)
		late := r.acquire("late", "A")
		for _, query := range []string{"after=" + tail.Next, "since=" + url.QueryEscape(late.GrantedAt.Format(time.RFC3339Nano))} {
			if page := as[api.EventPage](r.get("/v1/events?" + query)); len(page.Events) != 1 || page.Events[0].Token != late.Token {
				t.Errorf("%s: %+v", query, page.Events)
			}
		}
	})
}

func optional(name, value string) string {
	if value == "" {
		return ""
	}
	return "&" + name + "=" + value
}

func TestOnlyTheGrantShowsALeaseID(t *testing.T) {
	keys, secrets := keysFile(t, "admin", "admin")
	r := start(t, keys, func(cfg *server.Config) { cfg.LogLevel = "debug" }).with("Authorization", "Bearer "+secrets[0])
	a := r.acquire("db", "agent-A")
	careless := "my lease is " + a.LeaseID + " and my key " + secrets[0]
	shown := []string{
		r.post("/v1/claim", `{"lease_id":%q,"resource":"db","detail":%q}`, a.LeaseID, careless).want(200).text,
		r.post("/v1/events", `{"lease_id":%q,"resource":"db","type":"write","detail":%q}`, a.LeaseID, careless).want(200).text,
		r.post("/v1/acquire", `{"resource":"db","holder":"agent-B"}`).want(409).text,
		r.post("/v1/renew", `{%q:1}`, a.LeaseID).want(400).text,
		r.get("/v1/check?resource=db&token=" + a.LeaseID).want(400).text,
		r.get("/v1/check?token=1&resource=" + a.LeaseID).want(400).text,
		r.get("/v1/check?token=1&resource=db&holder=" + a.LeaseID).want(400).text,
		r.get("/v1/leases").want(200).text,
		r.post("/v1/release", `{"lease_id":%q,"note":%q}`, a.LeaseID, careless).want(200).text,
		r.post("/v1/renew", `{"lease_id":%q}`, a.LeaseID).want(412).text,
		r.post("/v1/acquire", `{"resource":"db","holder":"agent-B"}`).want(200, "my lease is").text,
		r.get("/v1/state?resource=db").want(200).text,
		r.get("/v1/events").want(200, `"key":"admin"`).text,
		r.get("/metrics").want(200).text,
		r.Log(),
	}
	const enough = 16
	for _, text := range shown {
		for _, secret := range []string{a.LeaseID, secrets[0]} {
			if secret = secret[strings.LastIndex(secret, "_")+1:]; strings.Contains(text, secret[:enough]) {
				t.Errorf("a secret shows in: %s", text)
			}
		}
	}
	if !strings.Contains(r.Log(), "msg=fenced namespace=default resources=[db] holder=agent-A") {
		t.Errorf("the log lacks the refusal:\n%s", r.Log())
	}
	if label := regexp.MustCompile(`="(db|agent-.|admin)"`).FindString(r.get("/metrics").text); label != "" {
		t.Errorf("a metric has the label %s", label)
	}
}

func TestRoutesThatNeedNoKeyAnswerHEAD(t *testing.T) {
	r := start(t)
	for path, want := range map[string]int{"/healthz": 200, "/readyz": 200, "/metrics": 200, "/openapi.yaml": 200, "/": 200, "/v1/events": 405} {
		resp, err := http.DefaultClient.Do(r.request(t.Context(), http.MethodHead, path, ""))
		if err != nil {
			t.Fatal(err)
		}
		_ = resp.Body.Close()
		if resp.StatusCode != want {
			t.Errorf("%s: got %d, want %d", path, resp.StatusCode, want)
		}
	}
}
