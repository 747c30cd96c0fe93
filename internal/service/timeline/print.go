package timeline

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/leasefence/leasefence/api"
)

const (
	// widestColumn keeps one long name from pushing every line off the screen.
	// A longer holder is shortened, and a longer resource ends its line.
	widestColumn   = 44
	shownResources = 3
)

type cells [6]string

var header = cells{"TIME", "EVENT", "HOLDER", "TOKEN", "RESOURCE", "DETAIL"}

// Printer writes entries in aligned columns. Unlike a tabwriter it keeps its
// widths from one call to the next, so that followed lines align too.
type Printer struct {
	W    io.Writer
	Zone *time.Location

	widths [len(header) - 1]int
	day    string
	names  names
}

// Print writes entries, under a heading for each day. The header comes again if
// a column has had to grow since the last call.
func (p *Printer) Print(entries []Entry) error {
	rows := make([]cells, len(entries))
	var b strings.Builder
	before := p.widths
	p.fit(header)
	for i, entry := range entries {
		holder, legend := p.names.fit(entry.Holder)
		b.WriteString(legend)
		rows[i] = p.row(entry, holder)
		p.fit(rows[i])
	}
	for i, entry := range entries {
		if day := entry.At.In(p.Zone).Format("Monday 2006-01-02, MST"); day != p.day {
			if p.day != "" {
				b.WriteByte('\n')
			}
			p.day = day
			b.WriteString(day + "\n")
			p.write(&b, header)
		} else if i == 0 && p.widths != before {
			p.write(&b, header)
		}
		p.write(&b, rows[i])
	}
	_, err := io.WriteString(p.W, b.String())
	return err
}

func (p *Printer) row(e Entry, holder string) cells {
	clock, token := e.At.In(p.Zone).Format(time.TimeOnly), "-"
	if e.Approximate {
		clock = "~" + clock
	}
	if e.Type == api.EventSilence {
		return cells{"", "...", "", "", "", e.Summary}
	}
	if e.Token != 0 {
		token = e.Token.String()
	}
	resources := api.Printable(strings.Join(e.Resources[:min(len(e.Resources), shownResources)], ", "))
	if more := len(e.Resources) - shownResources; more > 0 {
		resources += fmt.Sprintf(" and %d more", more)
	}
	return cells{clock, api.Printable(label(e.Type, &e.Work)), cmp.Or(holder, "-"), token, cmp.Or(resources, "-"), e.Summary}
}

func (p *Printer) fit(r cells) {
	for i := range p.widths {
		if n := columns(r[i]); n <= widestColumn {
			p.widths[i] = max(p.widths[i], n)
		}
	}
	p.widths[1] = max(p.widths[1], len(api.EventRelease))
}

func (p *Printer) write(b *strings.Builder, r cells) {
	var line string
	indent := 0
	for i, w := range p.widths {
		// A silence reads across the empty columns.
		if i > 0 && r[i] == "" {
			break
		}
		line, indent = line+r[i], indent+w+2
		if n := columns(r[i]); n > w {
			line += "\n" + strings.Repeat(" ", indent)
		} else {
			line += strings.Repeat(" ", w-n+2)
		}
	}
	b.WriteString(strings.TrimRight(line+r[len(r)-1], " \n") + "\n")
}

// Sort puts entries in order of time, with a silence before what ended it. A
// lapse is stamped with its deadline, but can be recorded later.
func Sort(entries []Entry) {
	rank := func(e Entry) int {
		if e.Type == api.EventSilence && !e.Ongoing {
			return 0
		}
		return 1
	}
	slices.SortStableFunc(entries, func(a, b Entry) int { return cmp.Or(a.At.Compare(b.At), rank(a)-rank(b)) })
}
