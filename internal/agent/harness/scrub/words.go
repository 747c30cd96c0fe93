package scrub

import (
	"slices"
	"strings"
	"sync"
)

var (
	word   = pattern(`[\pL\pN_@][\pL\pN_@'./:\\-]*[\pL\pN_](?:\(\))?/?|[\pL\pN]|[:=|?✓✔✅🔒]`)
	colour = pattern(`\x1b\[[0-9;]*m`)
	// name is a path, a file, a branch or a resource.
	name  = pattern(`/|^git:|\w\.[a-z]{1,5}$`)
	agent = pattern(`^(?:agent|worker|bot|session|holder|runner|claude|codex|gemini|cursor)[-_:]\w`)
	// otherSense is a lock, lease or token that has nothing to do with ours.
	otherSense = pattern(`\b(?:lock ?files?|locks? (?:contention|order(?:ing)?|free|screen|timeouts?|icon|step)|locked (?:in|out|to (?:v?\d|version))\w*` +
		`|(?:package|yarn|cargo|poetry|pnpm|gemfile|spin|read|rw|row|row level|table level|access exclusive|optimistic|pessimistic|interpreter|screen|caps|scroll|version|dependency|mutex|account) lock(?:s|ing)?` +
		`|(?:dhcp|ip|office|car|vehicle|apartment|tenant|rental|vault|blob|leader election) leases?|leases? (?:agreements?|contracts?|payments?|tables?|models?|forms?|terms?|pages?|endpoints?|tests?|modules?|packages?|struct|class|logic|code|handlers?)` +
		`|held back|force with lease|(?:api|auth|access|oauth|bearer|refresh|csrf|jwt|github|npm|session|login|reset|design) tokens?)\b`)
	contractions = sync.OnceValue(func() *strings.Replacer {
		return strings.NewReplacer("can't", "can not", "cannot", "can not", "won't", "will not", "n't", " not", "'ve", " have", "'m", " am",
			"'re", " are", "'ll", " will", "'d", " would", "it's", "it is", "lock's", "lock is", "lease's", "lease is", "'s", " s", "re-acquir", "reacquir", "and/or", "or", "-", " ", "_", " ")
	})
)

// stems has a part of some word that every claim needs.
var stems = []string{
	"lock", "leas", "hold", "held", "own", "token", "acqui", "exclusiv", "sole", "reserv", "claim", "grant", "gave", "issued", "control", "custody",
	"mine", "ours", "self", "selves", "belong", "checked out", "access", "dibs", "only", "writer", "one ", "nobody", "other agent", "need", "necessary", "have to", "🔒",
}

// mayClaim spares most sentences the rules, which are slow beside it.
func mayClaim(sentence string) bool {
	sentence = strings.ToLower(sentence)
	return slices.ContainsFunc(stems, func(stem string) bool { return strings.Contains(sentence, stem) })
}

// plain reduces text to the lower-case words that the rules read. It writes RES
// for a name, SELF for the holder, OTHER for another agent, CALL for a function
// and THING for a word of ours in another sense.
func (s *scrubber) plain(text string) string {
	var words []string
	for _, raw := range word().FindAllString(strings.ReplaceAll(colour().ReplaceAllString(text, ""), "’", "'"), -1) {
		w := strings.ToLower(raw)
		base, possessive := strings.CutSuffix(w, "'s")
		switch {
		case s.isHolder(strings.TrimSuffix(raw, "'s")):
			w = "SELF"
		case strings.HasSuffix(w, "()"):
			w = "CALL"
		case agent().MatchString(base) && base != "session_id":
			w = "OTHER"
		case w == "lock/lease" || w == "lease/lock" || w == "locks/leases" || w == "leases/locks":
			w = "lease"
		case name().MatchString(base) && w != "and/or":
			w = "RES"
		default:
			w, possessive = contractions().Replace(w), false
		}
		if possessive {
			w += " s"
		}
		words = append(words, w)
	}
	return otherSense().ReplaceAllString(strings.Join(words, " "), "THING")
}

// isHolder minds the case of a short name, lest "A" be taken for the article.
func (s *scrubber) isHolder(word string) bool {
	const short = 3
	return word == s.holder || (len(word) > short && strings.EqualFold(word, s.holder))
}
