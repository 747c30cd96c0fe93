package httpapi_test

import (
	"bufio"
	"encoding/json"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/service/server"
)

type stream struct {
	t     *testing.T
	lines *bufio.Scanner
}

func (r rig) follow(query string) stream {
	r.t.Helper()
	resp, err := http.DefaultClient.Do(r.with("Accept", "text/event-stream").request(r.t.Context(), http.MethodGet, "/v1/events"+query, ""))
	if err != nil {
		r.t.Fatal(err)
	}
	r.t.Cleanup(func() { _ = resp.Body.Close() })
	if resp.Header.Get("Content-Type") != "text/event-stream" {
		r.t.Fatalf("got %s, not a stream", resp.Status)
	}
	return stream{r.t, bufio.NewScanner(resp.Body)}
}

// next returns the next event, or the zero one if the stream has ended.
func (s stream) next() (event api.Event) {
	s.t.Helper()
	for id := ""; s.lines.Scan(); {
		switch field, value, _ := strings.Cut(s.lines.Text(), ": "); field {
		case "id":
			id = value
		case "data":
			if err := json.Unmarshal([]byte(value), &event); err != nil || event.ID != id {
				s.t.Fatalf("under the id %s: %s (%v)", id, value, err)
			}
			return event
		}
	}
	return event
}

func TestAStreamIsLiveAndResumesWhereItLeftOff(t *testing.T) {
	onBothStores(t, func(t *testing.T, r rig) {
		r.acquire("db/before", "A")
		live := r.follow("?resource=db")
		r.acquire("elsewhere", "A")
		r.post("/v1/acquire", `{"resource":"db/a","holder":"A","ttl_ms":600000,"purpose":"x\n\ndata: forged"}`).want(200)
		first := live.next()
		if first.Resources[0] != "db/a" || first.Detail != "x\n\ndata: forged" {
			t.Fatalf("the first event is %+v", first)
		}

		b := r.acquire("db/b", "B")
		resumed := r.with("Last-Event-ID", first.ID).follow("?resource=db&after=0")
		r.post("/v1/release", `{"lease_id":%q}`, b.LeaseID).want(200)
		for _, want := range []api.EventType{api.EventGrant, api.EventRelease} {
			if got := resumed.next(); got.Type != want || got.Token != b.Token {
				t.Fatalf("got %+v, want B's %s", got, want)
			}
		}
		if got := r.follow("?after=0").next(); got.Resources[0] != "db/before" {
			t.Fatalf("from the start, got %+v", got)
		}
	})
}

func TestAReaderThatStallsHoldsUpNobodyAndIsDropped(t *testing.T) {
	r := start(t, func(cfg *server.Config) { cfg.WriteTimeout = 2 * time.Second })
	a, c := r.acquire("db", "A"), r.Client()
	r.follow("")
	r.await("/metrics", "leasefence_streams 1")
	// Escaped, this is several times what the sockets between the two can hold.
	for range 1000 {
		if _, err := c.Claim(t.Context(), api.ClaimRequest{LeaseID: a.LeaseID, Resource: "db", Detail: strings.Repeat("\x01", 4096)}); err != nil {
			t.Fatal(err)
		}
	}
	r.await("/metrics", "leasefence_streams 0")
}
