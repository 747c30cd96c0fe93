package timeline

import (
	"slices"
	"strings"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/service/lease"
)

// visible returns a place without the resources outside the caller's scope.
func (t *telling) visible(p *place) *place {
	hidden := func(r api.Resource) bool { return !slices.ContainsFunc(t.Prefixes, r.Overlaps) }
	if len(t.Prefixes) == 0 || !slices.ContainsFunc(p.resources, hidden) {
		return p
	}
	kept := slices.DeleteFunc(slices.Clone(p.resources), hidden)
	return &place{resources: kept, text: newText(strings.Join(resourceNames(kept), "\n"))}
}

// tookOver returns the leases that a grant took over and the caller may see.
func (t *telling) tookOver(sp *span) []*span {
	hidden := func(old *span) bool { return !t.sees(old.place) }
	if !slices.ContainsFunc(sp.took, hidden) {
		return sp.took
	}
	return slices.DeleteFunc(slices.Clone(sp.took), hidden)
}

// foreign reports whether a span is the refusal of a token that stands for
// resources outside the caller's scope, as far as can be told.
func (t *telling) foreign(sp *span) bool {
	if len(t.Prefixes) == 0 || len(sp.holds) > 0 || sp.ttl == 0 {
		return false
	}
	owner := t.byToken[sp.token]
	return owner == nil || !t.sees(owner.place)
}

// redacted returns a row with nothing from outside the caller's scope. It comes
// before the filters, which would otherwise tell what was taken out.
func (t *telling) redacted(r *row) *row {
	where, took, foreign := t.visible(r.place), t.tookOver(r.span), t.foreign(r.span)
	if where == r.place && len(took) == len(r.span.took) && !foreign {
		return r
	}
	c := *r
	c.place = where
	if foreign {
		c.holder = &holder{name: &text{}}
		c.span, c.ttl, c.renewed, c.maxGap = &span{token: r.span.token, holder: c.holder}, 0, 0, 0
	} else if key := r.form.formKey; key.kind == api.EventGrant {
		key.facts = facts(&lease.Event{Type: key.kind, TTL: r.ttl, Waited: r.span.waited, Shared: r.span.mode == api.ModeShared, Pool: r.span.pool}, took)
		c.form = newForm(key)
	}
	return &c
}
