package main

import (
	"context"
	"fmt"
	"os/exec"
	"strings"
)

// compareSpeed prints a table for each load.
func compareSpeed(ctx context.Context, o *options) error {
	var systems []*system
	for _, name := range o.systems.picked {
		s, err := startSystem(ctx, o, name)
		if err != nil {
			return err
		}
		defer s.stop()
		systems = append(systems, s)
	}
	if o.systems.has(etcd) {
		version, err := exec.CommandContext(ctx, "etcd", "--version").Output()
		if err != nil {
			return err
		}
		fmt.Println(strings.Split(string(version), "\n")[0])
	}
	for _, l := range loads {
		if !o.loads.has(l.name) {
			continue
		}
		var trials []trial
		for _, s := range systems {
			for _, client := range clientsFor(o, l, s.name) {
				trials = append(trials, l.on(s, client))
			}
		}
		results, err := interleave(ctx, o, trials...)
		if err != nil {
			return fmt.Errorf("%s: %w", l.title, err)
		}
		printHeading(l.title, "System", "Client", "Cycles a second", "p50", "p99", "Server CPU a cycle",
			"× etcd", "Target", "p99 × etcd's", "p99 no worse")
		for _, row := range speedRows(l, trials, results) {
			printRow(row...)
		}
	}
	return nil
}

// clientsFor gives none for a system that cannot serve the load.
func clientsFor(o *options, l load, system string) []string {
	switch {
	case system == etcd && l.clients == 1:
		return []string{ownConnections}
	case system == etcd:
		return []string{ownConnections, sharedConnection}
	case system == bare && (l.contended || l.calls > 0), system == empty && l.contended:
		return nil
	default:
		return o.clients.picked
	}
}

func speedRows(l load, trials []trial, results []figures) (rows [][]string) {
	var peer figures
	for i, t := range trials {
		if t.system.name == etcd && results[i].perSecond > peer.perSecond {
			peer = results[i]
		}
	}
	for i, t := range trials {
		f, name := results[i], t.system.name
		var ratio, target, tailRatio, tailTarget string
		if peer.perSecond > 0 {
			times := f.perSecond / peer.perSecond
			ratio, tailRatio = fmt.Sprintf("%.2f", times), fmt.Sprintf("%.2f", f.p99.Seconds()/peer.p99.Seconds())
			if want, ok := l.targets[name]; ok && t.client == leanClient {
				target, tailTarget = fmt.Sprintf("%g: %s", want, verdict(times >= want)), verdict(f.p99 <= peer.p99)
			}
		}
		rows = append(rows, []string{
			name, t.client, grouped("%.0f", f.perSecond), brief(f.p50), brief(f.p99), brief(f.cpu), ratio, target, tailRatio, tailTarget,
		})
	}
	return rows
}
