package timeline

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/service/lease"
)

func TestSilenceIsJudgedByAllThatTheHolderDid(t *testing.T) {
	const minute = time.Minute
	// In each, A has just been granted x for five minutes.
	for name, c := range map[string]struct {
		play func(w *world, x *lease.Lease)
		want string
	}{
		"still away":  {func(w *world, _ *lease.Lease) { w.pass(12 * minute) }, "A silent for 12m so far"},
		"it resumes":  {func(w *world, x *lease.Lease) { w.pass(7 * minute); w.renew(x) }, "A silent for 7m"},
		"a near miss": {func(w *world, x *lease.Lease) { w.pass(4 * minute); w.release(x) }, "A silent for 4m"},
		"a short gap": {func(w *world, x *lease.Lease) { w.pass(3 * minute); w.release(x) }, ""},
		"idle with no lease": {func(w *world, x *lease.Lease) {
			w.release(x)
			w.pass(time.Hour)
			w.acquire("A", minute, "x")
		}, ""},
		"a revoke is no sign of life": {func(w *world, _ *lease.Lease) {
			w.pass(6 * minute)
			w.do("", &lease.Revoke{Resource: resources("x")[0]})
			w.pass(minute)
		}, "A silent for 7m so far"},
		"back before the lapse is recorded": {func(w *world, _ *lease.Lease) {
			w.now = w.now.Add(20 * minute)
			w.acquire("A", time.Hour, "y")
			w.pass(time.Second)
		}, "A silent for 20m"},
		"two leases lapse in one silence": {func(w *world, x *lease.Lease) {
			w.acquire("A", 6*minute, "y")
			w.pass(9 * minute)
			w.renew(x)
		}, "A silent for 9m"},
		"busy renewing another": {func(w *world, _ *lease.Lease) { w.work(w.acquire("A", 5*minute, "y"), 20) }, ""},
		"busy with another that it then released": {func(w *world, _ *lease.Lease) {
			y := w.acquire("A", 5*minute, "y")
			w.work(y, 20)
			w.release(y)
			w.pass(time.Hour)
		}, ""},
		"busy with another that once had a long gap": {func(w *world, x *lease.Lease) {
			w.release(x)
			y := w.acquire("A", time.Hour, "y")
			w.pass(30 * minute)
			w.renew(y)
			w.acquire("A", 5*minute, "x")
			w.work(y, 10)
		}, ""},
		"stalled, and renews a longer lease first": {func(w *world, x *lease.Lease) {
			y := w.acquire("A", time.Hour, "y")
			w.work(y, 2)
			w.renew(x)
			w.pass(20 * minute)
			w.renew(y)
			w.renew(x)
			w.work(y, 3)
		}, "A silent for 20m"},
		"waiting in the queue": {func(w *world, _ *lease.Lease) {
			w.acquire("B", time.Hour, "y")
			terms := w.terms("A", minute, "y")
			for range 110 {
				w.do("A", &lease.Acquire{Terms: terms, Wait: true})
				w.pass(3 * time.Second)
			}
		}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			c.play(w, w.acquire("A", 5*minute, "x"))
			q := everything
			q.Resource, q.Type = resources("x")[0], api.EventSilence
			story := w.update(New()).Tell(q)
			var listed []string
			for _, e := range story.Entries {
				listed = append(listed, e.Summary)
			}
			drawn := 0
			for _, sp := range story.Spans {
				drawn += len(sp.Silences)
			}
			if got := strings.Join(listed, "; "); got != c.want || drawn != len(listed) {
				t.Errorf("got %q with %d drawn, want %q", got, drawn, c.want)
			}
		})
	}
}

func TestOnlyAWriterTakesOver(t *testing.T) {
	w := newWorld(t)
	writer := w.acquire("writer", time.Minute, "db")
	w.pass(2 * time.Minute)
	shared := w.terms("reader", time.Minute, "db")
	shared.Shared = true
	w.do("reader", &lease.Acquire{Terms: shared})
	w.pass(2 * time.Minute)
	w.renew(writer)
	w.pass(2 * time.Minute)
	w.acquire("next", time.Minute, "db/x")
	var got []string
	for _, sp := range w.update(New()).Tell(everything).Spans {
		got = append(got, fmt.Sprintf("%s %s took %d, taken by %q at %s", sp.Holder, sp.Mode, sp.Supersedes, sp.TakenOver.Holder, sp.TakenOver.At.Format("15:04")))
	}
	want := []string{`writer  took [], taken by "next" at 10:06`, `reader shared took [], taken by "writer" at 10:04`, `next  took [1], taken by "" at 00:00`}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestAScopedKeyIsToldNothingOfItsNeighbours(t *testing.T) {
	w := newWorld(t)
	neighbour := w.acquire("secret-holder", time.Minute, "team/secret")
	w.do("", &lease.Check{Token: neighbour.Token, Resource: resources("team/a")[0]})
	w.pass(2 * time.Minute)
	w.acquire("both", time.Minute, "team/a team/secret")
	w.pass(2 * time.Minute)
	w.acquire("secret-holder", time.Hour, "other/secret")
	w.do("", &lease.Acquire{Terms: w.terms("waiter", time.Minute, "other/secret team/a"), Wait: true})
	s, q := w.update(New()), everything
	q.Prefixes = resources("team/a")
	story := s.Tell(q)
	if all, _ := json.Marshal(story); strings.Contains(string(all), "secret") || len(story.Entries) != 4 || len(story.Spans) != 2 || len(story.Waiters) != 1 {
		t.Errorf("it is told %s", all)
	}
	byText, byHolder := q, q
	byText.Text, byHolder.Holder = "secret", "secret-holder"
	for _, q := range []Query{byText, byHolder} {
		if got := s.Tell(q); got.Totals != (api.TimelineTotals{}) || len(got.Waiters) > 0 {
			t.Errorf("%+v finds %+v", q, got)
		}
	}
	if byText.Prefixes = nil; s.Tell(byText).Totals.Entries < 5 {
		t.Error("a key with no scope does not find them either")
	}
}

func TestATrimmedStorySaysFromWhenItKnows(t *testing.T) {
	w := newWorld(t)
	kept := w.acquire("A", time.Hour, "kept")
	for i := range 10 {
		w.release(w.acquire("B", time.Minute, fmt.Sprint("file", i)))
		w.work(kept, 1)
	}
	warm := w.update(New())
	if got := warm.Tell(everything); !got.KnownSince.IsZero() {
		t.Errorf("a whole history is known since %v", got.KnownSince)
	}
	dropped, oldest := w.events[0].ID, w.events[17].ID
	w.events = w.events[17:]
	warm.Trim(oldest, 1<<30)
	q := everything
	q.Seen = dropped
	got := w.update(warm).Tell(q)
	if !got.KnownSince.Equal(clock("10:08:00")) || got.Replaced || len(got.Entries) != 4 || len(got.Spans) != 3 || !got.Spans[0].From.Equal(clock("10:00:00")) {
		t.Errorf("got %+v", got)
	}
	if diff := cmp.Diff(got, w.update(New()).Tell(q)); diff != "" {
		t.Errorf("a server that starts now tells another story: %s", diff)
	}
	if q.Seen = oldest + 7; !warm.Tell(q).Replaced {
		t.Error("an event of another history is taken for one of this")
	}
	if warm.Trim(0, 0); warm.Size() != 0 || len(warm.spans) != 1 || len(warm.holders) != 1 {
		t.Errorf("with no room it keeps %d bytes, %d spans and %d holders", warm.Size(), len(warm.spans), len(warm.holders))
	}
}

func TestRefusalsAreCountedHoweverTheyWereRecorded(t *testing.T) {
	s := New()
	for i, count := range []int64{0, 2999} {
		e := event("10:09:00", api.EventFenced, "A", 1, "10:00:00")
		e.ID, e.Count = e.At*1000+int64(i), count
		s.Add(e)
	}
	if got := s.Tell(everything); got.Totals.Refusals != 3000 || !got.Totals.MoreRefusals || !strings.Contains(got.Entries[1].Summary, "2999 times") {
		t.Errorf("got %+v", got)
	}
}
