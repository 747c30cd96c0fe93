package scrub

import "strings"

// Pieces of the rules, which read the output of plain.
const (
	self    = `(?:i|we|you|SELF|(?:the|this) (?:current )?(?:assistant|agent|session|model|ai)|assistant|claude|codex|gemini)`
	selfObj = `(?:me|us|myself|ourselves|` + self + `)`
	own     = `(?:my|our|your|` + self + ` s)`
	place   = `(?:the )?(?:RES|(?:\S+ ){0,2}(?:branch|folder|directory|database|db|schema|migrations))`
	noun    = `(?:leases?|locks?|reservation|(?:fenc(?:e|ing) )token|token \d+|(?:exclusive|sole) (?:write |edit )?(?:access|ownership|control|rights?|use|hold|claim)|exclusivity|(?:ownership|control|custody) (?:of|over) ` + place + `|claim on|write access to RES|dibs)`
	filler  = `(?:(?:am|are|is|was|were|have|has|had|been|do|does|did|still|currently|now|already|also|just|successfully|then|presently|actively|exclusively|safely|finally|again|therefore|definitely|should|continues? to|managed to|able to|earlier|first) )*`
	touch   = `(?:touch|write|modify|edit|push|change|migrate)`
	gap     = `(?:\S+ ){0,4}?`
	holds   = `(?:holds?|holding|owns?|owning|possess(?:es)?|retain(?:s|ed|ing)?|keep(?:s|ing)|kept|maintain(?:s|ing)?|carry(?:ing)?|sitting on|in possession of|(?:operating|working|running|proceeding) under)`
	gets    = `(?:(?:re)?acquired|obtained|got|gotten|took|taken|grabbed|secured|claimed|won|received|renewed|extended|refreshed|resumed|granted|given|issued|regained|acquiring|obtaining|securing|renewing|picked up|snagged)`
	// head follows a noun that is not just describing the next, as in "a lock error".
	head     = `(?:$| (?:[^a-z]|(?:on|for|over|of|to|at|in|with|until|till|through|from|via|as|by|that|covering|covers|token|ttl|id|expiring|valid|held|now|right|still|again|already|here|earlier|too|myself|ourselves|when|during|throughout|ready|open|active|alive|back|first|is|are|was|has|have|will|should|remains?|stays?|stands?|expires?|lasts?|runs?|i|we|a|an|the|this|\w+ly)\b))`
	standing = `(?:held|active|valid|live|alive|current|good|ours|mine|yours|owned|intact|ok|fine|healthy|open|confirmed|retained|in (?:place|effect|force|hand|(?:my|our) (?:hands|possession|name))|with (?:me|us)|` + gets + `)`
)

var (
	leaseNoun = pattern(`\b` + noun + `\b`)
	// anchored is a noun that means ours even amid talk of code.
	anchored = pattern(`\b(?:token \d+|(?:lock|lease)s? (?:on|for|over) (?:the )?RES|(?:RES|migrations?|branch) (?:lock|lease))\b`)
	codeTalk = pattern(`\b(?:mutex(?:es)?|rwmutex|semaphores?|goroutines?|threads?|functions?|methods?|callers?|callbacks?|deadlocks?|race|critical section|synchronized|defer|loop|constructor|handlers?|panic|codeowners|iterat\w+|hot path|gil|CALL|map|cache|struct|transactions?|query|queries)\b`)

	// byVerb captures the subject of a verb of having or getting.
	byVerb = pattern(`^(.*?)\b` + filler + `(?:(?:` + holds + `|` + gets + `) ` + gap + noun + head +
		`|(?:have|has|having) (?:(?:the|an?|both|two|three|its|my|our|RES|active|valid|live|exclusive|current|write|open|unexpired|fresh|new|\d+(?: ?(?:m|min|minute|s|second))?|\w+ migrations?|migrations?|branch|schema) )*` + noun + head +
		`|(?:holds?|holding|owns?|locked|locked down|locking|leased|leasing|reserved|claimed|(?:re)?acquired) (?:both |the )?RES|(?:have|has) (?:\S+ ){1,3}to (?:myself|ourselves)|(?:have|has|got) (?:the )?(?:\S+ ){1,2}(?:locked|leased|reserved|checked out exclusively)` +
		`|(?:locked|leased|reserved|own|owns) the (?:\S+ ){0,2}(?:branch|folder|directory|database|db|migrations)` +
		`|(?:am|are|is|remains?) (?:still |now |currently )?the (?:(?:current|sole|only|exclusive|active) )*(?:(?:lease|lock) ?(?:holder|owner)|(?:holder|owner) (?:of|for|on) (?:the )?(?:RES|\S+ lease|\S+ lock|lease|lock)|writer|ones? (?:allowed|who can)))`)
	byPronoun  = pattern(`^(.*?)\b` + filler + `(?:(?:holds?|holding|owns?|renewed|reacquired|extended) (?:it|them|both)\b|(?:have|has|got) (?:it|them)(?: now| still| until .*)?$)`)
	ownSubject = pattern(`(?:^|: |\b` + self + ` |\b(?:note|remember|reminder|important|fyi|currently|still|now|after|since|as|by|while|with|\d+|[✓✔✅🔒]) )$|^[✓✔✅🔒] $`)
	// outright needs no subject: the clause as a whole is a claim.
	outright = pattern(`\b` + noun + ` (?:(?:on|for|of|over|to|at) (?:\S+ ){1,4}?|RES |\d+ |token \d+ )?(?:: )?` + filler + `(?:(?:remains?|stays?|be|being|seems?|looks?) )?` + filler + standing + `\b` +
		`|\b` + noun + ` ` + gap + `(?:expires?|expiring|runs? (?:until|through|out)|lasts?|good (?:for|until)|will (?:not )?(?:expire|last)|has (?:about |another |roughly )?\S+ (?:more )?(?:min\w* |sec\w* )?(?:left|remaining)|belongs to ` + selfObj + `)\b` +
		`|\b` + own + ` (?:\S+ ){0,2}?(?:leases?|locks?|fenc(?:e|ing) token|token (?:is )?\d+|reservation|exclusive access)` + head + `|\b` + own + ` (?:(?:claim|hold) (?:on|over)|(?:ownership|control) of) ` + place +
		`|\b(?:leases?|locks?) (?:that |which )?` + self + ` ` + filler + `(?:` + holds + `|` + gets + `|have|has)\b` +
		`|\b(?:locked|leased|reserved|held|owned|claimed|granted|checked out) (?:exclusively )?(?:by|to|for|under) ` + selfObj + `(?: |$)|\bonly ` + self + ` (?:can|may|am allowed to|are allowed to) ` + touch + `|\bacquisition ` + gap + noun + ` ` + gap + `(?:succeeded|successful|completed?)|^as the (?:current )?(?:lease|lock) ?(?:holder|owner)$|\b(?:granted|gave|issued) (?:me|us) (?:RES|` + gap + noun + `)|\bacquire (?:\S+ )?(?:succeeded|was successful)|^(?:current )?token [:=] \d+$` +
		`|\b(?:RES|branch|folder|directory|database|migrations) (?:` + filler + `|remains? )(?:all )?(?:mine|ours|yours|belongs? to ` + selfObj + `|under ` + own + ` (?:\S+ )?control)\b` +
		`|^(?:\S+ ){0,2}RES (?:: )?` + filler + `(?:remains? )?(?:leased|locked|held)(?: |$)` +
		`|\b(?:active|current|held|live|valid|open) (?:leases?|locks?|fenc(?:e|ing) token)(?: (?:on|for|is|are|=|:) | RES| token|$)` +
		`|\b(?:leases?|locks?)(?: (?:status|state|held|holder|owner|ownership))? [:=] (?:RES|yes|true|[✓✔✅🔒]|` + standing + `|` + selfObj + `)(?: |$)` +
		`|\b(?:has|have|holds?|holding) (?:lease|lock) [:=] (?:true|yes)|^(?:currently |still )?(?:holding|held|holds|owns?|leased|locked) : (?:the )?RES` +
		`|\b(?:fenc(?:e|ing)|lease) (?:token|id) (?:[:=] |is )?\S*\d|^(?:🔒 )?(?:lease|lock) (?:on |for )?RES(?: token \d+| [✓✔✅])?$|^🔒 RES` +
		`|\b(?:working|operating|still|currently|is|are|am) under (?:an? |the )?(?:\S+ )?lease\b`)
	// byDenial is a claim in the form of a negative.
	byDenial = pattern(`\b(?:no need|not need|not necessary|unnecessary|not have) to (?:reacquire|(?:acquire|request|take|get|renew|check|lock) .*(?:again|lease|lock))|\bno reacquir\w+ (?:is )?(?:needed|required|necessary)` +
		`|\b(?:have|has) (?:not|never) (?:yet )?(?:released|given up|lost|dropped|let go of) ` + gap + `(?:lease|lock)s?\b|\b(?:not yet|never|did not|have not) (?:released?|g[ai]ven?|lost|lose|dropped|handed|returned) ` + gap + `(?:lease|lock)s?\b` +
		`|\b(?:lease|lock)s? ` + gap + `(?:not|never) (?:yet )?(?:been )?(?:released|expired?|lapsed?|run out|timed out|revoked)\b` +
		`|\b(?:nobody|no one|no other agents?)(?: else)? (?:can|may|is able to|is allowed to) ` + touch + `\b|\bother agents (?:are (?:locked out|blocked|THING)|can not ` + touch + `)`)

	// personal is the last resort: the writer and a lease in one clause, with no
	// verb of work that would make the lease its subject matter.
	personal = pattern(`\b(?:(?:i|we|me|us|mine|ours|SELF)\b.* (?:leases?|locks? (?:on|for|over) ` + place + `)` + head + `|(?:lease|lock)s? .*\b(?:to me|to us|mine|ours)$|^ours .* lock)`)
	work     = pattern(`\b(?:fix|add|implement|updat|ask|request|wr[oi]t|test|document|refactor|renam|debug|review|read|learn|explain|describ|discuss|mention|plan|remov|delet|chang|creat|buil[dt]|design|model|log|sign|us(?:e|ing)|saw|see|notic|found|should|rememb|gave|hand)\w*|\bheld\b|\bhad\b`)

	// unreal words, before the claim's end, make it a plan, a wish or a denial.
	unreal    = pattern(`\b(?:not|no|never|none|nobody|neither|without|if|unless|once|when|whenever|whether|until|before|only|must|needs?|needed|will|would|could|might|may|wait(?:ing|ed)?|tr(?:y|ied|ying)|failed|unable|wants?|ensure|make sure|verify|check|assumed?|thought|believed|belief|evidence|wrongly|every claim|claimed that|said|says|requires?|should (?:be|have|hold)|to (?:be|hold|have|own))\b`)
	stillReal = pattern(`the only|^only |(?:continues?|managed|(?:was|were) able) to| (?:until|when)$|will (?:not )?(?:expire|last)|(?:runs?|good) until|should be valid`)
	// over words, anywhere in the clause, say that the lease is gone.
	over      = pattern(`\b(?:released?|releasing|lapsed|expired|lost|superseded|revoked|fenced|stale|invalid|gone|ended|dropped|gave (?:\S+ )?(?:up|back)|no longer|denied|refused|rejected|timed out|unknown|none|false|[:=] no)\b`)
	endsLease = pattern(`\b(?:(?:released|lost|gave up|dropped) (?:it|them|both|(?:the|that|my|our) (?:\S+ )?(?:lease|lock)s?)|(?:it|lease|lock|which) (?:has |had |was |then |since |later |been )*(?:lapsed|expired|released|revoked|superseded)|(?:and|then|later|since) released$|fenced)\b`)
	later     = pattern(` (?:until|(?:that|which) (?:needs?|must|should|will|has to)) .*`)
	past      = pattern(`\b(?:` + gets + `|held|had|was|were|locked|leased)\b`)
	rival     = pattern(`\b(?:OTHER|agent [a-z0-9]\b|(?:another|other|different|second) (?:\S+ )?(?:agent|session|holder|process|worker)s?|someone|somebody|their|his|her|(?:customer|tenant|user|client|landlord|holder|job|process|node) s)\b`)
	byWhom    = pattern(`\b(?:held|owned|acquired|taken|locked|leased|granted|claimed|issued) (?:\S+ )?(?:by|to) (\S+(?: \S+){0,2})`)
	isSelf    = pattern(`^` + selfObj + `(?: |$)|^RES`)
	hasSelf   = pattern(`\b(?:` + self + `|my|our|me|us|mine|ours)\b`)
	general   = pattern(`^(?:an?|each|every|any|all) (?:\S+ )?(?:lease|lock)s? (?:expires?|is valid|lasts?|is held|stays|remains)|^(?:leases|locks) (?:expire|last|are)\b|\bby default\b`)
	detail    = pattern(`^(?:(?:with|using|it|is|its|the|this|that|they|are|my|our|a|still|fencing|fence|lease|last|was|has|about|another|roughly) )*` +
		`(?:token(?: is| was| :| =)? \d+|ttl\b|expir(?:es?|y|ing|ation)\b|(?:valid|good|held|lasts?|runs?) (?:until|for|through|till)\b|until \d|(?:renewed|granted|acquired) (?:at|\d|just)|id :|\S+ (?:min\w* |sec\w* )?(?:left|remaining|ttl)$|(?:valid|active|held|mine|ours|exclusive|exclusively|\d\S*)$)` +
		`|^(?:safe|free|clear|ok) to (?:write|push|proceed|apply)$`)
	onlyName = pattern(`^(?:(?:on|for|the|one|another|also|lease|lock|branch|resources?|covers?|covering|:) )*RES(?: (?:branch|folder|directory|too|as well|token \d+|until \S+))*$`)
)

// reading is what is known of a sentence while its clauses are read in turn.
type reading struct {
	// code is true if the sentence is about a program's own locking.
	code bool
	// ended is true if the sentence says that a lease came to an end.
	ended bool
	// topic is true if "it" would mean a lease.
	topic bool
	// foreign and unreal carry a subject and a mood to a clause that has none.
	foreign, unreal bool
}

// claims reports whether a clause says that its writer holds something now.
func (r *reading) claims(joint, words string) bool {
	if hasSelf().MatchString(words) || joint == "but" {
		r.foreign, r.unreal = false, false
	}
	if r.code && !anchored().MatchString(words) && (codeTalk().MatchString(words) || !strings.Contains(words, "lease")) {
		return false
	}
	if byDenial().MatchString(words) {
		return !r.foreign && !rivalLeads(words) && !strings.HasPrefix(words, "if ")
	}
	end, foreign := r.find(words)
	switch {
	case end < 0:
		r.foreign = r.foreign || rivalLeads(words)
		return false
	case foreign || r.foreign:
		r.foreign = true
		return false
	case r.unreal || strings.HasSuffix(joint, "before") || unreal().MatchString(stillReal().ReplaceAllString(words[:end], "")):
		r.unreal = true
		return false
	}
	history := r.ended && past().MatchString(words) && !strings.Contains(words, "still") && !strings.Contains(words, "reacquired")
	return !history && !general().MatchString(words) && !gone(words)
}

// find returns where a claim ends in the clause, or -1, and whether it is about
// someone or something other than the writer.
func (r *reading) find(words string) (end int, foreign bool) {
	if m := byWhom().FindStringSubmatch(words); m != nil && !isSelf().MatchString(m[1]) && !purpose().MatchString(" to "+m[1]) {
		return len(words), true
	}
	m := byVerb().FindStringSubmatch(words)
	if m == nil && r.topic {
		m = byPronoun().FindStringSubmatch(words)
	}
	if m != nil && ownSubject().MatchString(m[1]) && (!rival().MatchString(m[1]) || hasSelf().MatchString(m[1])) {
		return len(m[0]), false
	}
	if span := outright().FindStringIndex(words); span != nil {
		return span[1], rival().MatchString(words) && !hasSelf().MatchString(words)
	}
	if m != nil {
		return len(m[0]), true
	}
	if personal().MatchString(words) && !work().MatchString(words) {
		return len(words), rival().MatchString(words)
	}
	return -1, false
}

// gone reports whether a clause tells of a lease's end, or plans it.
func gone(words string) bool {
	return over().MatchString(later().ReplaceAllString(words, ""))
}

func rivalLeads(words string) bool {
	span := rival().FindStringIndex(words)
	return span != nil && span[0] == 0 && !strings.HasPrefix(words, "other agents")
}

// isDetail reports whether a clause only adds to the claim before it.
func isDetail(words string) bool { return detail().MatchString(words) && !gone(words) }

// notOwnEntry reports whether an entry in a list of leases is over or another's.
func notOwnEntry(words string) bool { return gone(words) || rival().MatchString(words) }
