package agent

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/leasefence/leasefence/api"
)

// maxLooked bounds the resources for which the last look is kept.
const maxLooked = 500

// present reads the state for a lease that was just sealed.
func (a *Agent) present(ctx context.Context, t taken, asked Resources) (Acquired, error) {
	view, err := a.view(ctx, asked, nil)
	if err != nil {
		return Acquired{}, err
	}
	got := Acquired{Lease: t.grant.Lease, Reused: t.reused, Previous: append([]api.Previous{}, t.grant.Previous...), View: view}
	return got, a.update(func(rec *record) {
		for i, r := range asked {
			looked, ever := rec.lookedAt(r)
			got.FirstLook = got.FirstLook || (!ever && !t.reused)
			got.Came = append(got.Came, a.came(r, view.Resources[i].History, got.Previous, looked, ever)...)
		}
		if t.reused {
			got.Came = nil
		}
		rec.look(view)
	})
}

// came returns the other holders of r after the token looked.
func (a *Agent) came(r api.Resource, history, previous []api.Previous, looked api.Token, ever bool) []api.Previous {
	var came []api.Previous
	if ever {
		came = slices.Clone(history)
	}
	// The grant knows the last holder even when the events have run out.
	for _, p := range previous {
		named, _ := api.ParseResource(p.Resource)
		if named.Overlaps(r) && !slices.ContainsFunc(came, func(c api.Previous) bool { return c.Token == p.Token }) {
			came = append(came, p)
		}
	}
	return slices.DeleteFunc(came, func(p api.Previous) bool { return p.Holder == a.Holder || p.Token <= looked })
}

// lookedAt returns the newest token that the holder had seen on all of r.
func (r *record) lookedAt(resource api.Resource) (token api.Token, ever bool) {
	for _, key := range append(resource.Ancestors(), resource.Key) {
		if seen, ok := r.Looked[key]; ok {
			token, ever = max(token, seen), true
		}
	}
	return token, ever
}

func (r *record) look(view View) {
	if r.Looked == nil {
		r.Looked = map[string]api.Token{}
	}
	if extra := len(r.Looked) + len(view.Resources) - maxLooked; extra > 0 {
		oldest := slices.SortedFunc(maps.Keys(r.Looked), func(a, b string) int { return cmp.Compare(r.Looked[a], r.Looked[b]) })
		for _, key := range oldest[:min(extra, len(oldest))] {
			delete(r.Looked, key)
		}
	}
	for _, v := range view.Resources {
		resource, _ := api.ParseResource(v.Resource)
		r.Looked[resource.Key] = v.LastToken
	}
}
