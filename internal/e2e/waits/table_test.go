//go:build unix

package waits

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
)

// row has the times of one step, and of the plain command beside it.
type row struct {
	scene, group, name, beside string
	covers                     []string
	ours, plain, cpu           []time.Duration
}

func (r *row) ratio() float64 { return medianMs(r.ours) / medianMs(r.plain) }

func medianMs(times []time.Duration) float64 {
	sorted := slices.Sorted(slices.Values(times))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]).Seconds() * 1000 / 2
}

// fullTable takes the same rows at each size. CPU time, which other work on the machine
// hardly moves, is that of the process and of the children that it waited for.
func fullTable(usual, large []*row) string {
	text := "| Scene | Step | Beside | Usual, ms | Ratio | Ten times, ms | Ratio | Growth | CPU, ms |\n" +
		"| --- | --- | --- | ---: | ---: | ---: | ---: | ---: | ---: |\n"
	for i, u := range usual {
		l := large[i]
		text += fmt.Sprintf("| %s | %s | %s | %.1f | %.1f | %.1f | %.1f | %.1f× | %.0f, %.0f |\n", u.scene, u.name, u.beside,
			medianMs(u.ours), u.ratio(), medianMs(l.ours), l.ratio(), medianMs(l.ours)/medianMs(u.ours), medianMs(u.cpu), medianMs(l.cpu))
	}
	return text
}

// compactTable has a line for each group and plain command, with the range of its ratios.
func compactTable(usual, large []*row) string {
	text := "| What | Beside | Usual size | Ten times | Slowest there, ms |\n| --- | --- | ---: | ---: | ---: |\n"
	for i, first := range usual {
		alike := func(r *row) bool { return r.group == first.group && r.beside == first.beside }
		if slices.IndexFunc(usual, alike) < i {
			continue
		}
		var small, big, times []float64
		for n, r := range usual {
			if alike(r) {
				small, big, times = append(small, r.ratio()), append(big, large[n].ratio()), append(times, medianMs(large[n].ours))
			}
		}
		text += fmt.Sprintf("| %s | `%s` | %s | %s | %.0f |\n", first.group, first.beside, span(small), span(big), slices.Max(times))
	}
	return text
}

func span(ratios []float64) string {
	round := func(ratio float64) string {
		if ratio >= 10 {
			return fmt.Sprintf("%.0f", ratio)
		}
		return fmt.Sprintf("%.1f", ratio)
	}
	return strings.Join(slices.Compact([]string{round(slices.Min(ratios)), round(slices.Max(ratios))}), "–") + "×"
}

func TestAGroupHasTheRangeOfItsMedians(t *testing.T) {
	const ms = time.Millisecond
	rows := func(slowest time.Duration) []*row {
		return []*row{
			{group: "Reads", beside: "cat", ours: []time.Duration{900 * ms, 3 * ms, 1 * ms}, plain: []time.Duration{2 * ms}},
			{group: "Writes", beside: "cp", ours: []time.Duration{4 * ms, 6 * ms}, plain: []time.Duration{2 * ms}},
			{group: "Reads", beside: "cat", ours: []time.Duration{slowest}, plain: []time.Duration{ms}},
		}
	}
	const want = "| Reads | `cat` | 1.5–4.0× | 1.5–40× | 40 |\n| Writes | `cp` | 2.5× | 2.5× | 5 |\n"
	if got := compactTable(rows(4*ms), rows(40*ms)); !strings.HasSuffix(got, "---: |\n"+want) {
		t.Errorf("got\n%s", got)
	}
}
