package git

import (
	"context"
	"errors"
	"fmt"
	"maps"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/agent/guard"
	"github.com/leasefence/leasefence/internal/agent/guard/git/fenceref"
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
	// Last is what the holder read at the grant, moved on by its own pushes.
	Last guard.Version
	// Pending is what a push of its own with no known outcome would have made it.
	Pending guard.Version
	// Intend, if set, is given what a later request needs as Pending, before
	// the branch can move.
	Intend func(guard.Version) error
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
	// Version is the Last of the holder's next push, and settles what was Pending.
	// It is set beside an error too, unless a push is still in doubt.
	Version guard.Version `json:"-"`
}

// String says in a line what happened.
func (p Pushed) String() string {
	switch {
	case p.Old == p.New:
		return fmt.Sprintf("%q on %s is already %s", p.Branch, p.Remote, short(p.New))
	case p.New == "":
		return fmt.Sprintf("deleted %q on %s (was %s)", p.Branch, p.Remote, short(p.Old))
	case p.Old == "":
		return fmt.Sprintf("created %q on %s at %s", p.Branch, p.Remote, short(p.New))
	}
	return fmt.Sprintf("pushed %q to %s: %s -> %s", p.Branch, p.Remote, short(p.Old), short(p.New))
}

// push is a PushRequest under way.
type push struct {
	*Branch
	PushRequest
	// expected is where the holder left the branch, and tip the fence.
	expected string
	tip      fenceref.Step
	// why is the reason for pushing the branch alone, once there is one.
	why string
	// intended is set once Intend has been called.
	intended bool
}

// Push moves the branch if the fence is still the holder's, the branch is where
// the holder left it, and no commit that the holder never had would be dropped.
// Otherwise it is FENCED.
func (b *Branch) Push(ctx context.Context, request PushRequest) (Pushed, error) {
	p := &push{Branch: b, PushRequest: request, expected: request.Last[b.ref]}
	if err := p.run(ctx); err != nil {
		if (p.intended || p.expected != request.Last[b.ref]) && !errors.Is(err, ErrInDoubt) {
			return Pushed{Version: p.version(p.expected)}, err
		}
		return Pushed{}, err
	}
	pushed := Pushed{
		Remote: b.remote.name, Branch: branchName(b.ref), Old: p.expected, New: p.SHA,
		Guarantee: GuaranteeFence, Version: p.version(p.SHA),
	}
	if p.why != "" {
		pushed.Guarantee, pushed.Weaker = GuaranteeSHA, weaker(p.why)
	}
	return pushed, nil
}

func (p *push) version(sha string) guard.Version {
	version := guard.Version{}
	maps.Copy(version, p.Last)
	version[p.ref] = sha
	return version
}

func (p *push) move() fenceref.Move { return fenceref.Move{Ref: p.ref, Old: p.expected, New: p.SHA} }

func (p *push) run(ctx context.Context) error {
	if err := p.prepare(ctx); err != nil {
		return err
	}
	if p.SHA == "" && p.expected == "" && p.Last[p.ref] == "" {
		return api.Invalidf("branch", "the remote %q has no branch %q to delete", p.remote.name, branchName(p.ref))
	}
	if p.Intend != nil && p.expected != p.SHA {
		if err := p.Intend(p.version(p.SHA)); err != nil {
			return err
		}
		p.intended = true
	}
	for try := 1; p.expected != p.SHA; try++ {
		answer, err := p.attempt(ctx)
		if err != nil || answer.err == nil {
			return err
		}
		if err := p.afterRefusal(ctx, answer, try); err != nil {
			return err
		}
	}
	return nil
}

// prepare does not read the remote for a fast-forward under the fence last
// seen, since the push itself checks both refs.
func (p *push) prepare(ctx context.Context) error {
	if p.remote.commonDir == "" {
		if err := p.remote.locate(ctx); err != nil {
			return err
		}
	}
	p.tip = p.remote.cachedTip(p.fenceRef)
	if p.tip.Under(p.Fence) && p.Pending == nil && p.expected != p.SHA {
		if forward, _ := p.remote.contains(ctx, p.SHA, p.expected); forward {
			return nil
		}
	}
	return p.check(ctx)
}

// afterRefusal returns nil if the push should be tried again. What the remote
// holds now, not the wording of its refusal, decides whether that is FENCED.
func (p *push) afterRefusal(ctx context.Context, answer reply, try int) error {
	again := answer.contended() && try < maxTries
	if again && try > 1 {
		if err := pause(ctx, try); err != nil {
			return err
		}
	}
	err := p.check(ctx)
	if _, refused := errors.AsType[*api.Error](err); refused || again {
		return err
	}
	return fmt.Errorf("%w. Nothing was pushed, and the lease is not the cause", p.failure(answer))
}

func (p *push) failure(answer reply) error {
	return p.remote.failure(fmt.Sprintf("push %q to", branchName(p.ref)), errors.New(answer.words()))
}

// check reads the remote and refuses a push that may not land on it.
func (p *push) check(ctx context.Context) error {
	seen, err := p.sealedView(ctx)
	if err != nil {
		return err
	}
	p.tip = seen.tip
	current := seen.heads[p.ref]
	pending, inDoubt := p.Pending[p.ref]
	ownPush := (inDoubt && pending == current) ||
		(p.tip.Under(p.Fence) && p.tip.Kind == fenceref.Push && p.tip.Ref == p.ref && p.tip.New == current)
	if current != p.expected && current != p.SHA && !ownPush {
		return p.changed(fmt.Sprintf("On the remote %q the branch was %s and is now %s. Nothing was pushed.", p.remote.name, short(p.expected), short(current)))
	}
	p.expected = current
	return p.checkDropped(ctx)
}

// sealedView reads the remote with the fence at the holder's token, or with no
// fence on a host that takes none.
func (p *push) sealedView(ctx context.Context) (view, error) {
	seen, err := p.observe(ctx)
	if err != nil {
		return view{}, err
	}
	if err := p.admit(p.Fence, seen.tip); err != nil || seen.tip.Under(p.Fence) {
		return seen, err
	}
	// A fence that was wiped may have held a newer token than this one.
	if p.tip.Namespace == p.Fence.Namespace && p.tip.Token >= p.Fence.Token {
		return view{}, p.changed("Its fence was deleted or rewound on the remote, as by `git push --mirror` or a restore. Nothing was pushed.")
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
	return seen, p.admit(p.Fence, seen.tip)
}

func (p *push) changed(facts ...string) error {
	return api.Fenced(api.Refusal{Reason: api.ReasonChanged, Resource: p.resource.Name, Token: p.Fence.Token}, facts...)
}
