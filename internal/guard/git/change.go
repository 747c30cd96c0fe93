package git

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/leasefence/leasefence/api"
)

// logOptions keep the user's settings out of what git log prints.
var logOptions = []string{
	"log", "--no-show-signature", "--no-notes", "--no-color", "--no-ext-diff", "--no-textconv", "--no-renames", "--no-relative",
	"--no-follow", "--ignore-submodules=none", "--encoding=UTF-8", "--root", "-z", "--ignore-missing", "--stdin",
}

// change is a commit, with what tells whose it is and whether it was kept.
type change struct {
	Commit
	parents []string
	tree    string
	// email is the author's, and committer the committer's.
	email, committer string
	authored         int64
	// identity is what a rebase keeps: the author, their date and the subject.
	identity string
	// wordless is what a new message keeps: the author, their date, the tree and the parents.
	wordless string
	// reflog is the entry that led to it, in a walk of a reflog.
	reflog string
	// files is set by --name-only.
	files []string
}

func (c change) parent() string {
	if len(c.parents) == 0 {
		return ""
	}
	return c.parents[0]
}

// touches reports whether c changes a file that other does.
func (c change) touches(other map[string]bool) bool {
	return slices.ContainsFunc(c.files, func(file string) bool { return other[file] })
}

// within reports whether c changes files, and only those.
func (c change) within(files map[string]bool) bool {
	return len(c.files) > 0 && !slices.ContainsFunc(c.files, func(file string) bool { return !files[file] })
}

func filesOf(changes ...change) map[string]bool {
	files := map[string]bool{}
	for _, c := range changes {
		for _, file := range c.files {
			files[file] = true
		}
	}
	return files
}

func shasOf(changes []change) (shas []string) {
	for _, c := range changes {
		shas = append(shas, c.SHA)
	}
	return shas
}

func setOf(changes []change) map[string]bool {
	set := map[string]bool{}
	for _, c := range changes {
		set[c.SHA] = true
	}
	return set
}

// span is git's input for the commits that tips reach and known does not. It passes
// over an empty SHA, as the options do over one that this clone lacks.
func span(tips []string, known ...string) string {
	var lines strings.Builder
	for i, sha := range slices.Concat(tips, known) {
		if sha != "" && i >= len(tips) {
			lines.WriteByte('^')
		}
		if sha != "" {
			lines.WriteString(sha + "\n")
		}
	}
	return lines.String()
}

// logCommand prints logFields for each commit. No path starts with a slash, so a field
// that does starts a commit.
func logCommand(args ...string) []string {
	return slices.Concat(logOptions, []string{"--format=/%H%x00%P%x00%ct%x00%an%x00%ae%x00%at%x00%s%x00%ce%x00%gs%x00%T"}, args, []string{"--"})
}

const logFields = 10

// changes runs git log on a span, and returns the newest commit first.
func (q *inquiry) changes(ctx context.Context, span string, args ...string) (changes []change) {
	output := q.ask(ctx, span, logCommand(args...)...)
	for rest := strings.Split(output, "\x00"); len(rest) > 0; rest = rest[1:] {
		switch field := rest[0]; {
		case strings.HasPrefix(field, "/") && len(rest) >= logFields:
			committed, _ := strconv.ParseInt(rest[2], 10, 64)
			authored, _ := strconv.ParseInt(rest[5], 10, 64)
			changes = append(changes, change{
				Commit:  Commit{SHA: field[1:], At: time.Unix(committed, 0).UTC(), Author: api.Clip(rest[3], 60), Subject: api.Clip(rest[6], 120)},
				parents: strings.Fields(rest[1]), email: strings.ToLower(rest[4]), committer: strings.ToLower(rest[7]),
				authored: authored, identity: strings.Join(rest[4:7], " "), reflog: rest[8], tree: rest[9],
				wordless: strings.Join([]string{rest[4], rest[5], rest[9], rest[1]}, " "),
			})
			rest = rest[logFields-1:]
		case field != "" && len(changes) > 0:
			last := &changes[len(changes)-1]
			if last.files == nil {
				field = strings.TrimPrefix(field, "\n")
			}
			last.files = append(last.files, field)
		}
	}
	return changes
}

var incomingOptions = []string{"--topo-order", "--name-only", "-c"}

// incoming returns the commits that a move adds to its ref, and whether it only adds.
// A merge's files are those in which it differs from every parent.
func (q *inquiry) incoming(ctx context.Context, move Move) (added []change, forward bool) {
	if move.New != "" {
		added = q.changes(ctx, span([]string{move.New}, move.Old), incomingOptions...)
	}
	return added, move.New == move.Old || slices.ContainsFunc(added, func(c change) bool { return slices.Contains(c.parents, move.Old) })
}
