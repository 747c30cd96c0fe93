package git

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/leasefence/leasefence/internal/guard/git/gitcmd"
)

// inquiry is a series of reads of the clone. After a failure each returns nothing, so
// what is concluded from them counts only if err is nil.
type inquiry struct {
	remote *Remote
	err    error
}

func (r *Remote) inquire() *inquiry { return &inquiry{remote: r} }

// reader is the git of inquiries. To it a very large file is binary.
func (r *Remote) reader() gitcmd.Git {
	git := r.git.With("core.bigFileThreshold=2m")
	git.Options = append(git.Options, "--no-literal-pathspecs")
	return git
}

// ask returns what a command prints. It runs once for all inquiries, which may be concurrent.
func (q *inquiry) ask(ctx context.Context, input string, args ...string) (output string) {
	if q.err == nil {
		run := sync.OnceValues(func() (string, error) { return q.remote.reader().Feed(ctx, input, args...) })
		answer, _ := q.remote.answers.LoadOrStore(question(input, args), run)
		output, q.err = answer.(func() (string, error))()
	}
	return output
}

func question(input string, args []string) string { return input + strings.Join(args, "\x00") }

// obtain makes sure that a commit of the remote's is in the checkout.
func (q *inquiry) obtain(ctx context.Context, sha string) {
	if q.err == nil && !q.remote.has(ctx, sha) {
		q.err = q.remote.Fetch(ctx, []string{sha})
	}
}

// contains reports whether ancestor is reachable from sha.
func (q *inquiry) contains(ctx context.Context, sha, ancestor string) bool {
	if sha == "" || ancestor == "" || sha == ancestor {
		return sha == ancestor || ancestor == ""
	}
	earlier := q.err
	if q.ask(ctx, "", "merge-base", "--is-ancestor", ancestor, sha); gitcmd.ExitedWith(q.err, 1) {
		q.err = earlier
		return false
	}
	return q.err == nil
}

// Contains reports whether ancestor is known here and reachable from sha.
func (r *Remote) Contains(ctx context.Context, sha, ancestor string) bool {
	return r.inquire().contains(ctx, sha, ancestor)
}

// Commit is a commit as a reading shows it.
type Commit struct {
	SHA     string    `json:"sha"`
	Author  string    `json:"author"`
	At      time.Time `json:"at"`
	Subject string    `json:"subject"`
}

// String quotes the author's words, so that they stay text to a model.
func (c Commit) String() string { return fmt.Sprintf("%s %q by %q", short(c.SHA), c.Subject, c.Author) }

// Commits is a range of commits, with the newest few of them.
type Commits struct {
	Count  int      `json:"count"`
	Newest []Commit `json:"newest,omitzero"`
}

// File is a path and how it changed: added, modified or deleted.
type File struct {
	Path   string `json:"path"`
	Change string `json:"change"`
}

// Files is a set of changed files, with the first few of them.
type Files struct {
	Count int    `json:"count"`
	First []File `json:"first,omitzero"`
}

// commits returns what is reachable from tip and from none of known.
func (q *inquiry) commits(ctx context.Context, tip string, known []string, limit int) (commits Commits) {
	revisions := span([]string{tip}, known...)
	commits.Count, _ = strconv.Atoi(q.ask(ctx, revisions, "rev-list", "--count", "--stdin"))
	if commits.Count > 0 && limit > 0 {
		commits.Newest = commitsOf(q.changes(ctx, revisions, "--max-count="+strconv.Itoa(limit)), limit).Newest
	}
	return commits
}

// files returns what tip changed since it parted from base, or how it differs
// from base if they share no history here. An empty base is the empty tree.
func (q *inquiry) files(ctx context.Context, base, tip string, limit int) Files {
	if base != "" {
		base = cmp.Or(q.remote.inquire().ask(ctx, "", "merge-base", base, tip), base)
	}
	fields := strings.Split(q.ask(ctx, "", "diff-tree", "-r", "-z", "--name-status", "--no-renames", cmp.Or(base, emptyTreeFor(tip)), tip), "\x00")
	files, words := Files{Count: len(fields) / 2}, map[string]string{"A": "added", "D": "deleted"}
	for i := range min(files.Count, limit) {
		files.First = append(files.First, File{Path: fields[2*i+1], Change: cmp.Or(words[fields[2*i]], "modified")})
	}
	return files
}

func plural(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
