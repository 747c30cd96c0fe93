package scrub

import (
	"strings"
	"unicode"
)

var (
	// marker is a line's indent with its bullet, number, check box or quote mark.
	marker    = pattern(`^[\s\x{feff}]*(?:(?:[-*+•>]|#{1,6}|\d{1,3}[.)])\s+)*(?:\[(?:[ xX✓]|(?i:done|todo|in progress))\]\s*)?`)
	ticked    = pattern(`(?i)\[(?:x|✓|done)\]`)
	wholeLine = pattern(`[^\r\n]*(?:\r\n?|\n)|[^\r\n]+`)
	codeFence = pattern("^\\s*(?:```|~~~)\\s*([\\w+#-]*)")
	dataFence = pattern(`^(?i:|te?xt|plain(text)?|markdown|md|json|ya?ml|toml|xml|console)$`)
	tag       = pattern(`</?[A-Za-z][\w-]*>`)
	markup    = pattern(`</?[A-Za-z][\w-]*>|^\{|\}$`)
	dangling  = pattern(`(?i)\b(?:the|an?|on|for|of|to|by|my|our|i|we|is|are|am|still|currently|exclusive|have|has|holds?|holding|acquired|not|longer)$`)
	keyed     = pattern(`^[\w -]{1,30}:\s`)
	tableRule = pattern(`^[\s|:-]+$`)
	// heldTitle names a list of what the writer holds.
	heldTitle = pattern(`^(?:(?:my|our|current|currently|active|held|open|acquired|owned|live) )*` +
		`(?:(?:lease|lock)s?(?: (?:and |or )?(?:lease|lock)s?)?(?: (?:status|state|info|details|ownership))?(?: (?:that|i|we|you|currently|still|am|are|held|hold|holding|own|owned|acquired|by|me|us|in|hand))*` +
		`|(?:resources? )?(?:(?:i|we|currently|still) )*(?:held|hold|holding|leased|locked|own|owned)(?: resources?)?)$`)
	// heldItem is an entry in such a list: a name or a field, and no sentence.
	heldItem  = pattern(`^(?:(?:resources?|name|branch|holder|owner|status|state|held|path|file|id) :|(?:the )?RES\b|\S+(?: :|$)|.*\b(?:token|ttl|expires?|until)\b)`)
	ownRow    = pattern(`(?:^|\| )(?:held|holding|active|acquired|owned|mine|ours|me|us|SELF|this (?:agent|session)|held by (?:me|us|SELF))(?: \||$)`)
	rowOfLock = pattern(`\b(?:leases?|locks?|token|holder)\b`)
)

// wrapWidth is the least length of a line that was broken for its width.
const wrapWidth = 60

// document scrubs a summary line by line, minding what Markdown makes of each.
func (s *scrubber) document(text string) string {
	var out strings.Builder
	var fenced, code bool
	var list heldList
	for _, line := range unwrap(text) {
		if m := codeFence().FindStringSubmatch(line); m != nil {
			fenced = !fenced
			code = fenced && !dataFence().MatchString(m[1])
			out.WriteString(line)
			continue
		}
		if code {
			out.WriteString(line)
			continue
		}
		out.WriteString(s.line(line, &list))
	}
	return out.String() + list.end(s)
}

// unwrap splits text into lines, and keeps together a sentence that was wrapped.
func unwrap(text string) []string {
	var lines []string
	start, at, last := 0, 0, ""
	for _, line := range wholeLine().FindAllString(text, -1) {
		if at > 0 && !continues(last, line) {
			lines, start = append(lines, text[start:at]), at
		}
		at, last = at+len(line), line
	}
	return append(lines, text[start:])
}

func continues(last, next string) bool {
	last, next = strings.TrimSpace(last), strings.TrimSpace(next)
	if last == "" || next == "" || last[0] == '#' || strings.ContainsAny(last[len(last)-1:], ".!?:|>") ||
		marker().FindString(next) != "" || keyed().MatchString(next) || codeFence().MatchString(next) || codeFence().MatchString(last) {
		return false
	}
	return dangling().MatchString(last) || (len(last) >= wrapWidth && (unicode.IsLower(rune(next[0])) || next[0] == '(' || next[0] == '`'))
}

// heldList follows a title such as "Active leases:" or a table's head, whose
// entries are claims though they have no verb.
type heldList struct {
	open bool
	// title is held back until it is known whether any entry stays.
	title string
	// indent is that of a title that is itself an item, and otherwise -1.
	indent  int
	entries int
	cutAny  bool
	// table is true in a table that is about leases.
	table bool
}

// end closes the list, and returns its title unless all under it was cut.
func (l *heldList) end(s *scrubber) string {
	title := l.title
	if l.cutAny && !tag().MatchString(title) {
		s.cut(title)
		title = ""
	}
	*l = heldList{}
	return title
}

func (l *heldList) keep(line string) string {
	title := l.title
	l.title = ""
	return title + line
}

func (s *scrubber) line(line string, list *heldList) string {
	body := strings.TrimRight(line, " \t\r\n")
	lead := marker().FindString(body)
	body, ending := body[len(lead):], line[len(body):]
	indent := len(line) - len(strings.TrimLeft(line, " \t"))
	if body == "" {
		s.topic, s.afterClaim = false, false
		if list.open && list.entries == 0 {
			list.title += line
			return ""
		}
		return list.end(s) + line
	}
	var before string
	if list.open && (strings.Contains(lead, "#") || indent <= list.indent || strings.HasPrefix(body, "</")) {
		before = list.end(s)
	}
	if s.isTitle(lead, body) {
		before += list.end(s)
		*list = heldList{open: true, title: line, indent: -1}
		if bullet := strings.TrimSpace(lead); bullet != "" && bullet[0] != '#' {
			list.indent = indent
		}
		return before
	}
	list.entries++
	if s.isEntry(body, list) {
		s.cut(body)
		list.cutAny = true
		return before
	}
	s.midLine, s.ticked = false, ticked().MatchString(lead)
	kept := s.prose(body)
	if kept != body && !strings.ContainsFunc(kept, isWord) {
		list.cutAny = true
		return before
	}
	return before + list.keep(lead+kept+ending)
}

func (s *scrubber) isTitle(lead, body string) bool {
	bare := strings.TrimRight(body, "*_ [{")
	shaped := strings.Contains(lead, "#") || strings.HasSuffix(bare, ":") || strings.HasSuffix(body, "**") ||
		(tag().FindString(body) == body && body[1] != '/')
	return shaped && len(body) < wrapWidth && heldTitle().MatchString(strings.Trim(s.plain(strings.Trim(body, "<>")), " :"))
}

// isEntry reports whether a line is a claim by where it stands.
func (s *scrubber) isEntry(body string, list *heldList) bool {
	if body[0] != '|' {
		list.table = false
		if !list.open {
			return false
		}
		words := s.plain(body)
		return heldItem().MatchString(words) && !notOwnEntry(words)
	}
	if tableRule().MatchString(body) {
		return false
	}
	words := s.plain(body)
	about := rowOfLock().MatchString(words)
	isHead := !list.table && about && !strings.Contains(words, "RES") && !strings.ContainsAny(words, "0123456789") && !ownRow().MatchString(words)
	list.table = list.table || about
	return !isHead && !notOwnEntry(words) && ((list.table && ownRow().MatchString(words)) || (list.open && strings.Contains(words, "RES")))
}

// prose scrubs the text between tags, and leaves the tags and tables standing.
func (s *scrubber) prose(body string) string {
	if body[0] == '|' {
		return body
	}
	var out strings.Builder
	at := 0
	for _, span := range markup().FindAllStringIndex(body, -1) {
		out.WriteString(s.sentences(body[at:span[0]]))
		out.WriteString(body[span[0]:span[1]])
		at = span[1]
	}
	return out.String() + s.sentences(body[at:])
}

func isWord(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) }
