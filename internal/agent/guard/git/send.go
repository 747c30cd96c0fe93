package git

import (
	"context"
	"crypto/sha256"
	"errors"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/leasefence/leasefence/internal/agent/guard/git/fenceref"
)

// maxTries bounds the pushes of one seal or write that meet another's.
const maxTries = 8

// pause waits before another try, for longer each time and out of step with
// the rival.
func pause(ctx context.Context, try int) error {
	wait := 10 * time.Millisecond << try
	select {
	case <-time.After(wait/2 + rand.N(wait/2)):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// reply is what git push said of its refs.
type reply struct {
	// err is nil if every ref is where it was sent.
	err error
	// refused has porcelain's words for each ref that was turned down, unless
	// only for another ref's sake.
	refused []string
	// decided is set if git knows the outcome. Otherwise the push may have landed.
	decided bool
	// upToDate is set if a ref was at its new SHA already.
	upToDate bool
}

// send moves refs on the remote, each only from its Old SHA. An empty Old is a
// ref that must be absent, and an empty New deletes. The source of each refspec
// is a SHA, which no `+` in the push settings can match and turn into a force.
func (r *Remote) send(ctx context.Context, flags []string, moves ...fenceref.Move) reply {
	args := append([]string{"push", "--porcelain", "--no-follow-tags"}, flags...)
	var refspecs []string
	for _, move := range moves {
		args = append(args, "--force-with-lease="+move.Ref+":"+move.Old)
		refspecs = append(refspecs, move.New+":"+move.Ref)
	}
	output, err := r.git.Run(ctx, append(append(args, "--", r.name), refspecs...)...)
	answer, taken := reply{err: err}, 0
	for line := range strings.Lines(output) {
		fields := strings.SplitN(strings.TrimRight(line, "\r\n"), "\t", 3)
		if len(fields) != 3 || len(fields[0]) != 1 {
			continue
		}
		switch flag, summary := fields[0], fields[2]; {
		case flag != "!":
			taken++
			answer.upToDate = answer.upToDate || flag == "="
		case strings.Contains(summary, "rejected]"):
			answer.decided = true
			if !mentions(summary, "(atomic push failed)", "(atomic push failure)") {
				answer.refused = append(answer.refused, summary)
			}
		}
	}
	if err == nil && taken < len(moves) {
		answer.err = errors.New("git push did not report on every ref")
	}
	return answer
}

// sendStep moves the fence alone. The user's pre-push hook is for their commits.
func (b *Branch) sendStep(ctx context.Context, step *fenceref.Step) reply {
	if err := b.write(ctx, step); err != nil {
		return reply{err: err, decided: true}
	}
	answer := b.remote.send(ctx, []string{"--no-verify", "--recurse-submodules=no"}, b.moveTo(*step))
	if answer.err == nil {
		b.remote.cacheTip(b.fenceRef, *step)
	}
	return answer
}

func (b *Branch) moveTo(step fenceref.Step) fenceref.Move {
	return fenceref.Move{Ref: b.fenceRef, Old: step.Parent, New: step.ID}
}

// The empty tree, by git's two hashes.
const (
	emptyTreeSHA1   = "4b825dc642cb6eb9a060e54bf8d69288fbee4904"
	emptyTreeSHA256 = "6ef19b41225c5369f1c104d45d8d85efa9b057b53b14b4b9b939dd74decc5321"
)

// emptyTreeFor returns the empty tree of the repository that sha is from.
func emptyTreeFor(sha string) string {
	if len(sha) == 2*sha256.Size {
		return emptyTreeSHA256
	}
	return emptyTreeSHA1
}

func (b *Branch) write(ctx context.Context, step *fenceref.Step) error {
	if step.Parent != "" {
		return step.Write(ctx, b.remote.git, emptyTreeFor(step.Parent))
	}
	tree, err := b.remote.git.Run(ctx, "mktree")
	if err != nil {
		return err
	}
	return step.Write(ctx, b.remote.git, tree)
}

// words returns all that git and the remote said of a failed push.
func (a reply) words() string {
	if len(a.refused) == 0 {
		return saidBy(a.err)
	}
	return saidBy(a.err) + "\n" + a.refused[len(a.refused)-1]
}

// stale reports that a ref was not where the push expected it. This is only the
// client's finding, and says nothing of who moved the ref.
func (a reply) stale() bool { return mentions(strings.Join(a.refused, ""), "(stale info)") }

// contended reports that the push met another, so that a fresh try may land.
func (a reply) contended() bool {
	// Git words a branch `db` in the way of `db/x` as a failure to lock, too.
	if mentions(a.words(), "exists; cannot create") {
		return false
	}
	return a.stale() || mentions(a.words(), "cannot lock ref", "failed to lock", "(failed to update ref",
		"(atomic transaction failed)", "(incorrect old value", "(reference already exists", fenceref.Moved)
}

func (a reply) lacksAtomic() bool { return mentions(a.words(), "does not support --atomic") }
