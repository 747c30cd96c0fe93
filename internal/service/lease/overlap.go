package lease

import (
	"slices"

	"github.com/leasefence/leasefence/api"
)

// newest returns the newest token on record that overlaps r, or zero.
func (t *txn) newest(r api.Resource) api.Token {
	token := max(t.Mark(Mark{NewestAt, r.Key}), t.Mark(Mark{NewestBelow, r.Key}))
	for _, ancestor := range r.Ancestors() {
		token = max(token, t.Mark(Mark{NewestAt, ancestor}))
	}
	return api.Token(token)
}

// newestOf returns the newest token that overlaps any of resources, and which.
func (t *txn) newestOf(resources []api.Resource) (token api.Token, at api.Resource) {
	for _, r := range resources {
		if candidate := t.newest(r); candidate > token {
			token, at = candidate, r
		}
	}
	return token, at
}

// eachMark visits the marks that a grant of resources sets.
func eachMark(resources []api.Resource, visit func(Mark)) {
	for _, r := range resources {
		visit(Mark{NewestAt, r.Key})
		for _, ancestor := range r.Ancestors() {
			visit(Mark{NewestBelow, ancestor})
		}
	}
}

// blockers returns up to limit held leases that overlap resources, and lapses
// the due ones that it meets on the way.
func (t *txn) blockers(resources []api.Resource, limit int) []*Lease {
	var found []*Lease
	consider := func(l *Lease) (enough bool) {
		if l != nil && l.State == api.StateHeld && !t.lapseInBatch(l) &&
			!slices.ContainsFunc(found, func(f *Lease) bool { return f.Token == l.Token }) {
			found = append(found, l)
		}
		return len(found) >= limit || t.overrun && len(found) > 0
	}
	for _, r := range resources {
		// While a lease covers r nothing else that overlaps r can be granted, so
		// if there is one, it is the newest. Once it has ended, all that came
		// before it has ended or is superseded.
		if l := t.find(t.newest(r)); l != nil && covers(l.Resources, r) {
			if consider(l) {
				return found
			}
			continue
		}
		for below := beneath(r, shown); ; {
			entries := t.Scan(Held, below)
			for _, e := range entries {
				if consider(t.find(api.Token(e.N))) {
					return found
				}
				below.After = e
			}
			if len(entries) < below.Limit {
				break
			}
		}
	}
	return found
}

// pathIndex finds numbers by overlap with a resource, in numeric order. The
// queue and the history each have one.
type pathIndex struct{ at, below Set }

var (
	queueIndex   = pathIndex{QueueAt, QueueBelow}
	historyIndex = pathIndex{HistoryAt, HistoryBelow}
)

// each visits the entries that file n under resources.
func (ix pathIndex) each(resources []api.Resource, n int64, visit func(Set, Entry)) {
	for _, r := range resources {
		visit(ix.at, Entry{r.Key, n})
		for _, ancestor := range r.Ancestors() {
			visit(ix.below, Entry{ancestor, n})
		}
	}
}

// overlapping returns the numbers in span, whose keys are ignored, that are
// filed under anything that overlaps resources.
func (t *txn) overlapping(ix pathIndex, resources []api.Resource, span Range) []int64 {
	var numbers []int64
	collect := func(set Set, key string) {
		span.After.Key, span.Before.Key = key, key
		for _, e := range t.Scan(set, span) {
			numbers = append(numbers, e.N)
		}
	}
	for _, r := range resources {
		collect(ix.at, r.Key)
		collect(ix.below, r.Key)
		for _, ancestor := range r.Ancestors() {
			collect(ix.at, ancestor)
		}
	}
	slices.Sort(numbers)
	numbers = slices.Compact(numbers)
	if span.Reverse {
		slices.Reverse(numbers)
	}
	return numbers[:min(len(numbers), span.Limit)]
}
