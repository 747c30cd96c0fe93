package scrub

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

// space takes in the no-break spaces of pasted text.
const space = `[\s\p{Zs}]`

var (
	sentenceEnd = pattern(`[.!?]+["'*_)\]]*(?:` + space + `+|$)`)
	// joint is what stands between two clauses.
	joint = pattern(`(?i)(?:[;,]` + space + `+|` + space + `*[—→]` + space + `*|` + space + `+(?:--?|–|->|=>|\||\+|&)` + space + `+|` + space + `+)(?:(?:and|but|so|because|since|while|which|although|though|whereas|then|before|after)` + space + `+)+` +
		`|[;,]` + space + `+|` + space + `*[—→]` + space + `*|` + space + `+(?:--?|–|->|=>|\||\+|&)` + space + `+`)
	aside = pattern(`\s*(?:\([^()]*\)|\[[^\[\]]*\])`)
	order = pattern(`^(?:acquire|get|take|obtain|renew)\b`)
	// unbroken is what no joint splits: brackets, and a run of adjectives.
	unbroken = pattern(`\([^()]*\)|\[[^\[\]]*\]|\b[Aa]n? (?:active|valid|exclusive|live|fresh|current)(?:,| and) `)
	// rider is a claim tacked on to a fact, with no joint before it.
	rider = pattern(`(?i)\s+(?:under|using|with|via)\s+(?:my|our)\s+(?:[\w-]+\s+){0,2}(?:lease|lock)\b(?:\s+(?:on|for)\s+\S*[^\s.,;])?` +
		`|\s+(?:under|using|with|via)\s+the\s+(?:\S+\s+)?(?:lease|lock)\s+(?:that\s+)?(?:I|we)\s+(?:still\s+|currently\s+)?(?:hold|have|own)\b(?:\s+(?:on|for)\s+\S*[^\s.,;])?`)
	// purpose is what a claim was for, which is a fact about the work.
	purpose = pattern(`(?i)\s+(?:in order )?to\s+(?:add|apply|fix|write|edit|update|rename|run|push|finish|change|create|remove|drop|rewrite|land|migrate|backfill|\w+ (?:the|an?))\b`)
)

// sentences scrubs running text.
func (s *scrubber) sentences(text string) string {
	var out strings.Builder
	at, cutLast := 0, false
	for _, span := range append(sentenceEnd().FindAllStringIndex(text, -1), []int{len(text), len(text)}) {
		body, stop := text[at:span[0]], text[span[0]:span[1]]
		at = span[1]
		if body == "" {
			out.WriteString(stop)
			continue
		}
		kept := s.sentence(body)
		if cutLast = kept != body && !strings.ContainsFunc(kept, isWord); !cutLast {
			out.WriteString(kept + stop)
		}
	}
	if cutLast {
		return strings.TrimRight(out.String(), " ")
	}
	return out.String()
}

// clause is a piece of a sentence, with the joint that came before it.
type clause struct{ joint, text string }

// clauses splits a sentence at its joints, but not inside brackets.
func clauses(sentence string) []clause {
	masked := unbroken().ReplaceAllStringFunc(sentence, func(text string) string { return strings.Repeat("x", len(text)) })
	var parts []clause
	at, before := 0, ""
	for _, span := range joint().FindAllStringIndex(masked, -1) {
		parts = append(parts, clause{before, sentence[at:span[0]]})
		before, at = sentence[span[0]:span[1]], span[1]
	}
	return append(parts, clause{before, sentence[at:]})
}

// sentence returns what is left of a sentence without its claims.
func (s *scrubber) sentence(sentence string) string {
	if !s.afterClaim && !s.topic && !mayClaim(sentence) {
		s.midLine = true
		return sentence
	}
	whole := s.plain(sentence)
	r := reading{code: codeTalk().MatchString(whole), ended: endsLease().MatchString(whole)}
	var out strings.Builder
	cutFirst := false
	for i, c := range clauses(sentence) {
		kept := s.clause(c, &r)
		switch {
		case kept == "" && c.text != "":
			cutFirst = cutFirst || i == 0
		case cutFirst && out.Len() == 0:
			out.WriteString(startLike(sentence, kept))
		default:
			out.WriteString(c.joint + kept)
		}
	}
	return out.String()
}

// clause returns what is left of one clause.
func (s *scrubber) clause(c clause, r *reading) string {
	words := s.plain(aside().ReplaceAllString(c.text, ""))
	r.topic = s.topic
	if s.ticked {
		words = order().ReplaceAllString(words, "acquired")
	}
	claimed := r.claims(s.plain(c.joint), words) || (s.afterClaim && (isDetail(words) || (s.midLine && onlyName().MatchString(words) && !rival().MatchString(s.plain(c.text)))))
	s.midLine = true
	s.topic = s.topic || claimed || leaseNoun().MatchString(words)
	if !claimed {
		kept := s.withoutAsides(c.text, r)
		s.afterClaim = false
		return kept
	}
	s.afterClaim = true
	if kept := rider().ReplaceAllString(c.text, ""); kept != c.text && !r.claims("", s.plain(kept)) {
		s.cut(rider().FindString(c.text))
		return s.withoutAsides(kept, r)
	}
	// What the claim was for, and facts in its brackets, outlive it.
	var facts []string
	text := aside().ReplaceAllStringFunc(c.text, func(bracket string) string {
		inner := strings.TrimSpace(bracket)
		if kept := s.sentence(inner[1 : len(inner)-1]); strings.ContainsFunc(kept, isWord) {
			facts = append(facts, kept)
		}
		s.afterClaim = true
		return ""
	})
	if span := purpose().FindStringIndex(text); span != nil && r.claims("", s.plain(text[:span[0]])) {
		text, facts = text[:span[0]], append([]string{"(aim:" + text[span[0]:] + ")"}, facts...)
	}
	s.cut(text)
	return strings.Join(facts, "; ")
}

// withoutAsides scrubs what a kept clause has in brackets.
func (s *scrubber) withoutAsides(text string, r *reading) string {
	if r.foreign || r.unreal || r.code {
		return text
	}
	return aside().ReplaceAllStringFunc(text, func(bracket string) string {
		open := strings.IndexAny(bracket, "([") + 1
		inner := bracket[open : len(bracket)-1]
		switch kept := s.sentence(inner); {
		case kept == inner:
			return bracket
		case strings.ContainsFunc(kept, isWord):
			return bracket[:open] + kept + bracket[len(bracket)-1:]
		}
		return ""
	})
}

// startLike gives rest a capital if the sentence had one and rest starts with a
// plain word, not with a name whose case matters.
func startLike(sentence, rest string) string {
	first, _ := utf8.DecodeRuneInString(sentence)
	word, _, _ := strings.Cut(rest, " ")
	if !unicode.IsUpper(first) || word == "" || strings.ContainsFunc(word, func(r rune) bool { return r < 'a' || r > 'z' }) {
		return rest
	}
	return strings.ToUpper(rest[:1]) + rest[1:]
}
