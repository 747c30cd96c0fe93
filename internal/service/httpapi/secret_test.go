package httpapi_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/leasefence/leasefence/api"
)

func TestTheSecretIsDerivedAsHoldersHaveAlwaysDerivedIt(t *testing.T) {
	const want = "41c948bcfd0bd115f0ecfe578b97a988a4afde6c0395801103eae38126ab93c2"
	if got := api.LeaseSecret("lfl_x_CTGO6MRYKQMU6WGDWOO44727C7"); got != want {
		t.Errorf("got %s", got)
	}
}

func TestACheckWithASecretProvesTheLease(t *testing.T) {
	onBothStores(t, func(t *testing.T, r rig) {
		check := func(token api.Token, secret string) reply {
			return r.post("/v1/check", `{"resource":"db","token":%d,"secret":%q}`, token, secret)
		}
		a := r.acquire("db", "agent-A")
		check(a.Token, a.Secret).want(200, `"holder":"agent-A"`)
		r.Advance(time.Hour)
		check(a.Token, a.Secret).want(409, `"code":"LAPSED"`)
		b := r.acquire("db", "agent-B")
		check(a.Token, a.Secret).want(412, `"reason":"superseded"`)
		check(b.Token, a.Secret).want(412, `"reason":"not_covered"`)
		check(a.Token, b.Secret).want(412, `"reason":"not_covered"`)
		check(b.Token, " ").want(412, `"reason":"not_covered"`)
		check(b.Token+1, b.Secret).want(412, `"reason":"unknown"`)
		check(b.Token, "").want(400, `"field":"secret"`)
		check(b.Token, b.Secret).want(200)
		r.get(fmt.Sprintf("/v1/check?resource=db&token=%d", b.Token)).want(200)
		r.post("/v1/renew", `{"lease_id":%q}`, b.Secret).want(412)
		r.post("/v1/release", `{"lease_id":%q}`, b.Secret).want(412)
		r.post("/v1/events", `{"lease_id":%q,"resource":"db","type":"read","detail":"as %s"}`, a.LeaseID, a.Secret).want(200, `"type":"read"`)

		if blamed := as[api.EventPage](r.get("/v1/events?type=fenced&holder=agent-B")).Events; len(blamed) != 0 {
			t.Errorf("refusals of others were put down to B: %+v", blamed)
		}
		for _, path := range []string{"/v1/events", "/v1/leases", "/v1/state?resource=db", "/v1/stats", "/metrics"} {
			if text := r.get(path).want(200).text; strings.Contains(text, a.Secret) || strings.Contains(text, b.Secret) {
				t.Errorf("%s shows a secret", path)
			}
		}
	})
}
