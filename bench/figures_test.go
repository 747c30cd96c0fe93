package main

import (
	"slices"
	"testing"
	"time"
)

func TestARoundIsSummarisedByNearestRank(t *testing.T) {
	var latencies []time.Duration
	for n := range 150 {
		latencies = append(latencies, time.Duration(150-n))
	}
	want := figures{perSecond: 75, p50: 75, p99: 149, worst: 150, cpu: 2 * time.Millisecond}
	if got := summarise(150, 2*time.Second, 300*time.Millisecond, latencies); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
	if got := percentile([]time.Duration{7}, 50); got != 7 {
		t.Errorf("the p50 of one value is %d", got)
	}
}

func TestEachFigureHasItsOwnMedian(t *testing.T) {
	rounds := []figures{{30, 1, 20, 300, 8}, {10, 3, 10, 200, 4}, {20, 9, 90, 100, 2}}
	if got, want := medians(rounds), (figures{20, 3, 20, 200, 4}); got != want {
		t.Errorf("of three: got %+v, want %+v", got, want)
	}
	if got, want := medians(rounds[:2]), (figures{20, 2, 15, 250, 6}); got != want {
		t.Errorf("of two: got %+v, want %+v", got, want)
	}
}

func TestTargetsAreJudgedAgainstTheFasterEtcdWithTheLeanClient(t *testing.T) {
	var trials []trial
	var results []figures
	var want [][]string
	add := func(name, client string, perSecond float64, p99 time.Duration, cells ...string) {
		trials = append(trials, trial{system: &system{name: name}, client: client})
		results, want = append(results, figures{perSecond: perSecond, p99: p99}), append(want, cells)
	}
	add(etcd, ownConnections, 500, 20, "0.50", "", "2.00", "")
	add(etcd, sharedConnection, 1000, 10, "1.00", "", "1.00", "")
	add(embedded, leanClient, 2500, 11, "2.50", "2.5: met", "1.10", "**missed**")
	add(embedded, stockClient, 3000, 5, "3.00", "", "0.50", "")
	add(onRedis, leanClient, 1490, 10, "1.49", "1.5: **missed**", "1.00", "met")
	l := load{targets: map[string]float64{embedded: 2.5, onRedis: 1.5}}
	for i, row := range speedRows(l, trials, results) {
		if !slices.Equal(row[6:], want[i]) {
			t.Errorf("got %q, want it to end in %q", row, want[i])
		}
	}
	if row := speedRows(l, trials[2:], results[2:])[0]; !slices.Equal(row[6:], make([]string, 4)) {
		t.Errorf("without etcd there is still a verdict: %q", row)
	}
}
