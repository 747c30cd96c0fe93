package main

import (
	"context"
	"fmt"
	"os/exec"
	"strings"
)

// compareSpeed prints a table for each load, the ratios that have targets, and a summary.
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
	if err := printVersions(ctx, systems); err != nil {
		return err
	}
	var all []ratio
	var overview summary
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
			"× etcd", "× postgres", "× synced")
		for _, row := range speedRows(trials, results) {
			printRow(row...)
		}
		all = append(all, ratios(l, trials, results)...)
		overview.add(l, trials, results)
	}
	printRatios(all)
	overview.print()
	return nil
}

// printVersions names the releases of the servers that are not ours.
func printVersions(ctx context.Context, systems []*system) error {
	for _, s := range systems {
		if s.name != etcd && s.name != postgres && s.name != onRedis {
			continue
		}
		version, err := exec.CommandContext(ctx, s.processes[0].argv[0], "--version").Output()
		if err != nil {
			return err
		}
		fmt.Println(strings.Split(string(version), "\n")[0])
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
	case system == bare && (l.contended || l.calls > 0), l.contended && system != embedded && system != onRedis:
		return nil
	case system == postgres:
		return []string{"pgx"}
	default:
		return o.clients.picked
	}
}

func speedRows(trials []trial, results []figures) (rows [][]string) {
	for i, t := range trials {
		f := results[i]
		row := []string{t.system.name, t.client, grouped("%.0f", f.perSecond), brief(f.p50), brief(f.p99), brief(f.cpu)}
		for _, name := range []string{etcd, postgres, synced} {
			times := ""
			if peer := judged(name, trials, results); peer.perSecond > 0 {
				times = fmt.Sprintf("%.2f", f.perSecond/peer.perSecond)
			}
			row = append(row, times)
		}
		rows = append(rows, row)
	}
	return rows
}
