package fenceref

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/guard"
	"github.com/leasefence/leasefence/internal/guard/git/gitcmd"
)

const formatVersion = 1

// Kind says what a step did.
type Kind string

// The kinds of step.
const (
	// Seal raises the token.
	Seal Kind = "seal"
	// Push moves the branch in the same atomic push. It too may raise the token.
	Push Kind = "push"
	// Intent comes before a push of the branch alone, which may not follow.
	Intent Kind = "intent"
	// Void takes the place of a push whose reply was lost, so that it cannot land.
	Void Kind = "void"
	// Found follows a push that found the branch already at its new SHA.
	Found Kind = "found"
)

// Step is one commit on a fence ref: an empty tree, and this as its message.
type Step struct {
	// ID is the commit's, and Parent that of the step before, if there is one.
	ID     string `json:"-"`
	Parent string `json:"-"`
	// Due is set on a new step that is to be Cut.
	Due bool `json:"-"`

	Version   int       `json:"version"`
	Kind      Kind      `json:"kind"`
	Namespace string    `json:"namespace"`
	Holder    string    `json:"holder"`
	Token     api.Token `json:"token"`
	At        time.Time `json:"at"`
	// Shared marks the seal of readers, whose token no lease of theirs has.
	Shared bool `json:"shared,omitzero"`

	// Ref is the branch, and Old and New its SHA before and after the step. An
	// absent branch has an empty SHA.
	Ref string `json:"ref"`
	Old string `json:"old"`
	New string `json:"new"`

	// Digest is that of the lease's secret. Anyone can copy it, so a step shows
	// that its writer has the secret by a Proof that hashes to its parent's
	// Challenge. A proof is public only once it has been spent.
	Digest    string `json:"digest,omitzero"`
	Nonce     string `json:"nonce,omitzero"`
	Challenge string `json:"challenge,omitzero"`
	Proof     string `json:"proof,omitzero"`

	// Tree tells the work tree that made the step from any other.
	Tree string `json:"tree,omitzero"`
	// Depth counts the commits of the chain that ends here.
	Depth int `json:"depth,omitzero"`
	// After is the Parent of a step that starts a chain anew, and Past what it keeps
	// of the steps before it, newest first.
	After string `json:"after,omitzero"`
	Past  []Step `json:"past,omitzero"`
}

// Move is a branch's SHA before and after a step.
type Move struct{ Ref, Old, New string }

// Next returns the step that follows parent.
func Next(parent Step, fence guard.Fence, kind Kind, move Move) Step {
	step := Step{
		Parent: parent.ID, Version: formatVersion, Kind: kind,
		Namespace: fence.Namespace, Holder: fence.Holder, Token: fence.Token, At: time.Now().UTC().Truncate(time.Millisecond),
		Ref: move.Ref, Old: move.Old, New: move.New,
		Digest: fence.Digest(), Nonce: rand.Text(), Shared: fence.Shared, Depth: parent.Depth + 1,
	}
	// A chain that does not give its depth may have any.
	step.Due = parent.ID != "" && !parent.Under(fence) && (parent.Depth >= chainSteps || parent.Depth == 0)
	step.Challenge = hash(proof(fence, step.Nonce))
	if kind != Seal {
		step.Proof = proof(fence, parent.Nonce)
	}
	return step
}

func proof(fence guard.Fence, nonce string) string {
	mac := hmac.New(sha256.New, []byte(fence.Secret))
	mac.Write([]byte(nonce))
	return hex.EncodeToString(mac.Sum(nil))
}

func hash(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:])
}

// Under reports whether the step was made under that lease.
func (s Step) Under(fence guard.Fence) bool {
	return s.Token == fence.Token && s.Digest == fence.Digest()
}

// Follows returns why s may not come after tip, which is the zero Step for a
// fence that does not exist yet.
func (s Step) Follows(tip Step) error {
	switch {
	case s.Parent != tip.ID:
		return errors.New("it is not a child of the fence's last commit")
	case tip.ID != "" && s.Namespace != tip.Namespace:
		return fmt.Errorf("the fence belongs to namespace %q", tip.Namespace)
	case s.Token > tip.Token, s.Token == tip.Token && tip.Shared && !s.Shared:
		return nil
	case s.Kind == Seal:
		return fmt.Errorf("a seal must raise the token above %d", tip.Token)
	case s.Token != tip.Token || tip.Shared:
		return fmt.Errorf("token %d is not the one that was sealed", s.Token)
	case s.Digest != tip.Digest || hash(s.Proof) != tip.Challenge:
		return errors.New("it does not prove that its writer has the lease's secret")
	}
	return nil
}

// Author writes our commits in one checkout.
type Author struct {
	Git gitcmd.Git
	// Identity is "name <address>". Some hosts check it against who is pushing.
	Identity  string
	EmptyTree string
}

var storeCommit = []string{"hash-object", "-w", "-t", "commit", "--stdin"}

// Expect gets git ready for the Write of a step.
func Expect(ctx context.Context, git gitcmd.Git) { git.Prepare(ctx, storeCommit...) }

// commit stores a record as the message of a commit. It goes around git commit,
// so that a checkout that signs its commits can fence.
func (a Author) commit(ctx context.Context, parent, subject string, at time.Time, record any) (string, error) {
	body, err := json.Marshal(record)
	if err != nil {
		return "", err
	}
	var commit strings.Builder
	fmt.Fprintf(&commit, "tree %s\n", a.EmptyTree)
	if parent != "" {
		fmt.Fprintf(&commit, "parent %s\n", parent)
	}
	for _, role := range []string{"author", "committer"} {
		fmt.Fprintf(&commit, "%s %s %d +0000\n", role, cmp.Or(a.Identity, "Leasefence <fence@leasefence.invalid>"), at.Unix())
	}
	fmt.Fprintf(&commit, "\nleasefence: %s\n\n%s\n", subject, body)
	return a.Git.Feed(ctx, commit.String(), storeCommit...)
}

// Write stores the step as a commit, and sets its ID.
func (s *Step) Write(ctx context.Context, author Author) (err error) {
	parent := s.Parent
	if s.After != "" {
		parent = ""
	}
	s.ID, err = author.commit(ctx, parent, fmt.Sprintf("%s, token %d", s.Kind, s.Token), s.At, s)
	return err
}

// ErrFormat marks a commit on a fence ref that this release cannot read.
var ErrFormat = errors.New("unreadable fence")

// Load reads one step.
func Load(ctx context.Context, git gitcmd.Git, id string) (Step, error) {
	steps, err := Walk(ctx, git, id, 1)
	if err != nil {
		return Step{}, err
	}
	return steps[0], nil
}

// Walk reads up to limit steps, and at least one, from tip back, newest first.
func Walk(ctx context.Context, git gitcmd.Git, tip string, limit int) ([]Step, error) {
	steps, err := read(ctx, git, []string{tip}, "--first-parent", fmt.Sprintf("--max-count=%d", limit))
	if err == nil {
		steps = append(steps, steps[len(steps)-1].Past...)
	}
	return steps[:min(len(steps), limit)], err
}

// LoadAll reads one or more steps, in no order.
func LoadAll(ctx context.Context, git gitcmd.Git, ids []string) ([]Step, error) {
	return read(ctx, git, ids, "--no-walk")
}

func read(ctx context.Context, git gitcmd.Git, ids []string, flags ...string) ([]Step, error) {
	output, err := git.Feed(ctx, strings.Join(ids, "\n")+"\n",
		slices.Concat([]string{"rev-list", "--encoding=UTF-8", "--format=%P%n%b%x00"}, flags, []string{"--stdin"})...)
	if err != nil {
		return nil, err
	}
	var steps []Step
	for record := range strings.SplitSeq(strings.TrimSuffix(output, "\x00"), "\x00\n") {
		header, rest, _ := strings.Cut(record, "\n")
		parent, body, _ := strings.Cut(rest, "\n")
		step, err := parse(body)
		if err != nil {
			return nil, fmt.Errorf("%w: commit %.12s %w", ErrFormat, strings.TrimPrefix(header, "commit "), err)
		}
		step.ID, step.Parent = strings.TrimPrefix(header, "commit "), cmp.Or(parent, step.After)
		steps = append(steps, step)
	}
	return steps, nil
}

func parse(body string) (Step, error) {
	var step Step
	err := json.Unmarshal([]byte(body), &step)
	unsafe := func(s Step) bool { return !IsSHA(s.Old) || !IsSHA(s.New) || !IsSHA(s.After) }
	return step, checkFormat(err == nil && step.Token != 0 && !unsafe(step) && !slices.ContainsFunc(step.Past, unsafe), step.Version)
}

func checkFormat(sound bool, version int) error {
	switch {
	case version > formatVersion:
		return fmt.Errorf("has format %d, and this leasefence reads up to %d: upgrade it", version, formatVersion)
	case !sound || version < 1:
		return errors.New("was not written by leasefence")
	}
	return nil
}

// IsSHA reports whether text is an object id or empty, and so is safe as an
// argument of git's.
func IsSHA(text string) bool {
	const sha1Digits, sha256Digits = 40, 64
	_, err := hex.DecodeString(text)
	return err == nil && (text == "" || len(text) == sha1Digits || len(text) == sha256Digits)
}
