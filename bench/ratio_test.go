package main

import (
	"slices"
	"testing"
)

func TestARatioIsOfTheLeanClientToTheFasterEtcd(t *testing.T) {
	var trials []trial
	var results []figures
	add := func(name, client string, perSecond float64) {
		trials, results = append(trials, trial{system: &system{name: name}, client: client}), append(results, figures{perSecond: perSecond})
	}
	add(etcd, ownConnections, 100)
	add(etcd, sharedConnection, 200)
	add(embedded, leanClient, 300)
	add(embedded, stockClient, 900)
	add(synced, leanClient, 400)

	got := ratios(load{goals: []goal{{embedded, etcd, 1.1}, {embedded, synced, 0.8}, {onRedis, etcd, 1.1}}}, trials, results)
	want := []ratio{{of: embedded, to: etcd, value: 1.5, target: 1.1}, {of: embedded, to: synced, value: 0.75, target: 0.8}}
	if !slices.Equal(got, want) {
		t.Fatalf("got %v, want %v", got, want)
	}
	if !got[0].met() || got[1].met() {
		t.Error("a verdict is wrong")
	}

	var overview summary
	overview.add(load{title: "first"}, trials[4:], results[4:])
	overview.add(load{title: "second"}, trials[:4], results[:4])
	rows := [][]string{
		{synced, "400", ""}, {etcd, "", "200 (1.00)"}, {embedded, "", "300 (1.50)"}, {"embedded, net/http", "", "900 (4.50)"},
	}
	if got := overview.rows(); !slices.EqualFunc(got, rows, slices.Equal) {
		t.Errorf("the summary is %q, want %q", got, rows)
	}
}
