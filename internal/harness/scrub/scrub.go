// Package scrub removes claims to hold a lease from a compaction summary, by one
// rule about English words. It steers a model and guarantees nothing: the live
// status that follows the summary is what corrects it. It imports only text from
// this module.
package scrub

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/leasefence/leasefence/internal/text"
)

// Result is a summary without its claims.
type Result struct {
	Text string
	// Removed has each piece that was cut, in order.
	Removed []string
}

var (
	// resource is what looks like a resource's name, and claim what claims one.
	resource = text.Pattern(`\bgit:\S|[a-z]/`)
	claim    = text.Pattern(`(?i)(^|[^a-z/.-])(holds?|held|hold(ing|er)|own(s|ed|er|ership)?|mine|ours|(re-?)?acquired|claimed|reserved|granted|` +
		`(leas|lock)(e|es|ed|ing|s|eholder)?|exclusive(ly)?|sole|control|token:? \d+)($|[^\w/.-]|\.$)`)
	// content is a file that holds something, which is no claim.
	content = text.Pattern(`(?i)(^|[\s"'\x60])[\w./-]*(/|\.[a-z])[\w./-]*["'\x60]? ((now|still|also|only|already) )?(holds|owns) `)
	// unnamed is a claim that names no resource: the writer has a lease, a lease is
	// the writer's, a lease stands, or the writer has something to itself.
	unnamed = text.Pattern(`(?i)(^|\b(I|we|you|agent|assistant|session)(\S{1,5})? )((am|are|was|still|currently|now|already|have|has|been|should|continue to) )*` +
		`(holds?|holding|ha(ve|s)|owns?|possess(es)?|(re-?)?acquir(ed|ing)|obtained|got|took|kept|granted|renewed) (\S+ ){0,3}(lease|lock)s?($|\W$| \(| (on|for|until|with|at|that)\b)|` +
		`\b(my|our) (\S+ )?(leases?|locks?|ownership|reservation|token)( (is|are|has|remains?|covers|expires|on|of)\b|:| \d)|\b(lease|lock|locked|reserved|token)\b.* (mine|ours|(to|for|by|with) (me|us|this session))\b|` +
		`(^|\b(the|both) |: |\d )\W*(lease|lock)('?s)?\W* (\(.*\) )?((is|are|was|has|been|still|remains?|now) )*(held|valid|active|acquired|obtained|granted|renewed|good for|expires|in hand)\b|` +
		`\b(I|we|me|us|my|our)\b.*\bexclusive (\S+ )?(access|rights?|control|use)\b|\b((has|holds?)_(lease|lock)|(lease|lock)_held)\W+true|\b(fencing|lease) token\W+\d|` +
		`^\W*((my|active|current|held) )+(lease|lock)s?\W*$|\b(lease|lock)\b.*(not|n't) (yet |been )*(released|lapsed|expired)|(not|n't) (yet )?released the (lease|lock)`)
	// detail goes with the claim before it: a bare name, a token or an expiry.
	detail = text.Pattern(`(?i)^(\S*(/|git:)\S*|(token|ttl|(it )?expires|until|no need to)\b.*|\S+ \(token.*)$`)
	// notNow marks a plan or an ending, unless stillNow takes that back.
	notNow = text.Pattern(`(?i)\b(no longer|(not|\w+n't|never) (hold|have|own|held|acquired?)|holds? no|none|released|lapsed|expired|lost|revoked|fenced|superseded|` +
		`must|will|(to|should) (re-?)?acquire|wait(ing)?|another|someone)\b|^(if|once|when|before|acquire|release)\b`)
	stillNow = text.Pattern(`(?i)\b(no need|(not|\w+n't) (yet |been )*(released|lapsed|expired|lost)|be released)\b`)
	// named finds a holder's name, which has a digit or a sign that no word has.
	named = text.Pattern(`(?i)(?:^|[\s"'\x60(])([a-z]\w*[-:@\d][\w:@/.-]*)["'\x60]? (?:still |now |currently )?(?:holds|has|owns|held|took|acquired|is holding)\b|` +
		`\b(?:by|to) ["'\x60]?([a-z]\w*[-:@\d][\w:@/-]*)`)

	// frame is what is never cut from a line that stays: its bullet, and tags.
	frame = text.Pattern(`</?[A-Za-z][\w-]*>|^\s*(?:(?:[-*+•>]|#{1,6}|\d{1,3}[.)]|\[[ xX]\])\s+)+|^\s+|^\{|\}?\s*$`)
	// joint ends a clause, except inside brackets.
	joint = text.Pattern(`\([^()]*\)|[.!?]\s+|[,;]\s+(?:(?:and|but|so) )?|\s(?:and|but)\s`)
	// oldStatus matches the text of client.Status, which was true only once.
	oldStatus = text.Pattern(`(?m)^[ \t]*\[Leasefence status of .*\n(?:[ \t]*(?:[A-Z]+: |You hold |And \d+ more).*(?:\n|\z))*(?:[ \t]*\[End of Leasefence status\][ \t\r]*\n?)?`)
	wholeLine = text.Pattern(`[^\r\n]*(?:\r\n?|\n)|[^\r\n]+`)
)

// stems has one that is in each match of claim and unnamed, which spares most lines and clauses those.
var stems = []string{"hold", "held", "own", "mine", "ours", "acquir", "claim", "reserv", "grant", "leas", "lock", "exclusive", "sole", "control", "token"}

func hasStem(text string) bool {
	text = strings.ToLower(text)
	return slices.ContainsFunc(stems, func(stem string) bool { return strings.Contains(text, stem) })
}

// Claims removes any earlier status, and each clause that has a word for holding
// beside a path, a branch or one of resources, or that says "I hold the lock".
// Holder, which may be empty, is the writer's own name: what the summary says of
// other holders is kept.
func Claims(summary, holder string, resources ...string) Result {
	s := scrubber{holder: holder, resources: resources}
	if strings.Contains(summary, "[Leasefence status of ") {
		summary = oldStatus().ReplaceAllStringFunc(summary, func(block string) string {
			s.removed = append(s.removed, strings.TrimSpace(block))
			return ""
		})
	}
	var kept strings.Builder
	for lines := range strings.Lines(summary) {
		if s.afterClaim || hasStem(lines) {
			lines = wholeLine().ReplaceAllStringFunc(lines, s.line)
		}
		kept.WriteString(lines)
	}
	return Result{Text: kept.String(), Removed: s.removed}
}

// WithStatus ends the scrubbed text with the live status.
func (r Result) WithStatus(status string) string {
	text := strings.TrimRight(r.Text, " \t\r\n")
	if text == "" {
		return status + "\n"
	}
	return text + "\n\n" + status + "\n"
}

type scrubber struct {
	holder             string
	resources, removed []string
	afterClaim         bool
}

func (s *scrubber) line(line string) string {
	var out strings.Builder
	at := 0
	for _, span := range frame().FindAllStringIndex(line, -1) {
		out.WriteString(s.clauses(line[at:span[0]]) + line[span[0]:span[1]])
		at = span[1]
	}
	kept := out.String() + s.clauses(line[at:])
	if kept != line && !strings.ContainsFunc(kept, unicode.IsLetter) {
		return ""
	}
	return kept
}

func (s *scrubber) clauses(text string) string {
	var out strings.Builder
	at, between, capital := 0, "", false
	for _, span := range append(joint().FindAllStringIndex(text, -1), []int{len(text), len(text)}) {
		clause, after := text[at:span[0]], text[span[0]:span[1]]
		if strings.HasPrefix(after, "(") {
			continue
		}
		at = span[1]
		first, size := utf8.DecodeRuneInString(clause)
		if clause == "" {
			out.WriteString(between)
			between = after
			continue
		}
		if s.afterClaim = s.isClaim(clause) || (s.afterClaim && detail().MatchString(clause)); s.afterClaim {
			s.removed = append(s.removed, strings.TrimSpace(clause))
			capital = capital || (unicode.IsUpper(first) && !strings.ContainsAny(between, ",;"))
			continue
		}
		// Only a plain word starts the sentence anew: a name keeps its case.
		if word, _, _ := strings.Cut(clause, " "); capital && !strings.ContainsAny(word, "-_./:") {
			clause = string(unicode.ToUpper(first)) + clause[size:]
		}
		out.WriteString(between + clause)
		between, capital = after, false
	}
	switch {
	case !s.afterClaim:
		out.WriteString(between)
	case between != "" && strings.ContainsAny(between[:1], ".!?"):
		out.WriteString(between[:1])
	}
	return out.String()
}

func (s *scrubber) isClaim(clause string) bool {
	if !hasStem(clause) {
		return false
	}
	clause = strings.Join(strings.Fields(clause), " ")
	names := func(resource string) bool { return strings.Contains(clause, strings.TrimPrefix(resource, "git:")) }
	if file := content().FindString(clause); file != "" && (s.holder == "" || !strings.Contains(file, s.holder)) {
		clause = strings.Replace(clause, file, " ", 1)
	}
	about := unnamed().MatchString(clause) || (claim().MatchString(clause) && (resource().MatchString(clause) || slices.ContainsFunc(s.resources, names)))
	if !about || (notNow().MatchString(clause) && !stillNow().MatchString(clause)) {
		return false
	}
	who := named().FindStringSubmatch(clause)
	return who == nil || strings.EqualFold(who[1]+who[2], s.holder)
}
