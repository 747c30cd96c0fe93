package main

import "slices"

// summary is the manual's table: a line for each system, and a column for each load.
type summary struct {
	lines, columns []string
	cells          map[[2]string]string
}

func (s *summary) add(l load, trials []trial, results []figures) {
	if s.cells == nil {
		s.cells = map[[2]string]string{}
	}
	s.columns = append(s.columns, l.title)
	peer := judged(etcd, trials, results)
	for i, t := range trials {
		line, f := t.system.name, judged(t.system.name, trials, results)
		if t.client == stockClient {
			line, f = line+", "+stockClient, results[i]
		}
		if !slices.Contains(s.lines, line) {
			s.lines = append(s.lines, line)
		}
		cell := grouped("%.0f", f.perSecond)
		if peer.perSecond > 0 {
			cell += grouped(" (%.2f)", f.perSecond/peer.perSecond)
		}
		s.cells[[2]string{line, l.title}] = cell
	}
}

func (s *summary) rows() [][]string {
	return each(s.lines, func(line string) []string {
		return append([]string{line}, each(s.columns, func(column string) string { return s.cells[[2]string{line, column}] })...)
	})
}

func (s *summary) print() {
	printHeading("Summary", append([]string{"Cycles a second (× etcd)"}, s.columns...)...)
	for _, row := range s.rows() {
		printRow(row...)
	}
}
