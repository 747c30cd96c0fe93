package git

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/guard"
	"github.com/leasefence/leasefence/internal/guard/git/fenceref"
)

// Guarantee is what stands between a stale holder and a branch.
type Guarantee string

// The guarantees, weakest first.
const (
	// GuaranteeSHA refuses a push only if the branch is not where its holder left it.
	GuaranteeSHA Guarantee = "sha"
	// GuaranteeFence refuses a stale token from all who push through the guard.
	GuaranteeFence Guarantee = "fence"
	// GuaranteeHooks refuses it from everyone. Only Diagnose reports it.
	GuaranteeHooks Guarantee = "hooks"
)

const noAtomic = "the host does not take atomic pushes"

// weaker says what is lost with the SHA alone.
func weaker(why string) string {
	return "Only the branch's SHA guards it, because " + why + ". A stale holder's push can still land while the branch " +
		"is where that holder left it: before the new holder has pushed, or after the branch moved away and back."
}

// PushRequest is one write to a branch.
type PushRequest struct {
	Fence guard.Fence
	// SHA is the commit to push. Empty deletes the branch.
	SHA string
	// Last is what the holder last read, moved on by its own pushes.
	Last guard.Version
	// Pending is what a push of its own with no known outcome would have made it.
	Pending guard.Version
	// Listed, if set, is where git push found the branch. It replaces Last, and
	// the push lands only from exactly there.
	Listed *string
	// TakeOver and Rival are as in Pusher.
	TakeOver bool
	Rival    func(holder string, at time.Time) bool
	// Intend, if set, is given what a later request needs as Pending, before
	// the branch can move.
	Intend func(guard.Version) error
	// Hook, if set, is called once with the branch's SHA on the remote, and can
	// stop the push.
	Hook func(old string) error
}

// Pushed is a push that landed.
type Pushed struct {
	Remote string `json:"remote"`
	Branch string `json:"branch"`
	// Old and New are the branch's SHAs on the remote; empty means absent.
	Old       string    `json:"old"`
	New       string    `json:"new"`
	Guarantee Guarantee `json:"guarantee"`
	// Weaker is set with GuaranteeSHA, and says why and what that allows.
	Weaker string `json:"weaker,omitzero"`
	// Displaced is set if the push took over from others.
	Displaced *Displaced `json:"displaced,omitzero"`
	// Version is the Last of the holder's next push, and replaces what was Pending.
	// It is set beside an error too, unless a push is still in doubt.
	Version guard.Version `json:"-"`

	rewritten bool
}

// String says in a line what happened.
func (p Pushed) String() string { return p.describe(short) }

// History is String for the record, from which a rewrite can be taken back.
func (p Pushed) History() string {
	text := p.String()
	if p.rewritten {
		text = p.describe(func(sha string) string { return sha })
	}
	if p.Displaced != nil {
		// The command comes first, since the timeline shows only the start of a long text.
		text = fmt.Sprintf("took over; restore with `%s`; %s. %s.", p.Displaced.Restore, text, p.Displaced.summary())
	}
	return text
}

func (p Pushed) describe(show func(sha string) string) string {
	switch {
	case p.Old == p.New:
		return fmt.Sprintf("%q on %s is already %s", p.Branch, p.Remote, short(p.New))
	case p.New == "":
		return fmt.Sprintf("deleted %q on %s (was %s)", p.Branch, p.Remote, show(p.Old))
	case p.Old == "":
		return fmt.Sprintf("created %q on %s at %s", p.Branch, p.Remote, show(p.New))
	}
	return fmt.Sprintf("pushed %q to %s: %s -> %s", p.Branch, p.Remote, show(p.Old), show(p.New))
}

// The two kinds of FENCED that leave the holder's lease and plan good. Both
// have the reason changed.
var (
	// ErrBehind marks a branch that moved on, so that a pull is all it takes.
	ErrBehind = errors.New("the branch moved on")
	// ErrHarm marks a push that needs a take-over.
	ErrHarm = errors.New("the push would drop or undo others' commits")
)

// marked is an error that matches a mark as well, without its words.
type marked struct{ err, mark error }

func (m marked) Error() string   { return m.err.Error() }
func (m marked) Unwrap() []error { return []error{m.err, m.mark} }

// push is a PushRequest under way.
type push struct {
	Part
	// expected is where the branch is taken to be, and tip the fence.
	expected string
	tip      fenceref.Step
	// harm is what the push would do from expected.
	harm      harm
	displaced *Displaced
	// why is the reason for pushing the branch with no fence, once there is one.
	why string
	// opening is set while the push is to seal the fence by its own step.
	opening bool
	// intended is set once Intend has been called.
	intended bool
}

func (p *push) result(err error) Pushed {
	if err != nil {
		if (p.intended || p.expected != p.Last[p.ref]) && !errors.Is(err, ErrInDoubt) && p.Listed == nil {
			return Pushed{Version: p.version(p.expected)}
		}
		return Pushed{}
	}
	pushed := Pushed{
		Remote: p.remote.name, Branch: branchName(p.ref), Old: p.expected, New: p.SHA,
		Guarantee: GuaranteeFence, Displaced: p.displaced, Version: p.version(p.SHA), rewritten: p.harm.rewrites,
	}
	if p.why != "" {
		pushed.Guarantee, pushed.Weaker = GuaranteeSHA, weaker(p.why)
	}
	return pushed
}

func (p *push) version(sha string) guard.Version {
	version := guard.Version{}
	maps.Copy(version, p.Last)
	version[p.ref] = sha
	return version
}

func (p *push) move() Move { return Move{Ref: p.ref, Old: p.expected, New: p.SHA} }

// prepare does all that comes before the first try.
func (p *push) prepare(ctx context.Context) error {
	if err := p.remote.locate(ctx); err != nil {
		return err
	}
	p.opening = slices.Contains(p.remote.opens, p.resource.Key)
	if p.tip = p.remote.cachedTip(p.fenceRef); !p.plainlyFine(ctx) {
		if err := p.check(ctx); err != nil {
			return err
		}
	}
	if p.expected == p.SHA {
		if p.SHA == "" && p.Last[p.ref] == "" && p.Listed == nil {
			return api.Invalidf("branch", "the remote %q has no branch %q to delete", p.remote.name, branchName(p.ref))
		}
		return nil
	}
	if p.Hook != nil {
		if err := p.Hook(p.expected); err != nil {
			return err
		}
	}
	// A lease for one push has no next push that would need to know.
	if p.intended = p.Intend != nil && !p.opening; p.intended {
		return p.Intend(p.version(p.SHA))
	}
	return nil
}

// plainlyFine spares a harmless push under the fence last seen its read of the
// remote, since the push itself checks both refs.
func (p *push) plainlyFine(ctx context.Context) bool {
	if !p.tip.Under(p.Fence) || p.Pending != nil && p.Listed == nil || p.expected == p.SHA || p.Hook != nil {
		return false
	}
	var err error
	p.harm, err = p.review().assess(ctx)
	return err == nil && p.harm.none()
}

// check reads the remote and refuses a push that may not land on it.
func (p *push) check(ctx context.Context) error {
	seen, err := p.sealedView(ctx)
	if err != nil {
		return err
	}
	p.tip = seen.tip
	current := seen.heads[p.ref]
	if err := p.checkMoved(ctx, current); err != nil {
		return err
	}
	p.expected = current
	v := p.review()
	if p.harm, err = v.assess(ctx); err != nil || p.harm.none() || p.TakeOver {
		return err
	}
	if p.Listed != nil {
		return v.refuse(ctx, p.harm, p.Fence.Token, "`-o take-over`")
	}
	return v.refuse(ctx, p.harm, p.Fence.Token, "`leasefence push --take-over`")
}

func (p *push) review() *review {
	return &review{inquiry: p.remote.inquire(), Move: p.move(), Pusher: Pusher{p.Fence.Holder, p.TakeOver, p.Rival}, record: p.record(p.tip)}
}

// keep is Remote.keep, once for each SHA that a take-over is about to displace.
func (p *push) keep(ctx context.Context) (err error) {
	if p.harm.none() {
		p.displaced = nil
	} else if p.displaced == nil || p.displaced.SHA != p.expected {
		p.displaced, err = p.remote.keep(ctx, p.expected, p.harm, p.unfenced == "")
	}
	return err
}

// checkMoved refuses a push to a branch that someone else has moved, unless it
// only moved forward and the push has all that it gained.
func (p *push) checkMoved(ctx context.Context, current string) error {
	pending, inDoubt := p.Pending[p.ref]
	ownPush := (inDoubt && pending == current) ||
		(p.tip.Under(p.Fence) && p.tip.Kind == fenceref.Push && p.tip.Ref == p.ref && p.tip.New == current)
	if current == p.expected || current == p.SHA || ownPush && p.Listed == nil {
		return nil
	}
	moved := fmt.Sprintf("On the remote %q the branch was %s and is now %s. Nothing was pushed.", p.remote.name, short(p.expected), short(current))
	if p.Listed != nil {
		return p.behind(moved)
	}
	q := p.remote.inquire()
	if q.obtain(ctx, current); q.err != nil {
		return q.err
	}
	// The commit last read may have been pruned from the checkout.
	if !p.remote.Contains(ctx, current, p.expected) {
		return p.changed(moved)
	}
	if p.TakeOver || q.contains(ctx, p.SHA, current) || p.pulledOnce(ctx, current) {
		return nil
	}
	gained := q.commits(ctx, current, []string{p.SHA, p.expected}, shownHarm)
	return cmp.Or(q.err, p.behind(moved+" It gained "+gained.summary()+"."))
}

// pulledOnce reports whether the local branch has had a commit, so that a push
// without it is a rewrite and not merely behind.
func (p *push) pulledOnce(ctx context.Context, sha string) bool {
	q := p.remote.inquire()
	return q.commits(ctx, sha, shasOf(p.remote.reflog(ctx, p.ref)), 0).Count == 0 && q.err == nil
}

// sealedView reads the remote with the fence at the holder's token, or with no
// fence on a host that takes none.
func (p *push) sealedView(ctx context.Context) (view, error) {
	seen, err := p.observe(ctx)
	if err != nil {
		return view{}, err
	}
	if err := p.checkToken(p.Fence, seen.tip); err != nil || seen.tip.Under(p.Fence) {
		return seen, err
	}
	// A fence that was wiped may have held a newer token than this one.
	if p.tip.Namespace == p.Fence.Namespace && p.tip.Token >= p.Fence.Token && !p.tip.Shared {
		return view{}, cmp.Or[error](p.checkPruned(ctx, p.Fence, fenceref.Step{}), p.changed("Its fence was deleted or rewound on the remote, as by `git push --mirror` or a restore. "+
			"Nothing was pushed, and nothing can be under this lease: release it."))
	}
	if p.opening {
		return seen, p.checkPruned(ctx, p.Fence, seen.tip)
	}
	if err := p.seal(ctx, p.Fence, seen); err != nil {
		return view{}, err
	}
	if p.why = p.unfenced; p.why != "" {
		return seen, nil
	}
	if seen, err = p.observe(ctx); err != nil {
		return view{}, err
	}
	return seen, p.checkToken(p.Fence, seen.tip)
}

func (p *push) changed(facts ...string) *api.Error {
	return api.Fenced(api.Refusal{Reason: api.ReasonChanged, Resource: p.resource.Name, Token: p.Fence.Token}, facts...)
}

// behind words its own advice: the usual one is not to rebase.
func (p *push) behind(fact string) error {
	refusal := p.changed()
	refusal.Detail = fmt.Sprintf("%q has commits that this checkout lacks. %s", p.resource.Name, fact)
	refusal.Message = "FENCED: " + refusal.Detail + " Your lease is kept: `git pull`, and push again."
	return marked{refusal, ErrBehind}
}
