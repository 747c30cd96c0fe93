package httpapi_test

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/api/client"
	"github.com/leasefence/leasefence/internal/service/auth"
	"github.com/leasefence/leasefence/internal/service/server"
	"github.com/leasefence/leasefence/internal/testkit"
	"github.com/leasefence/leasefence/internal/testkit/testredis"
)

func (r rig) timeline(query string) (story api.Timeline) {
	r.t.Helper()
	got := r.get("/v1/timeline?" + query)
	got.want(200)
	if err := json.Unmarshal([]byte(got.text), &story); err != nil {
		r.t.Fatal(err)
	}
	return story
}

func TestTheTimelineTellsTheIncident(t *testing.T) {
	onBothStores(t, func(t *testing.T, r rig) {
		stale, err := r.Client().Acquire(t.Context(), api.AcquireRequest{Resource: "db", Holder: "A", TTLMs: 60_000})
		if err != nil {
			t.Fatal(err)
		}
		r.post("/v1/events", `{"lease_id":%q,"resource":"db","type":"write","detail":"applied 0042"}`, stale.LeaseID).want(200)
		first := r.timeline("")
		r.Advance(9 * time.Minute)
		r.post("/v1/acquire", `{"resource":"db","holder":"B","ttl_ms":3600000}`).want(200)
		r.post("/v1/renew", `{"lease_id":%q}`, stale.LeaseID).want(412)
		go r.post("/v1/acquire", `{"resource":"db/x","holder":"C","wait_ms":60000}`)
		testkit.Eventually(t, "a waiter", func() bool { return len(r.timeline("holder=B").Waiters) == 1 })

		var types []api.EventType
		for page := r.timeline("limit=2"); ; page = r.timeline("limit=2&spans=false&before=" + page.Earlier) {
			for _, e := range slices.Backward(page.Entries) {
				types = append(types, e.Type)
			}
			if page.Earlier == "" {
				break
			}
		}
		if got := fmt.Sprint(types); got != "[fenced silence grant expire write grant]" {
			t.Errorf("from the newest, the entries are %s", got)
		}
		story := r.timeline("after=" + first.LastEvent + "&seen=" + first.LastEvent)
		if a, b := story.Spans[0], story.Spans[1]; len(story.Entries) != 4 || story.Replaced || !story.KnownSince.IsZero() || !story.Entries[3].Unread ||
			a.Marks[0].Detail != "applied 0042" || len(a.Silences) != 1 || !slices.Equal(b.Supersedes, []api.Token{stale.Token}) {
			t.Errorf("got %+v", story)
		}
	})
}

func TestTheTimelineNamesABadParameter(t *testing.T) {
	r := start(t)
	for _, query := range []string{
		"until=soon", "until=2h&since=1h", "limit=10001", "offset=-1", "spans=some", "type=lapse", "type=grant&type=read",
		"before=17", "after=x", "seen=x", "resource=..", "text=" + strings.Repeat("a+", 17),
	} {
		field, _, _ := strings.Cut(query, "=")
		if got := r.get("/v1/timeline?" + query); got.status != 400 || !strings.Contains(got.text, `"field":"`+field+`"`) {
			t.Errorf("%s got %d %s", query, got.status, got.text)
		}
	}
}

func TestTheTimelineFollowsAHistoryThatIsTrimmedOrLost(t *testing.T) {
	redis := testredis.Start(t)
	r := start(t, func(cfg *server.Config) { cfg.Redis, cfg.MaxEvents = redis.URL(), 10 })
	grant := func(i int) int {
		return r.post("/v1/acquire", `{"resource":"file%d","holder":"A","ttl_ms":3600000}`, i).status
	}
	for i := range 30 {
		if grant(i); i%12 == 0 {
			r.timeline("")
		}
	}
	var story api.Timeline
	testkit.Eventually(t, "the history to be trimmed", func() bool { story = r.timeline(""); return len(story.Entries) == 10 })
	if len(story.Spans) != 30 || !story.KnownSince.Equal(story.Entries[0].At) {
		t.Errorf("it has %d spans, and is known since %v", len(story.Spans), story.KnownSince)
	}

	redis.Do("FLUSHALL")
	testkit.Eventually(t, "a grant after the loss", func() bool { return grant(99) == 200 })
	if after := r.timeline("text=file&seen=" + story.LastEvent); !after.Replaced || len(after.Entries) != 1 || len(after.Spans) != 1 {
		t.Errorf("after a loss of data it is %+v", after)
	}
}

func TestAKeyIsShownItsOwnNamespacesAndResources(t *testing.T) {
	keysFile := filepath.Join(t.TempDir(), "keys.yaml")
	add := func(key *auth.Key) string {
		secret, err := auth.Add(keysFile, key)
		if err != nil {
			t.Fatal(err)
		}
		return secret
	}
	admin := add(&auth.Key{Name: "admin", Role: api.RoleAdmin})
	reader := add(&auth.Key{Name: "reader", Role: api.RoleReader, Namespaces: []string{"shop", "unused"}, Prefixes: []string{"db"}})
	r := start(t, func(cfg *server.Config) { cfg.KeysFile = keysFile })
	for _, namespace := range []string{"shop", "billing"} {
		r.with("Authorization", "Bearer "+admin).post("/v1/acquire?namespace="+namespace, `{"resources":["db","docs"],"holder":"A"}`).want(200)
	}
	story, err := r.ClientWith(client.Config{APIKey: reader, Namespace: "shop"}).Timeline(t.Context(), api.TimelineQuery{})
	if err != nil || len(story.Entries) != 1 || !slices.Equal(story.Entries[0].Resources, []string{"db"}) {
		t.Errorf("the reader is told %+v (%v)", story, err)
	}
	r.with("Authorization", "Bearer "+reader).timeline("namespace=unused")
	for key, want := range map[string][]string{admin: {"billing", "shop"}, reader: {"shop"}} {
		if got, err := r.ClientWith(client.Config{APIKey: key}).Namespaces(t.Context()); err != nil || !slices.Equal(got.Namespaces, want) {
			t.Errorf("got %q (%v), want %q", got.Namespaces, err, want)
		}
	}
}
