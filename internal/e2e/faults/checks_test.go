package faults

import (
	"fmt"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/leasefence/leasefence/api"
)

// at is a request that was sent, served and answered at one millisecond.
func at(ms int64, v verb, holder string, token api.Token, r reply) request {
	when := time.Duration(ms) * time.Millisecond
	r.at = ms
	return request{verb: v, holder: holder, token: token, ttl: 100, first: when, sent: when, answered: when, reply: r}
}

func grantAt(ms int64, holder string, token api.Token, previous sighting) request {
	return at(ms, acquire, holder, 0, reply{own: sighting{holder, token, ms, ms + 100, false}, other: previous})
}

func TestTheModelExcusesOnlyWhatAnUnansweredRequestExplains(t *testing.T) {
	a, b := sighting{holder: "A", token: 5}, sighting{holder: "B", token: 6}
	lost := reply{code: api.CodeUnavailable}
	renewed := func(ms int64, resumed bool) request {
		return at(ms, renew, "A", 5, reply{own: sighting{expires: ms + 100}, resumed: resumed})
	}
	superseded := at(1200, renew, "A", 5, reply{code: api.CodeFenced, reason: api.ReasonSuperseded, own: a, other: b})
	reset := reply{code: api.CodeFenced, reason: api.ReasonReset, own: a}

	// Each follows A's grant at 1000, which runs to 1100.
	for name, c := range map[string]struct {
		then  []request
		legal bool
	}{
		"a grant at the deadline":                {[]request{grantAt(1100, "B", 6, a)}, true},
		"a grant before the deadline":            {[]request{grantAt(1099, "B", 6, a)}, false},
		"that, after an unanswered release":      {[]request{at(1010, release, "A", 5, lost), grantAt(1099, "B", 6, a)}, true},
		"that, before an unanswered release":     {[]request{grantAt(1050, "B", 6, a), at(1060, release, "A", 5, lost)}, false},
		"a grant that forgot a renewal":          {[]request{renewed(1050, false), grantAt(1120, "B", 6, a)}, false},
		"a grant that forgot the lease before":   {[]request{grantAt(1200, "B", 6, sighting{})}, false},
		"a token that repeats":                   {[]request{grantAt(1200, "B", 5, a)}, false},
		"a token that falls":                     {[]request{grantAt(1200, "B", 4, a)}, false},
		"a resume":                               {[]request{renewed(1200, true)}, true},
		"a lapse that went unnoticed":            {[]request{renewed(1200, false)}, false},
		"that, after an unanswered renewal":      {[]request{at(1090, renew, "A", 5, lost), renewed(1150, false)}, true},
		"a resume after a rival":                 {[]request{grantAt(1100, "B", 6, a), renewed(1300, true)}, false},
		"FENCED by nobody":                       {[]request{superseded}, false},
		"FENCED by a grant that was never heard": {[]request{at(1150, acquire, "B", 0, lost), superseded}, true},
		"a reset of a lapsed lease":              {[]request{at(1200, renew, "A", 5, reset)}, true},
		"a reset of a held lease":                {[]request{at(1050, renew, "A", 5, reset)}, false},
	} {
		history := append([]request{grantAt(1000, "A", 5, sighting{})}, c.then...)
		if verdict, _ := linearizable(history, true); (verdict == porcupine.Ok) != c.legal {
			t.Errorf("%s: porcupine said %s", name, verdict)
		}
	}
}

func TestTheModelLetsOnlyReadersOverlap(t *testing.T) {
	writer := func(ms int64, token api.Token) request { return grantAt(ms, fmt.Sprint(token), token, sighting{}) }
	asReader := func(r request) request {
		r.shared, r.own.shared = true, true
		return r
	}
	again := func(ms int64, v verb) request {
		return asReader(at(ms, v, "5", 5, reply{own: sighting{token: 5, expires: ms + 100}}))
	}
	// Each follows the shared grant of 5 at 1000, which runs to 1100.
	for name, c := range map[string]struct {
		then  []request
		legal bool
	}{
		"a second reader":          {[]request{asReader(writer(1010, 6))}, true},
		"a writer beside it":       {[]request{writer(1010, 6)}, false},
		"a writer after it":        {[]request{writer(1100, 6)}, true},
		"a reader beside a writer": {[]request{writer(1100, 6), asReader(writer(1110, 7))}, false},
		"a resume after a reader":  {[]request{asReader(writer(1100, 6)), again(1300, renew)}, true},
		"a resume after a writer":  {[]request{writer(1100, 6), again(1300, renew)}, false},
		"a claim":                  {[]request{again(1010, claim)}, false},
	} {
		history := append([]request{asReader(writer(1000, 5))}, c.then...)
		for i := range history {
			history[i].group = readersGroup
		}
		if verdict, _ := linearizable(history, false); (verdict == porcupine.Ok) != c.legal {
			t.Errorf("%s: porcupine said %s", name, verdict)
		}
	}
}

func TestTokensAreComparedOnlyWhereOneGrantCameFirst(t *testing.T) {
	overlapping := grantAt(30, "C", 6, sighting{})
	overlapping.first = 15 * time.Millisecond
	history := []request{grantAt(10, "A", 5, sighting{}), grantAt(20, "B", 7, sighting{}), overlapping, grantAt(40, "D", 5, sighting{})}
	recorded := []api.Event{{Type: api.EventGrant, Holder: "D", Token: 5}}
	if got, want := count(history, recorded), (tally{grants: 4, repeats: 1, falls: 1, lost: 3}); got != want {
		t.Fatalf("got %+v, want %+v", got, want)
	}
}

func TestASecondExpireNeedsAResumeBeforeIt(t *testing.T) {
	recorded := []api.Event{
		{Type: api.EventExpire, Token: 5}, {Type: api.EventExpire, Token: 6}, {Type: api.EventResume, Token: 5},
		{Type: api.EventExpire, Token: 5}, {Type: api.EventExpire, Token: 6},
	}
	if got, want := countLapses(recorded), (lapses{expires: 4, doubled: 1}); got != want {
		t.Fatalf("got %+v, want %+v", got, want)
	}
}
