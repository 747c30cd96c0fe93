package stats

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/service/lease"
)

const (
	start          = 1_000_000
	second, minute = 1000, 60_000
)

func resources(name string) []api.Resource { return []api.Resource{{Name: name, Key: name}} }

// event is about a lease with a TTL of 5m. Times count from its grant.
func event(token int, eventType api.EventType, at, renewed, maxGap int64) lease.Event {
	return lease.Event{
		Type: eventType, Token: api.Token(token), Resources: resources("db"), Holder: "agent-A",
		TTL: 5 * minute, GrantedAt: start, At: start + at, RenewedAt: start + renewed, MaxGap: maxGap,
	}
}

func compute(events []lease.Event, held ...*lease.Lease) api.Stats {
	return Compute(Input{
		Events: events, Held: held, Now: start + 120*minute, MinTTL: 100 * time.Millisecond, MaxTTL: time.Hour,
		Shown: func(api.Resource) bool { return true },
	})
}

// withGaps returns n leases that each had one gap, and were then released.
func withGaps(n int, gap func(i int) int64) (events []lease.Event) {
	for _, i := range rand.New(rand.NewPCG(1, 2)).Perm(n) {
		grant := event(i+1, api.EventGrant, 0, 0, 0)
		grant.Waited = int64(i + 1)
		events = append(events, grant, event(i+1, api.EventRelease, gap(i)+1, gap(i), gap(i)))
	}
	return events
}

func TestAParetoTailGivesItsKnownAnswers(t *testing.T) {
	// The share of gaps of t or more is 10s/t, so the quantile q is 10s/(1-q).
	const n = 10_000
	events := withGaps(n, func(i int) int64 { return int64(10 * second / (1 - (float64(i)+0.5)/n)) })
	for dead := n + 1; dead <= n+3; dead++ {
		events = append(events, event(dead, api.EventExpire, 5*minute, 0, 0))
	}
	u := compute(events).Resources[0]
	for want, got := range map[float64]int64{20 * second: u.Gap.P50Ms, 100 * second: u.Gap.P90Ms, 1000 * second: u.Gap.P99Ms} {
		if math.Abs(float64(got)-want) > want/100 {
			t.Errorf("a percentile of the gaps is %d, want %.0f", got, want)
		}
	}
	if want := (api.Distribution{Count: n, P50Ms: 5000, P90Ms: 9000, P99Ms: 9900, MaxMs: n}); u.Wait != want {
		t.Errorf("the waits are %+v", u.Wait)
	}
	var want []api.TTLCandidate
	for _, ttl := range []int64{30 * second, 2 * minute, 5 * minute, 15 * minute, 30 * minute, 60 * minute} {
		lapses := math.Round(n * 10 * second / float64(ttl))
		want = append(want, api.TTLCandidate{TTLMs: ttl, WouldLapse: int(lapses), LapseRate: lapses / n, BlockedMs: 3 * ttl})
	}
	if diff := cmp.Diff(want, u.Candidates); diff != "" {
		t.Error(diff)
	}
	if u.RecommendedTTLMs != 30*minute || !strings.HasPrefix(u.Advice, "Raise the TTL from 5m, at which 333 would have lapsed.") {
		t.Errorf("it advises %d: %s", u.RecommendedTTLMs, u.Advice)
	}
}

func TestAdviceSaysHowFarItCanBeTrusted(t *testing.T) {
	for _, c := range []struct {
		leases   int
		gap, ttl int64
		advice   string
	}{
		{19, second, 0, "Too little data"},
		{20, 3 * minute, 5 * minute, "the tail is a guess"},
		{100, 3 * minute, 5 * minute, "Keep the TTL"},
		{100, 5 * minute, 10 * minute, "Raise the TTL"},
		{100, 20 * second, 30 * second, "could be shorter"},
		{100, 90 * minute, 60 * minute, "No TTL that this service allows"},
	} {
		u := compute(withGaps(c.leases, func(int) int64 { return c.gap })).Overall
		if u.RecommendedTTLMs != c.ttl || u.EnoughData != (c.ttl != 0) || !strings.Contains(u.Advice, c.advice) {
			t.Errorf("%+v: it advises %d: %s", c, u.RecommendedTTLMs, u.Advice)
		}
	}
}

func TestAGapEndsWhenTheHolderIsFirstHeardFrom(t *testing.T) {
	at := func(eventType api.EventType, minutes int64) lease.Event {
		return event(1, eventType, minutes*minute, minute, minute)
	}
	lapse, stranger := at(api.EventExpire, 6), at(api.EventFenced, 50)
	stranger.Reason = api.ReasonNotCovered
	type outcome struct{ gap, hold, abandoned, fenced int64 }
	for name, c := range map[string]struct {
		events []lease.Event
		want   outcome
	}{
		"fenced twice":          {[]lease.Event{lapse, at(api.EventFenced, 10), at(api.EventFenced, 40)}, outcome{9, 6, 0, 1}},
		"released late":         {[]lease.Event{lapse, at(api.EventRelease, 100)}, outcome{99, 6, 0, 0}},
		"never back":            {[]lease.Event{lapse, stranger}, outcome{1, 6, 1, 0}},
		"revoked while away":    {[]lease.Event{lapse, at(api.EventRevoke, 8), at(api.EventFenced, 12)}, outcome{11, 6, 0, 1}},
		"used after a release":  {[]lease.Event{at(api.EventRelease, 3), at(api.EventFenced, 90)}, outcome{2, 3, 0, 1}},
		"resumed, and released": {[]lease.Event{lapse, at(api.EventResume, 8), event(1, api.EventRelease, 9*minute, 8*minute, 7*minute)}, outcome{7, 9, 0, 0}},
	} {
		u := compute(c.events).Overall
		if got := (outcome{u.Gap.MaxMs / minute, u.Hold.MaxMs / minute, int64(u.Abandoned), int64(u.Fenced)}); got != c.want {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}

func TestTheReplyIsBoundedAndPutsLiveReservationsFirst(t *testing.T) {
	var events []lease.Event
	for i := range 60 {
		e := event(i+1, api.EventRelease, 500*minute, 500*minute, minute)
		e.Resources = resources(fmt.Sprint("file", i))
		events = append(events, e)
	}
	got := compute(events, &lease.Lease{Token: 99, Resources: resources("db"), GrantedAt: start, TTL: minute})
	if len(got.Resources) != 50 || got.MoreResources != 11 || got.Overall.Reservations != 61 || len(got.Reservations) != 10 {
		t.Fatalf("%d+%d resources, %d of %d reservations", len(got.Resources), got.MoreResources, len(got.Reservations), got.Overall.Reservations)
	}
	if first := got.Reservations[0]; first.Token != 99 || !first.StillHeld || first.HeldMs != 120*minute {
		t.Errorf("the first reservation is %+v", first)
	}
}

func BenchmarkCompute(b *testing.B) {
	events := withGaps(25_000, func(i int) int64 { return int64(i) })
	for b.Loop() {
		compute(events)
	}
}
