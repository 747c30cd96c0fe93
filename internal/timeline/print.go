package timeline

import (
	"fmt"
	"io"
	"strings"
	"time"
	"unicode"

	"golang.org/x/text/width"

	"github.com/leasefence/leasefence/api"
)

const (
	// widestColumn keeps one long name from pushing every line off the screen.
	// A longer cell is printed whole, and shifts only its own line.
	widestColumn   = 44
	shownResources = 3
)

type row [6]string

var header = row{"TIME", "EVENT", "HOLDER", "TOKEN", "RESOURCE", "DETAIL"}

// Printer writes entries in aligned columns. Unlike a tabwriter it keeps its
// widths from one call to the next, so that followed lines align too.
type Printer struct {
	W    io.Writer
	Zone *time.Location

	widths [len(header) - 1]int
	day    string
}

// Print writes entries, under a heading for each day.
func (p *Printer) Print(entries []Entry) error {
	rows := make([]row, len(entries))
	p.fit(header)
	for i, entry := range entries {
		rows[i] = p.row(entry)
		p.fit(rows[i])
	}
	var b strings.Builder
	for i, entry := range entries {
		if day := entry.At.In(p.Zone).Format("Monday 2006-01-02, MST"); day != p.day {
			if p.day != "" {
				b.WriteByte('\n')
			}
			p.day = day
			b.WriteString(day + "\n")
			p.write(&b, header)
		}
		p.write(&b, rows[i])
	}
	_, err := io.WriteString(p.W, b.String())
	return err
}

func (p *Printer) row(e Entry) row {
	clock, label, holder, token := e.At.In(p.Zone).Format(time.TimeOnly), api.Printable(string(e.Type)), "-", "-"
	if e.Approximate {
		clock = "~" + clock
	}
	switch e.Type {
	case api.EventExpire:
		label = "lapse"
	case api.EventFenced, api.EventRevoke, api.EventReset, TypeBypass:
		label = strings.ToUpper(label)
	case TypeSilence:
		return row{"", "...", "", "", "", e.Summary}
	default:
	}
	if e.Holder != "" {
		holder = api.Printable(e.Holder)
	}
	if e.Token != 0 {
		token = e.Token.String()
	}
	resources := api.Printable(strings.Join(e.Resources[:min(len(e.Resources), shownResources)], ", "))
	if more := len(e.Resources) - shownResources; more > 0 {
		resources += fmt.Sprintf(" and %d more", more)
	} else if resources == "" {
		resources = "-"
	}
	return row{clock, label, holder, token, resources, e.Summary}
}

func (p *Printer) fit(r row) {
	for i := range p.widths {
		if n := columns(r[i]); n <= widestColumn {
			p.widths[i] = max(p.widths[i], n)
		}
	}
	p.widths[1] = max(p.widths[1], len(api.EventRelease))
}

func (p *Printer) write(b *strings.Builder, r row) {
	var line string
	for i, w := range p.widths {
		// A silence reads across the empty columns.
		if i > 0 && r[i] == "" {
			break
		}
		line += r[i] + strings.Repeat(" ", max(0, w-columns(r[i]))+2)
	}
	b.WriteString(strings.TrimRight(line+r[len(r)-1], " ") + "\n")
}

// columns is how wide text is on a terminal.
func columns(text string) (n int) {
	for _, r := range text {
		switch kind := width.LookupRune(r).Kind(); {
		case unicode.In(r, unicode.Mn, unicode.Me):
		case kind == width.EastAsianWide || kind == width.EastAsianFullwidth:
			n += 2
		default:
			n++
		}
	}
	return n
}
