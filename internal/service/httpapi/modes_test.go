package httpapi_test

import (
	"fmt"
	"sync"
	"testing"

	"github.com/leasefence/leasefence/api"
)

func TestSharedLeasesOverHTTP(t *testing.T) {
	onBothStores(t, func(t *testing.T, r rig) {
		const read = `{"resource":"db","holder":%q,"mode":"shared"}`
		a := as[api.Grant](r.with("Idempotency-Key", "k").post("/v1/acquire", read, "A").want(200, `"mode":"shared"`))
		r.with("Idempotency-Key", "k").post("/v1/acquire", `{"resource":"db","holder":"A"}`).want(400, "another body")
		b := as[api.Grant](r.post("/v1/acquire", read, "B"))
		r.post("/v1/check", `{"resource":"db","token":%d,"secret":%q}`, a.Token, a.Secret).want(412, `"reason":"read_only"`, "exclusive lease")
		r.post("/v1/claim", `{"lease_id":%q,"resource":"db"}`, a.LeaseID).want(412, `"reason":"read_only"`)
		writer := r.wait(t.Context(), "db", "W")
		r.post("/v1/acquire", read, "C").want(409, `\"W\" is ahead`)
		r.await("/metrics", `leasefence_shared_leases{lease_namespace="default"} 2`)
		r.post("/v1/release", `{"lease_id":%q}`, a.LeaseID).want(200)
		r.post("/v1/release", `{"lease_id":%q}`, b.LeaseID).want(200)
		(<-writer).want(200, `"mode":"exclusive"`, `"previous":[]`)
		r.get("/v1/events?holder=B").want(200, `"mode":"shared"`)
		r.get("/metrics").want(200, "leasefence_shared_grants_total 2", `leasefence_fenced_total{reason="read_only"} 2`)

		r.post("/v1/acquire", `{"resource":"db","holder":"A","mode":"read"}`).want(400, `"field":"mode"`)
		r.post("/v1/acquire", `{"resource":"db","any_of":["a"],"holder":"A"}`).want(400, `"field":"any_of"`)
		r.post("/v1/acquire", `{"any_of":[],"holder":"A"}`).want(400, `"field":"any_of"`)
		r.post("/v1/acquire", `{"any_of":["a",".."],"holder":"A"}`).want(400, `"field":"any_of[1]"`)
	})
}

func TestFiftyWaitersShareAPoolOfFive(t *testing.T) {
	onBothStores(t, func(t *testing.T, r rig) {
		const pool = `["db/1","db/2","db/3","db/4","db/5"]`
		all := as[api.Grant](r.post("/v1/acquire", `{"resources":%s,"holder":"first","ttl_ms":600000}`, pool))
		var waiters sync.WaitGroup
		for i := range 50 {
			waiters.Go(func() {
				c := r.Client()
				grant, err := c.Acquire(t.Context(), api.AcquireRequest{
					AnyOf: all.Resources, Holder: fmt.Sprint("agent-", i%20), TTLMs: 600_000, WaitMs: 600_000,
				})
				if err == nil {
					_, err = c.Release(t.Context(), api.ReleaseRequest{LeaseID: grant.LeaseID})
				}
				if err != nil {
					t.Error(err)
				}
			})
		}
		r.await("/metrics", `leasefence_waiters{lease_namespace="default"} 50`)
		r.get("/v1/state?resource=db/3").want(200, `"pool":true`)
		r.post("/v1/release", `{"lease_id":%q}`, all.LeaseID).want(200)
		waiters.Wait()

		// Each grant is made in the same step as the release that freed its member.
		freed, grants := map[string]api.Event{}, 0
		for _, e := range as[api.EventPage](r.get("/v1/events?limit=1000")).Events[1:] {
			if e.Type == api.EventRelease {
				for _, member := range e.Resources {
					freed[member] = e
				}
				continue
			}
			if release, free := freed[e.Resources[0]]; !free || !release.At.Equal(e.At) || len(e.Resources) != 1 || !e.Pool {
				t.Fatalf("%+v came after %+v", e, release)
			}
			delete(freed, e.Resources[0])
			grants++
		}
		if grants != 50 {
			t.Errorf("there were %d grants", grants)
		}
		r.get("/metrics").want(200, "leasefence_pool_grants_total 50")
	})
}

func TestADeadlockIsRefusedAtOnceAndNamed(t *testing.T) {
	onBothStores(t, func(t *testing.T, r rig) {
		r.acquire("x", "A")
		b := r.acquire("y", "B")
		a := r.wait(t.Context(), "y", "A")
		r.post("/v1/acquire", `{"resource":"x","holder":"B","wait_ms":600000}`).want(409, `"code":"HELD"`, `"reason":"deadlock"`,
			`\"B\" would wait for \"x\" behind \"A\", which waits for \"y\" behind \"B\"`)
		r.post("/v1/release", `{"lease_id":%q}`, b.LeaseID).want(200)
		(<-a).want(200)
		r.get("/metrics").want(200, "leasefence_deadlocks_total 1")
	})
}
