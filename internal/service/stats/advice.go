package stats

import (
	"fmt"
	"slices"
	"time"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/service/duration"
)

const (
	// Below enoughGaps there is no advice, and below tailGaps the 99th
	// percentile is only the longest gap seen.
	enoughGaps = 20
	tailGaps   = 100
)

// ladder returns the round TTLs that the service allows, ending with its limit.
func ladder(low, high time.Duration) []int64 {
	const s, m, h = time.Second, time.Minute, time.Hour
	var steps []int64
	for _, step := range []time.Duration{s, 2 * s, 5 * s, 10 * s, 30 * s, m, 2 * m, 5 * m, 10 * m, 15 * m, 30 * m, h, 2 * h, 6 * h, 12 * h} {
		if low <= step && step < high {
			steps = append(steps, step.Milliseconds())
		}
	}
	return append(steps, high.Milliseconds())
}

// advise fills in the candidates and the advice, from the sorted gaps.
func advise(u *api.Usage, gaps, steps []int64) {
	u.Candidates = []api.TTLCandidate{}
	if u.EnoughData = len(gaps) >= enoughGaps; !u.EnoughData {
		u.Advice = fmt.Sprintf("Too little data: advice needs the heartbeat gaps of %d ended leases, and has %d.", enoughGaps, len(gaps))
		return
	}
	// A lease lapses at its deadline, so a TTL must be longer than the gap.
	above := func(gap int64) int {
		i, _ := slices.BinarySearch(steps, gap+1)
		return min(i, len(steps)-1)
	}
	try := func(ttl int64) api.TTLCandidate {
		safe, _ := slices.BinarySearch(gaps, ttl)
		lapses := len(gaps) - safe
		return api.TTLCandidate{TTLMs: ttl, WouldLapse: lapses, LapseRate: share(lapses, len(gaps)), BlockedMs: ttl * int64(u.Abandoned)}
	}
	best := above(u.Gap.P99Ms)
	u.RecommendedTTLMs = steps[best]
	ttls := []int64{u.TTLMs}
	for _, i := range []int{above(u.Gap.P50Ms), above(u.Gap.P90Ms), max(best-1, 0), best, above(u.Gap.MaxMs)} {
		ttls = append(ttls, steps[i])
	}
	slices.Sort(ttls)
	for _, ttl := range slices.Compact(ttls) {
		u.Candidates = append(u.Candidates, try(ttl))
	}
	u.Advice = wording(u, try(u.RecommendedTTLMs), try(u.TTLMs))
}

func wording(u *api.Usage, best, current api.TTLCandidate) string {
	ttl := duration.Millis(best.TTLMs)
	text := fmt.Sprintf("At %s, %d of %d leases would have lapsed under a live holder, and a dead holder blocks for up to %s.",
		ttl, best.WouldLapse, u.Gap.Count, ttl)
	switch {
	case best.TTLMs <= u.Gap.P99Ms:
		text = "No TTL that this service allows outlasts the gaps: heartbeat more often, or release before long pauses. " + text
	case best.TTLMs == current.TTLMs:
		text = "Keep the TTL. " + text
	case best.TTLMs > current.TTLMs && current.WouldLapse*100 > u.Gap.Count:
		text = fmt.Sprintf("Raise the TTL from %s, at which %d would have lapsed. %s", duration.Millis(current.TTLMs), current.WouldLapse, text)
	case best.TTLMs > current.TTLMs:
		text = fmt.Sprintf("The TTL of %s is just enough. %s", duration.Millis(current.TTLMs), text)
	default:
		text = fmt.Sprintf("The TTL could be shorter than %s. %s", duration.Millis(current.TTLMs), text)
	}
	if u.Gap.Count < tailGaps {
		text += fmt.Sprintf(" With fewer than %d leases the tail is a guess: expect longer gaps.", tailGaps)
	}
	if u.Abandoned*100 > u.Leases {
		text += fmt.Sprintf(" Of the lapsed leases, %d never heard from their holder again; if those were alive, the tail is longer.", u.Abandoned)
	}
	return text
}
