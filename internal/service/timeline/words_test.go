package timeline

import (
	"testing"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/service/lease"
)

func TestEveryPartOfAPurposeOrTokenIsFound(t *testing.T) {
	const purpose, token = "Rename Zoë's 請求書", api.Token(1798374535941690)
	grant := event("14:26:10", api.EventGrant, "agent-A", token, "14:26:10")
	grant.ID, grant.Detail = grant.At*1000, purpose
	granted, onlyLive := New(), New()
	granted.Add(grant)
	live := &lease.Lease{Token: token, Holder: grant.Holder, Resources: grant.Resources, Purpose: purpose, State: api.StateHeld, TTL: grant.TTL, GrantedAt: grant.At}
	onlyLive.Observe(grant.At, lease.Header{}, []*lease.Lease{live}, nil)

	check := func(text string, want int) {
		q := everything
		q.Text = text
		a, b := granted.Tell(q), onlyLive.Tell(q)
		if len(a.Entries) != want || len(a.Spans) != want || len(b.Spans) != want {
			t.Errorf("%q finds %d entries, %d spans and %d spans with no grant, want %d", text, len(a.Entries), len(a.Spans), len(b.Spans), want)
		}
	}
	whole := []rune(purpose + " " + token.String())
	for from := range whole {
		for to := from + 1; to <= len(whole); to++ {
			part := string(whole[from:to])
			check(part, 1)
			check("agent-a "+part+" db", 1)
			check(part+" absent", 0)
		}
	}
}
