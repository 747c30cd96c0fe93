package httpapi_test

import (
	"context"
	"net/http"
	"testing"
	"time"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/service/server"
)

func TestAWaiterIsGrantedInsideTheRelease(t *testing.T) {
	onBothStores(t, func(t *testing.T, r rig) {
		a := r.acquire("db", "A")
		b, c := r.wait(t.Context(), "db", "B"), r.wait(t.Context(), "db/x", "C")
		r.await("/metrics", `leasefence_waiters{lease_namespace="default"} 2`)
		r.await("/metrics", `leasefence_live_leases{lease_namespace="default"} 1`)
		released := as[api.Lease](r.post("/v1/release", `{"lease_id":%q,"note":"yours"}`, a.LeaseID))
		grant := as[api.Grant](<-b)
		if !grant.GrantedAt.Equal(released.AsOf) || grant.ExpiresAt.Sub(grant.GrantedAt) != time.Minute || grant.Previous[0].Note != "yours" {
			t.Fatalf("released at %s, and B got %+v", released.AsOf, grant)
		}
		r.post("/v1/revoke", `{"resource":"db","reason":"stuck"}`).want(200)
		(<-c).want(200, `"holder":"C"`, `"state":"revoked"`)
	})
}

func TestALeaseLapsesThoughNoRequestTouchesIt(t *testing.T) {
	onBothStores(t, func(t *testing.T, r rig) {
		a := as[api.Grant](r.post("/v1/acquire?namespace=quiet", `{"resource":"db","holder":"A","ttl_ms":100}`))
		r.await("/metrics", "leasefence_lapses_total 1")
		events := as[api.EventPage](r.get("/v1/events?namespace=quiet&type=expire")).Events
		if len(events) != 1 || !events[0].At.Equal(a.ExpiresAt) || !events[0].RenewedAt.Equal(a.GrantedAt) {
			t.Fatalf("the lease was %+v, and the events are %+v", a.Lease, events)
		}
		r.post("/v1/acquire", `{"resource":"db","holder":"A","ttl_ms":300}`).want(200)
		r.post("/v1/acquire", `{"resource":"db","holder":"B","wait_ms":60000}`).want(200, `"state":"superseded"`)
	})
}

func TestAWaitThatRunsOutIsHeldAndLeavesTheQueue(t *testing.T) {
	r := start(t)
	r.acquire("db", "A")
	r.post("/v1/acquire", `{"resource":"db","holder":"B","wait_ms":50}`).want(409, `"code":"HELD"`, `"holder":"A"`)
	r.get("/v1/state?resource=db").want(200, `"waiters":[]`)
}

func TestAWaiterThatHangsUpLosesItsPlace(t *testing.T) {
	onBothStores(t, func(t *testing.T, r rig) {
		a := r.acquire("db", "A")
		ctx, hangUp := context.WithCancel(t.Context())
		gone, c := r.wait(ctx, "db", "B"), r.wait(t.Context(), "db", "C")
		hangUp()
		<-gone
		r.post("/v1/release", `{"lease_id":%q}`, a.LeaseID).want(200)
		(<-c).want(200, `"holder":"C"`)
	})
}

func TestAWaitOutlastsTheTimeoutsForSlowClients(t *testing.T) {
	const short = time.Second
	r := start(t, func(cfg *server.Config) { cfg.ReadTimeout, cfg.WriteTimeout = short, short })
	r.acquire("db", "A")
	r.post("/v1/acquire", `{"resource":"db","holder":"B","wait_ms":%d}`, 2*short.Milliseconds()).want(409)
}

func TestAGracefulStopAnswersWaitersAndKeepsLeases(t *testing.T) {
	r := start(t)
	a := r.acquire("db", "A")
	b := r.wait(t.Context(), "db", "B")
	r.Restart()
	(<-b).want(503, `"code":"UNAVAILABLE"`, "stopping")
	http.DefaultClient.CloseIdleConnections()
	r.post("/v1/renew", `{"lease_id":%q}`, a.LeaseID).want(200, `"resumed":false`)
}
