package install

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/leasefence/leasefence/internal/agent/project"
	"github.com/leasefence/leasefence/internal/harness/policy"
)

// blockFormat is stamped on every block.
const blockFormat = 1

// markers is how a kind of file writes the comments that enclose a block.
type markers struct{ open, close string }

var (
	markdown      = markers{"<!-- ", " -->"}
	hashComments  = markers{"# ", ""}
	slashComments = markers{"// ", ""}
)

// block is the part of a user's file that install owns. Its owners are the
// harnesses that need it: through a link, several may share one file.
type block struct {
	before, body, after string
	owners              []string
	found               bool
}

func (m markers) find(text string) (block, error) {
	line := func(rest string) [][]int {
		pattern := `(?im)^[ \t]*` + regexp.QuoteMeta(strings.TrimSpace(m.open)) + `[ \t]*leasefence:` + rest +
			`[ \t]*` + regexp.QuoteMeta(strings.TrimSpace(m.close)) + `[ \t\r]*(?:\n|\z)`
		return regexp.MustCompile(pattern).FindAllStringSubmatchIndex(text, -1)
	}
	begins, ends := line(`begin[ \t]+v(\d+)([a-z \t]*)`), line(`end`)
	if len(begins) == 0 && len(ends) == 0 {
		return block{before: text}, nil
	}
	if len(begins) != 1 || len(ends) != 1 || ends[0][0] < begins[0][1] {
		return block{}, fmt.Errorf("it has %d leasefence:begin and %d leasefence:end lines; leave one of each, in that order, or none", len(begins), len(ends))
	}
	begin, end := begins[0], ends[0]
	if format, err := strconv.Atoi(text[begin[2]:begin[3]]); err != nil || format > blockFormat {
		return block{}, fmt.Errorf("its leasefence block has format v%s, from a newer leasefence; upgrade this one", text[begin[2]:begin[3]])
	}
	return block{
		before: text[:begin[0]], body: text[begin[1]:end[0]], after: text[end[1]:],
		owners: strings.Fields(strings.ToLower(text[begin[4]:begin[5]])), found: true,
	}, nil
}

func (m markers) write(b block, eol string) string {
	begin := fmt.Sprintf("%sleasefence:begin v%d %s%s", m.open, blockFormat, strings.Join(b.owners, " "), m.close)
	return b.before + begin + eol + b.body + m.open + "leasefence:end" + m.close + eol + b.after
}

// add puts a block with this body at the end, or brings the one there up to date.
func (m markers) add(text, owner, body string) (string, error) {
	b, err := m.find(text)
	if err != nil {
		return "", err
	}
	owned, eol := slices.Contains(b.owners, owner), newline(text)
	if owned && slices.Equal(strings.Fields(b.body), strings.Fields(body)) {
		return text, nil
	}
	if !owned {
		b.owners = append(b.owners, owner)
	}
	if !b.found && text != "" {
		b.before += eol
	}
	b.body = strings.ReplaceAll(body, "\n", eol)
	return m.write(b, eol), nil
}

func (m markers) remove(text, owner string) (string, error) {
	b, err := m.find(text)
	if err != nil || !slices.Contains(b.owners, owner) {
		return text, err
	}
	eol := newline(b.body)
	if b.owners = slices.DeleteFunc(b.owners, func(name string) bool { return name == owner }); len(b.owners) > 0 {
		return m.write(b, eol), nil
	}
	// The line ending that add put first goes too, unless two lines would join.
	if b.after == "" || strings.HasSuffix(b.before, eol+eol) {
		b.before = strings.TrimSuffix(b.before, eol)
	}
	return b.before + b.after, nil
}

func blockPart(what, path string, m markers, owner, body string) part {
	return part{
		what: what, path: path,
		add:    func(text string) (string, error) { return m.add(text, owner, body) },
		remove: func(text string) (string, error) { return m.remove(text, owner) },
	}
}

func rulePart(p *project.Project, path, owner string) part {
	rule := blockPart("ownership rule", path, markdown, owner, policy.Instructions(p)+"\n")
	// An edit of the project file can outdate the rule, and the hooks enforce that edit even so.
	rule.optional = true
	return rule
}

// cursorRulePart is a file of its own, which Cursor reads only with a header.
func cursorRulePart(p *project.Project, path string) part {
	const header = "---\ndescription: Leasefence's ownership rule\nalwaysApply: true\n---\n"
	plain := rulePart(p, path, "cursor")
	whole := plain
	whole.add = func(text string) (string, error) {
		if text == "" {
			text = header
		}
		return plain.add(text)
	}
	whole.remove = func(text string) (string, error) {
		rest, err := plain.remove(text)
		if strings.ReplaceAll(rest, "\r\n", "\n") == header {
			rest = ""
		}
		return rest, err
	}
	return whole
}
