package git

import (
	"context"
	"strings"
	"sync"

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
