package git

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/leasefence/leasefence/internal/guard"
	"github.com/leasefence/leasefence/internal/guard/git/fenceref"
	"github.com/leasefence/leasefence/internal/guard/git/wire"
	"github.com/leasefence/leasefence/internal/text"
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

// Move is a ref's SHA before and after a push. An empty SHA is an absent ref.
type Move = fenceref.Move

// Options are those of the user's git push.
type Options = wire.Options

// reply is what git said of the refs of a push.
type reply struct {
	// err is nil if every ref is where it was sent.
	err error
	// reasons has each ref that git reported on, with why it was turned down or "".
	reasons map[string]string
	// refused has those reasons, unless only for another ref's sake.
	refused []string
	// decided is set if git knows the outcome. Otherwise the push may have landed.
	decided bool
	// upToDate is set if a ref was at its new SHA already.
	upToDate bool
	// dropped is set if a connection that had been waiting gave no answer.
	dropped bool
}

// forOthersSake reports that a ref failed only because its atomic push did.
func forOthersSake(reason string) bool {
	return mentions(reason, "atomic push fail", transactionFailed)
}

func (a *reply) refuse(ref, reason string) {
	a.reasons[ref], a.decided = reason, true
	if !forOthersSake(reason) {
		a.refused = append(a.refused, "("+reason+")")
	}
}

// send moves refs on the remote, each only from its Old SHA. It runs no hook.
func (r *Remote) send(ctx context.Context, options Options, moves ...Move) (answer reply) {
	if err := r.locate(ctx); err != nil {
		return reply{err: err, decided: true}
	}
	if s := r.session; s != nil && !s.Used() && !slices.ContainsFunc(moves, func(m Move) bool { return s.Refs[m.Ref] != m.Old }) {
		answer = sendOn(ctx, s, options, moves)
	} else {
		r.HangUp()
		answer = r.sendByGit(ctx, options, moves)
	}
	if answer.err != nil {
		r.listed = nil
	}
	for _, move := range moves {
		if delete(r.listed, move.Ref); r.listed != nil && move.New != "" {
			r.listed[move.Ref] = move.New
		}
	}
	return answer
}

func (r *Remote) sendByGit(ctx context.Context, options Options, moves []Move) reply {
	// The source of each refspec is a SHA, which no `+` in the push settings can
	// match and turn into a force.
	args, refspecs := append([]string{"push", "--porcelain", "--no-follow-tags", "--no-verify"}, options.Flags()...), []string{}
	if !options.Submodules {
		args = append(args, "--recurse-submodules=no")
	}
	for _, move := range moves {
		args = append(args, "--force-with-lease="+move.Ref+":"+move.Old)
		refspecs = append(refspecs, move.New+":"+move.Ref)
	}
	git, destination := r.direct()
	// A mirror remote would refuse to push named refs.
	git = git.With(r.key("mirror") + "=false")
	git.Echo = options.Echo
	output, err := git.Run(ctx, append(append(args, "--", destination), refspecs...)...)
	answer := reply{err: err, reasons: map[string]string{}}
	for line := range strings.Lines(output) {
		fields := strings.SplitN(strings.TrimRight(line, "\r\n"), "\t", 3)
		if len(fields) != 3 || len(fields[0]) != 1 {
			continue
		}
		_, ref, _ := strings.Cut(fields[1], ":")
		switch flag, summary := fields[0], fields[2]; {
		case flag != "!":
			answer.reasons[ref] = ""
			answer.upToDate = answer.upToDate || flag == "="
		case strings.Contains(summary, "rejected]"):
			_, reason, _ := strings.Cut(summary, "] (")
			answer.refuse(ref, cmp.Or(strings.TrimSuffix(reason, ")"), "rejected"))
		}
	}
	if err == nil && len(answer.reasons) < len(moves) {
		answer.err = errors.New("git push did not report on every ref")
	}
	return answer
}

func sendOn(ctx context.Context, session *wire.Session, options Options, moves []Move) reply {
	refspecs, sent := []string{}, map[string]bool{}
	for _, move := range moves {
		refspecs, sent[move.Ref] = append(refspecs, "+"+move.New+":"+move.Ref), true
	}
	statuses, said := session.Push(ctx, refspecs, options)
	answer := reply{reasons: map[string]string{}}
	for _, status := range statuses {
		verdict, rest, _ := strings.Cut(status, " ")
		switch ref, reason, _ := strings.Cut(rest, " "); {
		case !sent[ref]:
		case verdict == "ok":
			answer.reasons[ref] = ""
		case verdict == "error" && reason != "expecting report":
			if unquoted, err := strconv.Unquote(reason); err == nil {
				reason = unquoted
			}
			answer.refuse(ref, cmp.Or(reason, "rejected"))
		}
	}
	if answer.dropped = len(answer.reasons) < len(moves); answer.dropped || answer.decided {
		answer.err = errors.New(cmp.Or(said, "the push failed"))
	}
	return answer
}

// sendStep moves the fence alone.
func (b *Branch) sendStep(ctx context.Context, step *fenceref.Step) reply {
	if err := b.write(ctx, step); err != nil {
		return reply{err: err, decided: true}
	}
	answer := b.remote.send(ctx, Options{}, b.moveTo(*step))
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

// next is fenceref.Next, from this work tree.
func (b *Branch) next(tip fenceref.Step, fence guard.Fence, kind fenceref.Kind, move Move) fenceref.Step {
	step := fenceref.Next(tip, fence, kind, move)
	step.Tree = b.remote.tree()
	return step
}

func (b *Branch) write(ctx context.Context, step *fenceref.Step) error {
	if step.Due && b.uncut {
		step.Depth = 1
	} else if step.Due {
		if err := step.Cut(ctx, b.remote.git); err != nil {
			return err
		}
	}
	return step.Write(ctx, b.remote.author(ctx, step.Parent))
}

// author returns that of our commits: the user, if git knows who that is. Like is the
// id of any object here, or empty.
func (r *Remote) author(ctx context.Context, like string) fenceref.Author {
	author := fenceref.Author{Git: r.git, EmptyTree: emptyTreeFor(like)}
	if like == "" {
		// If this fails, so does the commit.
		author.EmptyTree, _ = r.git.Run(ctx, "mktree")
	}
	name := cmp.Or(os.Getenv("GIT_COMMITTER_NAME"), r.settings.last("committer.name"), r.settings.last("user.name"), "Leasefence")
	address := r.email("COMMITTER")
	if clean := strings.NewReplacer("<", "", ">", "", "\n", "").Replace; address != "" {
		author.Identity = clean(name) + " <" + clean(address) + ">"
	}
	return author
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
	if mentions(a.words(), "exists; cannot create") || a.turnedAway() {
		return false
	}
	for _, reason := range a.reasons {
		if reason == transactionFailed && len(a.refused) == 0 {
			return true
		}
	}
	// TF401028 is Azure DevOps's code for a ref that another client moved first.
	return a.stale() || a.dropped || mentions(a.words(), "cannot lock ref", "failed to lock", "(failed to update ref",
		"(incorrect old value", "(reference already exists", "TF401028", fenceref.Moved)
}

func (a reply) lacksAtomic() bool { return mentions(a.words(), "does not support --atomic") }

// httpRefusal matches a status that turns down a push which was already let in.
// The others of its class are about the login, time and rate.
var httpRefusal = text.Pattern(`RPC failed; HTTP 4(0[0345]|22)`)

// turnedAway reports that the host saw which refs were asked for and refused,
// in words of its own rather than with a report on each.
func (a reply) turnedAway() bool {
	return httpRefusal().MatchString(a.words()) || mentions(a.words(), "remote error: ", "bad line length character: ERR")
}

// staleInfo is git's reason for a ref that was not where the push expected it.
const staleInfo = "stale info"

// transactionFailed is a lost race, unless some ref has a reason of its own.
const transactionFailed = "atomic transaction failed"
