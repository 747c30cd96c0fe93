package httpapi_test

import (
	"testing"

	"github.com/leasefence/leasefence/api"
)

func TestAHolderReportsTheRefusalOfAnEarlierTokenAsThatHolders(t *testing.T) {
	r := start(t)
	elsewhere, earlier := r.acquire("docs", "C"), r.acquire("db", "A")
	r.post("/v1/revoke", `{"resource":"db","reason":"stuck"}`).want(200)
	own := r.acquire("db", "B")
	report := func(kind string, token api.Token) reply {
		return r.post("/v1/events", `{"lease_id":%q,"resource":"db","type":%q,"token":%d}`, own.LeaseID, kind, token)
	}
	for token, holder := range map[api.Token]string{earlier.Token: "A", elsewhere.Token: "", 0: ""} {
		if e := as[api.Event](report("fenced", token).want(200)); e.Token != token || e.Holder != holder {
			t.Errorf("token %d is recorded as %+v", token, e)
		}
	}
	report("write", earlier.Token).want(400, "token")
	report("fenced", own.Token).want(400, "token")
}
