package conflict

import (
	"iter"
	"slices"
	"strings"

	"github.com/leasefence/leasefence/internal/text"
)

// statements yields the logical lines of a Python file with their indents, each as far as
// its last token. Only its strings, comments and brackets are understood.
func statements(source string) iter.Seq2[int, string] {
	return func(yield func(int, string) bool) {
		for source != "" {
			line := strings.TrimLeft(source, " \t\f")
			indent, end := len(source)-len(line), statementEnd(line)
			if text := strings.TrimSpace(line[:end]); text != "" && text[0] != '#' && !yield(indent, text) {
				return
			}
			source = line[min(end+1, len(line)):]
		}
	}
}

func statementEnd(source string) int {
	depth := 0
	for at := 0; at < len(source); at++ {
		switch source[at] {
		case '(', '[', '{':
			depth++
		case ')', ']', '}':
			depth--
		case '\\':
			at++
		case '#':
			at += commentLength(source[at:]) - 1
		case '\'', '"':
			at += stringLength(source[at:]) - 1
		case '\n':
			if depth <= 0 {
				return at
			}
		}
	}
	return len(source)
}

func commentLength(source string) int {
	comment, _, _ := strings.Cut(source, "\n")
	return len(comment)
}

func stringLength(source string) int {
	quote := source[:1]
	if strings.HasPrefix(source, `"""`) || strings.HasPrefix(source, "'''") {
		quote = source[:3]
	}
	for at := len(quote); at < len(source); at++ {
		if source[at] == '\\' {
			at++
		} else if source[at] == quote[0] && strings.HasPrefix(source[at:], quote) {
			return at + len(quote)
		}
	}
	return len(source)
}

// Django's way to depend on the user model never names a migration of the same app.
var swappable = text.Pattern(`^[\w.]*swappable_dependency\((?:[^()]|\([^()]*\))*\)`)

// literal returns the strings in an expression that has only strings, None, tuples and lists.
func literal(expression string) (values []string, ok bool) {
	depth, afterString := 0, false
	for rest := expression; rest != ""; {
		length := 1
		switch c := rest[0]; {
		case strings.IndexByte(" \t\n\\", c) >= 0:
		case c == '#':
			length = commentLength(rest)
		case c == '\'' || c == '"':
			length = stringLength(rest)
			if !afterString {
				values = append(values, "")
			}
			values[len(values)-1] += strings.Trim(rest[:length], rest[:1])
			afterString = true
		case strings.IndexByte("ubr", c) >= 0 && strings.IndexAny(rest, `'"`) == 1:
		case c == '(' || c == '[':
			depth++
		case c == ')' || c == ']':
			depth--
		case c == ',':
			afterString = false
		case strings.HasPrefix(rest, "None"):
			length = len("None")
		default:
			if length = len(swappable().FindString(rest)); length == 0 {
				return nil, false
			}
		}
		rest = rest[length:]
	}
	return values, depth == 0
}

// assignments are the values that a file gives to the three names that we look for, each nil
// until it has one. A name that gets one which only running the file would tell is computed.
type assignments struct {
	values   [3][]string
	computed bool
}

func (a *assignments) note(statement string, unconditional bool, names ...string) {
	end := strings.IndexAny(statement, " \t:=+.[")
	i := slices.Index(names, statement[:max(end, 0)])
	if i < 0 {
		return
	}
	target, expression, _ := strings.Cut(statement[end:], "=")
	target = strings.TrimSpace(target)
	values, ok := literal(expression)
	if a.values[i] = values; values == nil {
		a.values[i] = []string{}
	}
	a.computed = a.computed || !ok || !unconditional || target != "" && target[0] != ':'
}

// script is what a Python file says of its place among the migrations.
type script struct {
	django, alembic bool
	// unclear is set if it may be a migration, and we cannot tell whose child.
	unclear bool
	// revision is Alembic's id, and labelled says that it starts a branch on purpose.
	revision string
	labelled bool
	// In Django these are pairs of an app and a name.
	parents, replaces, before []string
}

func readScript(source string) script {
	var module, class assignments
	// block is the last statement at the margin, and member the last one directly in the class.
	var header, block, member string
	memberIndent := 0
	for indent, statement := range statements(strings.ReplaceAll(source, "\r\n", "\n")) {
		if indent == 0 {
			block, memberIndent = statement, 0
		}
		switch {
		case strings.HasPrefix(block, "class Migration(") && indent == 0:
			header = block
		case strings.HasPrefix(block, "class Migration("):
			if memberIndent == 0 || indent == memberIndent {
				member, memberIndent = statement, indent
			}
			if !strings.HasPrefix(member, "def ") {
				class.note(statement, indent == memberIndent, "dependencies", "replaces", "run_before")
			}
			class.computed = class.computed || strings.HasPrefix(statement, "self.dependencies")
		case !strings.HasPrefix(block, "def ") && !strings.HasPrefix(block, "async def ") && !strings.HasPrefix(block, "class "):
			module.note(statement, indent == 0, "revision", "down_revision", "branch_labels")
			class.computed = class.computed || strings.HasPrefix(statement, "Migration.dependencies")
		}
	}
	if header != "" {
		return djangoScript(header, class)
	}
	revision, parents, labels := module.values[0], module.values[1], module.values[2]
	if len(revision) == 1 {
		return script{alembic: true, unclear: module.computed || parents == nil, revision: revision[0], parents: parents, labelled: len(labels) > 0}
	}
	return script{unclear: parents != nil || strings.Contains(source, "Migration") || strings.Contains(source, "down_revision")}
}

func djangoScript(header string, class assignments) script {
	s := script{django: true, parents: class.values[0], replaces: class.values[1], before: class.values[2]}
	// Another base class may bring dependencies of its own.
	inherits := s.parents == nil && !strings.HasPrefix(header, "class Migration(migrations.Migration)")
	s.unclear = class.computed || inherits || len(s.parents)%2+len(s.replaces)%2+len(s.before)%2 > 0
	return s
}
