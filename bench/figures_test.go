package main

import (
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
