package main

import "fmt"

// goal is the least throughput of a system, as a multiple of another's in the same run.
type goal struct {
	of, to string
	times  float64
}

// ratio is a figure of Leasefence over that of a peer, and its target.
type ratio struct {
	load, of, to  string
	value, target float64
}

func (r ratio) met() bool { return r.value >= r.target }

// ratios leaves out a goal unless both of its systems ran.
func ratios(l load, trials []trial, results []figures) (found []ratio) {
	for _, g := range l.goals {
		if ours, theirs := judged(g.of, trials, results), judged(g.to, trials, results); ours.perSecond > 0 && theirs.perSecond > 0 {
			found = append(found, ratio{load: l.title, of: g.of, to: g.to, value: ours.perSecond / theirs.perSecond, target: g.times})
		}
	}
	return found
}

// judged returns etcd's figures with the faster of its clients, and any other
// system's with the lean one.
func judged(system string, trials []trial, results []figures) (best figures) {
	for i, t := range trials {
		if t.system.name == system && t.client != stockClient && results[i].perSecond > best.perSecond {
			best = results[i]
		}
	}
	return best
}

func printRatios(all []ratio) {
	if len(all) == 0 {
		return
	}
	printHeading("Ratios", "Load", "Leasefence", "Against", "Ratio", "Target", "Verdict")
	for _, r := range all {
		printRow(r.load, r.of, r.to, fmt.Sprintf("%.2f", r.value), fmt.Sprint("at least ", r.target), verdict(r.met()))
	}
}
