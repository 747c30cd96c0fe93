package timeline

import (
	"slices"
	"strings"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/service/lease"
)

// queue returns the selected waiters, each with the holders that it waits for.
func (t *telling) queue() []api.TimelineWaiter {
	waiting, behind := index[*lease.Waiter]{}, map[*lease.Waiter][]string{}
	for _, w := range t.waiters {
		if t.about(&place{resources: w.Resources}) {
			waiting.add(t.visible(&place{resources: w.Resources}).resources, w)
			behind[w] = []string{}
		}
	}
	for _, sp := range t.held {
		name := sp.holder.name.shown
		for w := range waiting.overlapping(t.visible(sp.place).resources) {
			if names := behind[w]; (!w.Shared || sp.mode != api.ModeShared) && (len(names) < mostBehind || name == t.Holder) && !slices.Contains(names, name) {
				behind[w] = append(names, name)
			}
		}
	}
	list := []api.TimelineWaiter{}
	for _, w := range t.waiters {
		names, selected := behind[w]
		if !selected || t.Holder != "" && w.Holder != t.Holder && !slices.Contains(names, t.Holder) {
			continue
		}
		resources := resourceNames(t.visible(&place{resources: w.Resources}).resources)
		if len(t.terms) == 0 || t.search(fold(strings.Join(slices.Concat(resources, names, []string{w.Holder, w.Purpose, kindOf(modeOf(w.Shared), w.Pool)}), "\n"))) == t.all {
			list = append(list, api.TimelineWaiter{Behind: names, Waiter: api.Waiter{
				Resources: resources, Holder: w.Holder, Purpose: w.Purpose, Since: moment(w.Since), Mode: modeOf(w.Shared), Pool: w.Pool,
			}})
		}
	}
	return list
}
