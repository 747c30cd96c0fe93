// Package scrub removes claims to hold a lease or lock from a compaction
// summary, and keeps the rest of it byte for byte. It reads English by rule, so
// it steers a model and guarantees nothing. It imports nothing from this module.
package scrub

import (
	"regexp"
	"strings"
	"sync"
)

// Result is a summary without its claims.
type Result struct {
	Text string
	// Removed has each piece that was cut, in order.
	Removed []string
}

// Claims removes the writer's claims to hold a lease or lock, and any earlier
// status block. Holder, which may be empty, is the writer's own name: what the
// summary says of other holders is kept.
func Claims(summary, holder string) Result {
	s := scrubber{holder: holder}
	summary = oldStatus().ReplaceAllStringFunc(summary, func(block string) string {
		s.cut(block)
		return ""
	})
	return Result{Text: s.document(summary), Removed: s.removed}
}

// WithStatus ends the scrubbed text with the live status.
func (r Result) WithStatus(status string) string {
	text := strings.TrimRight(r.Text, " \t\r\n")
	if text == "" {
		return status + "\n"
	}
	return text + "\n\n" + status + "\n"
}

// oldStatus matches the text of client.Status, which was true only once.
var oldStatus = pattern(`(?m)^[ \t]*\[Leasefence status of .*\n(?:[ \t]*(?:[A-Z]+: |You hold no lease|And \d+ more).*(?:\n|\z))*(?:[ \t]*\[End of Leasefence status\][ \t\r]*\n?)?`)

// scrubber is the state of one pass over a summary.
type scrubber struct {
	holder  string
	removed []string
	// topic is true while "it" would mean a lease.
	topic bool
	// afterClaim is true if the last clause was cut, so that its details go too.
	afterClaim bool
	// midLine is true after a line's first clause.
	midLine bool
	// ticked is true in a finished item, where "acquire" means that it was done.
	ticked bool
}

func (s *scrubber) cut(text string) {
	if text = strings.TrimSpace(text); text != "" {
		s.removed = append(s.removed, text)
	}
}

// pattern compiles on first use, since every hook call starts this binary.
func pattern(expr string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(expr) })
}
