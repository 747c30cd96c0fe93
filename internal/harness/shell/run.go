package shell

import (
	"slices"
	"strings"

	"github.com/tidwall/match"
)

// Run is one start of a program.
type Run struct {
	// Dir is not absolute if only a run would tell.
	Dir string
	// Vars are the variables that the command itself has set.
	Vars map[string]string
	// Under are the calls of `leasefence run` around it.
	Under []Call
	// Typed is the words that start it, as they were written: expanded, they may hold a
	// password. At is their offset, or negative if no program can go before them.
	Typed string
	At    int
	// Tasks are the targets, recipes or package scripts that it runs.
	Tasks []string

	// spellings are its words with each of its wrappers, with none, and as a task.
	spellings [][]string
	// file defines its Tasks or, if it has none, is the script that it runs.
	file string
	// args are that script's. It is foreign if some other language's interpreter runs it.
	args    []string
	foreign bool
}

// ran notes the program at the end of a chain of wrappers.
func (w *walker) ran(c command) {
	c.shared = true
	r := Run{Dir: c.dir, Vars: c.vars, Under: c.under, Typed: w.typed, At: w.at, spellings: c.spellings}
	if w.bytes += 256; !onlyLooks(c.args) && r.respell(c.args) {
		w.Runs = append(w.Runs, r)
	}
}

func onlyLooks(args []string) bool {
	const looks = "--help -help --dry-run --dryrun --dry-run=client --dry-run=server --dry-run=true"
	return slices.ContainsFunc(args, func(arg string) bool { return among(arg, looks) }) || (len(args) > 0 && args[len(args)-1] == "-h")
}

// Has reports whether an argument matches one of these patterns.
func (r Run) Has(patterns string) bool {
	return slices.ContainsFunc(r.spellings[0], func(arg string) bool { return matchWord(patterns, arg) })
}

// Pattern stands for commands. Its first word is a program, in any folder. Each other
// word must follow in order, with only options between them, and more may come after.
// In a word, * and ? are wildcards and | separates alternatives. A * alone stands for
// any words.
type Pattern [][]string

// NewPattern also takes the program out of any runner that the text starts it with.
func NewPattern(text string) Pattern {
	words := strings.Fields(text)
	p := Pattern{words}
	for {
		known, rest, ok := unwrap(words)
		if !ok || known.elsewhere || len(rest) == 0 {
			break
		}
		words = rest
	}
	// A target alone would say less than the pattern does.
	if r := (Run{Dir: unknown}); !isMake(program(words[0])) && r.respell(words) && len(r.spellings) > 0 {
		words = r.spellings[0]
	}
	if strings.Trim(program(words[0]), "*?") != "" {
		p = append(p, words)
	}
	return p
}

// Program is the pattern for the program's name.
func (p Pattern) Program() string { return program(p[len(p)-1][0]) }

// Matches reports whether the run is one of the pattern's commands.
func (p Pattern) Matches(r Run) bool {
	for _, words := range p {
		for _, args := range r.spellings {
			if matchWord(unversioned(words[0]), unversioned(args[0])) && follow(separated(words[1:]), separated(args[1:])) {
				return true
			}
		}
	}
	return false
}

// unversioned is the program of a word such as prisma@latest.
func unversioned(word string) string {
	name, _, _ := strings.Cut(program(word), "@")
	return name
}

// separated gives --option=value as two words.
func separated(args []string) (words []string) {
	for _, arg := range args {
		if name, value, attached := strings.Cut(arg, "="); attached && isOption(arg) {
			words = append(words, name, value)
		} else {
			words = append(words, arg)
		}
	}
	return words
}

// matchPatience bounds the work of one match, for each byte of the word.
const matchPatience = 100

func matchWord(pattern, word string) bool {
	for one := range strings.SplitSeq(pattern, "|") {
		if matched, _ := match.MatchLimit(strings.TrimPrefix(word, "./"), strings.TrimPrefix(one, "./"), matchPatience); matched {
			return true
		}
	}
	return false
}

func follow(words, args []string) bool {
	anything, valued := false, false
	for len(words) > 0 {
		switch {
		case words[0] == "*":
			words, anything = words[1:], true
		case len(args) == 0:
			return false
		case matchWord(words[0], args[0]):
			words, args, anything, valued = words[1:], args[1:], false, false
		case anything || valued || isOption(words[0]) || isOption(args[0]) || strings.Contains(args[0], "="):
			args, valued = args[1:], isOption(args[0])
		default:
			return false
		}
	}
	return true
}
