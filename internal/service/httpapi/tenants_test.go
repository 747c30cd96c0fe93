package httpapi_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/service/auth"
	"github.com/leasefence/leasefence/internal/service/server"
)

// nameList is a JSON array of n names, each made from its number.
func nameList(n int, format string) []byte {
	names := make([]string, n)
	for i := range names {
		names[i] = fmt.Sprintf(format, i)
	}
	list, _ := json.Marshal(names)
	return list
}

func TestOnlyAGrantOrAFloorMakesANamespace(t *testing.T) {
	onBothStores(t, func(t *testing.T, r rig) {
		r.get("/v1/check?namespace=typo&resource=db&token=1").want(412, `"reason":"unknown"`)
		r.post("/v1/renew?namespace=typo", `{"lease_id":"x"}`).want(412)
		r.post("/v1/revoke?namespace=typo", `{"resource":"db","reason":"x"}`).want(200)
		r.post("/v1/acquire?namespace=real", `{"resource":"db","holder":"A"}`).want(200)
		r.await("/metrics", `lease_namespace="real"`)
		r.get("/v1/events?namespace=typo").want(200, `"events":[]`)
		if strings.Contains(r.get("/metrics").text, "typo") {
			t.Error("the namespace was made")
		}
	})
}

func TestAnIdleNamespaceIsNotSwept(t *testing.T) {
	onBothStores(t, func(t *testing.T, r rig) {
		sweeps := func() string { return regexp.MustCompile(`count\{op="sweep"\} \d+`).FindString(r.get("/metrics").text) }
		r.acquire("db", "A")
		// A slow machine only makes this take longer.
		for before, tries := "", 0; before != sweeps(); tries++ {
			if tries == 20 {
				t.Fatal("the sweeps go on")
			}
			before = sweeps()
			time.Sleep(1200 * time.Millisecond)
		}
		r.Advance(time.Hour)
		r.await("/metrics", "leasefence_lapses_total 1")
	})
}

func TestAKeyIsNoNamespace(t *testing.T) {
	const key = "lfk_CTGO6MRYKQMU6WGDWOO44727C7"
	r := start(t, func(cfg *server.Config) { cfg.LogLevel = "debug" })
	for _, pasted := range []string{key, strings.ToLower(key), strings.ToUpper(key), "team-" + key, "Bearer%20" + key} {
		said := r.post("/v1/acquire?namespace="+pasted, `{"resource":"db","holder":"A"}`).want(400, `"field":"namespace"`).text
		if strings.Contains(strings.ToUpper(said+r.Log()+r.get("/metrics").text), key[4:]) {
			t.Errorf("the key in %s was shown", pasted)
		}
	}
	r.post("/v1/acquire", `{"resource":%q,"holder":"A"}`, strings.ToLower(key)).want(400, "must stay secret")
	r.post("/v1/acquire?namespace=lfk_configuration", `{"resource":"db","holder":"A"}`).want(200)
}

func TestAScopedKeyLearnsNoNameOutsideItsScope(t *testing.T) {
	path := filepath.Join(t.TempDir(), "keys.yaml")
	wideKey := addKey(t, path, auth.Key{Name: "wide", Role: api.RoleAgent})
	narrowKey := addKey(t, path, auth.Key{Name: "narrow", Role: api.RoleAgent, Prefixes: []string{"team/a"}})
	r := start(t, func(cfg *server.Config) { cfg.KeysFile = path })
	wide, narrow := r.as(wideKey), r.as(narrowKey)
	both := as[api.Grant](wide.post("/v1/acquire", `{"resources":["team/a/x","team/b/x"],"holder":"both"}`))
	r.Advance(2 * time.Minute)
	neighbour := wide.acquire("team/b", "neighbour")
	wide.acquire("team/a/y", "A")
	wide.post("/v1/acquire", `{"resource":"team/c","holder":"B"}`).want(200)
	wide.wait(t.Context(), "team/b", "A")
	wide.wait(t.Context(), "team/c", "neighbour")

	said := narrow.get(fmt.Sprint("/v1/check?resource=team/a&token=", neighbour.Token)).want(412, "not_covered").text +
		narrow.get(fmt.Sprint("/v1/check?resource=team/a/x&token=", both.Token)).want(412, "superseded").text +
		narrow.post("/v1/acquire", `{"resource":"team/a/y","holder":"B","wait_ms":600000}`).want(409, "deadlock").text +
		narrow.get("/v1/events").want(200, "not_covered").text + narrow.get("/v1/state?resource=team/a/x").want(200).text
	if strings.Contains(said, "neighbour") {
		t.Errorf("it was told of its neighbour: %s", said)
	}
}

func TestAWaiterWhoseKeyIsWithdrawnIsNotGranted(t *testing.T) {
	path := filepath.Join(t.TempDir(), "keys.yaml")
	staying := addKey(t, path, auth.Key{Name: "staying", Role: api.RoleAgent})
	before, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	leaving := addKey(t, path, auth.Key{Name: "leaving", Role: api.RoleAgent})
	r := start(t, func(cfg *server.Config) { cfg.KeysFile = path }).as(staying)
	a := r.acquire("db", "A")
	b, c := r.as(leaving).wait(t.Context(), "db", "B"), r.wait(t.Context(), "db", "C")
	if err := os.WriteFile(path, before, 0o600); err != nil {
		t.Fatal(err)
	}
	r.as(leaving).await("/v1/leases", "UNAUTHORIZED")
	r.post("/v1/release", `{"lease_id":%q}`, a.LeaseID).want(200)
	(<-b).want(401)
	(<-c).want(200, `"holder":"C"`)
}

func TestACostlyRequestIsRefusedBeforeTheStore(t *testing.T) {
	r := start(t)
	for list, want := range map[string]string{
		string(nameList(256, "%d"+strings.Repeat("/a", 63))):                       "16384 segments in all; the limit is 4096",
		string(nameList(64, "%d"+strings.Repeat("/"+strings.Repeat("a", 30), 32))): "the limit is 524288",
		`[` + strings.Repeat(`"a",`, 250_000) + `"a"]`:                             "resources: there are more than 256",
	} {
		r.post("/v1/acquire", `{"holder":"A","resources":%s}`, list).want(400, want)
	}
	r.post("/v1/acquire", `{"holder":"A","resources":%s}`, nameList(256, "services/billing/src/main/java/com/example/billing/invoice/File%d.java")).want(200)
}

func TestPagesAndLogLinesAreBoundedInBytes(t *testing.T) {
	onBothStores(t, func(t *testing.T, r rig) {
		grant := as[api.Grant](r.post("/v1/acquire", `{"holder":"A","resources":%s}`, nameList(256, "%d"+strings.Repeat("x", 1000))))
		r.post("/v1/release", `{"lease_id":%q}`, grant.LeaseID).want(200)
		const retries = 18
		for range retries {
			r.post("/v1/renew", `{"lease_id":%q}`, grant.LeaseID).want(412)
		}
		events := 0
		for page := (api.EventPage{More: true, Next: "0"}); page.More; events += len(page.Events) {
			got := r.get("/v1/events?limit=1000&after=" + page.Next)
			if page = as[api.EventPage](got); len(got.text) > 3<<20 {
				t.Fatalf("a page has %d bytes", len(got.text))
			}
		}
		if events != retries+2 || len(r.Log()) > retries*5000 {
			t.Errorf("there were %d events, and %d bytes of log", events, len(r.Log()))
		}
	})
}

func TestALargeRevokeEndsAllAndSparesTheWaiter(t *testing.T) {
	onBothStores(t, func(t *testing.T, r rig) {
		const leases = 300
		c := r.Client()
		for i := range leases {
			if _, err := c.Acquire(t.Context(), api.AcquireRequest{Resource: fmt.Sprint("src/", i), Holder: "A", TTLMs: 600_000}); err != nil {
				t.Fatal(err)
			}
		}
		next := r.wait(t.Context(), "src/0", "B")
		if ended := as[api.LeaseList](r.post("/v1/revoke", `{"resource":"src","reason":"stuck"}`)).Leases; len(ended) != leases {
			t.Errorf("it ended %d", len(ended))
		}
		(<-next).want(200)
		if left := as[api.LeaseList](r.get("/v1/leases")).Leases; len(left) != 1 || left[0].Holder != "B" {
			t.Errorf("there remain %+v", left)
		}
	})
}

func TestACrowdHasItsPlacesKeptForIt(t *testing.T) {
	onBothStores(t, func(t *testing.T, r rig) {
		first := r.acquire("src", "first")
		var waiters sync.WaitGroup
		const crowd = 8
		for i := range crowd {
			waiters.Go(func() {
				got := r.post("/v1/acquire", `{"holder":"%d","wait_ms":600000,"resources":%s}`, i, nameList(256, "src/pkg/file%d.go"))
				var grant api.Grant
				if json.Unmarshal([]byte(got.text), &grant) != nil || r.post("/v1/release", `{"lease_id":%q}`, grant.LeaseID).status != 200 {
					t.Errorf("a waiter got %.300s", got.text)
				}
			})
		}
		r.await("/metrics", fmt.Sprint(`leasefence_waiters{lease_namespace="default"} `, crowd))
		r.await("/metrics", `op="stay"`)
		r.post("/v1/release", `{"lease_id":%q}`, first.LeaseID).want(200)
		waiters.Wait()
	})
}

func TestATokenAboveTheHighestFloorSoonIsAFloor(t *testing.T) {
	r := start(t)
	refusal := r.post("/v1/floor", `{"token":%d}`, api.MaxToken).want(400)
	r.post("/v1/floor", `{"token":%s}`, regexp.MustCompile(`highest floor is (\d+)`).FindStringSubmatch(refusal.text)[1]).want(200)
	sealed := r.acquire("db", "A").Token
	time.Sleep(2 * time.Millisecond)
	start(t).post("/v1/floor", `{"token":%d}`, sealed).want(200)
}
