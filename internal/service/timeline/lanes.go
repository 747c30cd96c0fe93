package timeline

import (
	"slices"

	"github.com/leasefence/leasefence/api"
)

// lanes adds the spans. Those in trouble are the last to be left out.
func (t *telling) lanes(reply *api.Timeline) {
	var ranked [ranks][]*span
	for _, sp := range slices.Backward(t.spans) {
		if !t.about(sp.place) || !t.by(sp.holder) || !t.showsSpan(sp) || !t.touches(t.reach(sp)) {
			continue
		}
		h, rank := sp.holder, sp.rank()
		if h.counted != t.queries && !t.foreign(sp) {
			h.counted, h.ranked, h.shown = t.queries, [ranks]int{}, 0
			reply.Totals.Holders++
		}
		reply.Totals.Spans++
		if h.ranked[rank]++; h.ranked[rank] <= mostSpansOfHolder || reply.Totals.Spans <= mostSpans {
			ranked[rank] = append(ranked[rank], sp)
		}
	}
	var chosen []*span
	for _, rank := range ranked {
		for i := 0; i < len(rank) && len(chosen) < mostSpans; i++ {
			if h := rank[i].holder; h.shown < mostSpansOfHolder || reply.Totals.Spans <= mostSpans {
				h.shown++
				chosen = append(chosen, rank[i])
			}
		}
	}
	slices.Reverse(chosen)
	slices.SortStableFunc(chosen, byToken)
	marks := t.marks(chosen)
	for _, sp := range chosen {
		reply.Spans = append(reply.Spans, t.spanView(sp, marks[sp]))
	}
}

const ranks = 3

func (sp *span) rank() int {
	switch {
	case sp.refused:
		return 0
	case len(sp.took) > 0 || len(sp.risks) > 0:
		return 1
	}
	return 2
}

func (t *telling) showsSpan(sp *span) bool {
	// A floor or a loss of data is about no lease.
	if len(sp.place.resources) == 0 && !sp.refused {
		return false
	}
	if t.foreign(sp) {
		return t.Holder == "" && (len(t.terms) == 0 || sp.matched == t.queries)
	}
	if len(t.terms) == 0 || sp.matched == t.queries {
		return true
	}
	words := t.in(&t.visible(sp.place).text) | t.in(sp.holder.name)
	if sp.pool || sp.mode != "" {
		words |= t.search(kindOf(sp.mode, sp.pool))
	}
	if !t.mayShow(sp.pairs, words) {
		return false
	}
	if sp.purpose != nil {
		words |= t.in(sp.purpose)
	}
	return t.shows(sp, words)
}

// kindOf is the words for a lease that is not a plain one.
func kindOf(mode api.Mode, pool bool) string {
	if pool {
		return string(mode) + " pool"
	}
	return string(mode)
}

// reach runs from a span's wait to the last that is known of it.
func (t *telling) reach(sp *span) period {
	p := period{sp.from - sp.waited, sp.to}
	if sp.held {
		p.to = endless
	} else if len(sp.risks) > 0 {
		for q := range sp.silences(t.now) {
			p.to = max(p.to, q.to)
		}
	}
	return p
}

// spanView returns a span as the caller may see it.
func (t *telling) spanView(sp *span, marks []Entry) api.Span {
	view := api.Span{
		Token: sp.token, Resources: resourceNames(t.visible(sp.place).resources), Period: t.period(t.reach(sp)),
		Holds: t.periods(sp.holds), Silences: t.periods(slices.Collect(sp.silences(t.now))), Marks: marks, Supersedes: tokens(t.tookOver(sp)),
	}
	if !t.foreign(sp) {
		view.Holder, view.Mode, view.Pool = sp.holder.name.shown, sp.mode, sp.pool
	}
	if sp.purpose != nil {
		view.Purpose = sp.purpose.shown
	}
	if next := sp.next; next != nil && t.sees(next.place) {
		view.TakenOver = api.Takeover{Holder: next.holder.name.shown, Token: next.token, At: moment(sp.takenAt)}
	}
	if sp.waited > 0 {
		view.Wait = t.period(period{sp.from - sp.waited, sp.from})
	}
	return view
}

// periods returns the newest of those that touch the query's.
func (t *telling) periods(all []period) []api.Period {
	list := []api.Period{}
	for _, p := range all {
		if t.touches(p) {
			list = append(list, t.period(p))
		}
	}
	return list[max(0, len(list)-mostPeriods):]
}

// marks returns the events in the period that are drawn on each of some spans.
func (t *telling) marks(spans []*span) map[*span][]Entry {
	type group struct {
		span *span
		kind api.EventType
	}
	marks, counts := map[*span][]Entry{}, map[group]int{}
	earliest := int64(endless)
	for _, sp := range spans {
		marks[sp], sp.chosen, earliest = []Entry{}, t.queries, min(earliest, sp.from)
	}
	// No event's id is below its time.
	for i := len(t.rows) - 1; i >= 0 && t.rows[i].id/1000 >= max(earliest, t.Since); i-- {
		r := &t.rows[i]
		if r.silence != nil || r.at < t.Since || r.at > t.Until || !drawn(r.form.kind) || r.span.chosen != t.queries || !t.about(r.place) {
			continue
		}
		g := group{r.span, r.form.kind}
		if counts[g]++; counts[g] <= mostMarks {
			marks[r.span] = append(marks[r.span], t.entry(t.redacted(r)))
		}
	}
	for _, list := range marks {
		slices.Reverse(list)
	}
	return marks
}

func drawn(kind api.EventType) bool {
	return kind != api.EventGrant && kind != api.EventRelease && kind != api.EventClaim && kind != api.EventResume
}
