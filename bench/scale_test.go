package main

import (
	"slices"
	"testing"
	"time"
)

func TestGrowthIsOfTheTimeForAStep(t *testing.T) {
	small := timePerStep(figures{perSecond: 6000})
	if measured, met := growth(timePerStep(figures{perSecond: 5100}), small, 1.2); !met || measured != "196 µs against 166 µs: 1.18×" {
		t.Errorf("got %q, %t", measured, met)
	}
	if measured, met := growth(timePerStep(figures{perSecond: 4900}), small, 1.2); met {
		t.Errorf("%s counts as within 1.2", measured)
	}
	if measured, met := growth(3*time.Second, 1500*time.Millisecond, 2); !met {
		t.Errorf("%s counts as beyond 2", measured)
	}
}

func TestWarmingUpAndASpikeAreFlatButALeakIsNot(t *testing.T) {
	if thirds, flat := trend([]float64{10, 40, 90, 100, 99, 101, 102, 500, 103}); !flat || thirds != [3]float64{40, 100, 103} {
		t.Errorf("got %v, %t", thirds, flat)
	}
	if thirds, flat := trend([]float64{100, 105, 110, 115, 120, 125, 130, 135, 140}); flat {
		t.Errorf("%v counts as flat", thirds)
	}
}

func TestASeriesIsFoundByItsWholeName(t *testing.T) {
	const page = "# HELP lapses 7 of them\nlapses_total 1e+05\nlapses 3\nlive{ns=\"a\"} 12\n"
	got, err := seriesIn(page, "lapses", "lapses_total", `live{ns="a"}`)
	if want := []float64{3, 100_000, 12}; err != nil || !slices.Equal(got, want) {
		t.Errorf("got %v, %v, want %v", got, err, want)
	}
	if got, err := seriesIn(page, "live"); err == nil {
		t.Errorf("a missing series read as %v", got)
	}
}
