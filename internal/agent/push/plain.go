package push

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/agent"
	"github.com/leasefence/leasefence/internal/guard/git"
	"github.com/leasefence/leasefence/internal/guard/git/fenceref"
)

// plain is one git push.
type plain struct {
	agent            *agent.Agent
	remote           *git.Remote
	stderr           io.Writer
	options          git.Options
	dryRun, takeOver bool
	// foreign is set for a repository that is not the project's, where nothing is checked.
	foreign bool
	// forced has the refs that need not move forward.
	forced map[string]bool

	// refs is the remote as git was shown it.
	refs map[string]string
	// leased is what the holder has or has lost.
	leased []api.Resource
	// lost is the FENCED of a lease whose state the holder has yet to read.
	lost error
	// recorded is true once the history has that refusal.
	recorded bool
	// refused has git's reason for each ref that did not move.
	refused map[string]string
	// explained is set once a FENCED has been shown, and said has all that was.
	explained bool
	said      []string
}

// begin lists the remote, and finds out whether the holder has lost a lease. Git
// would turn down a stale holder's push by itself, and tell it to pull.
func (p *plain) begin(ctx context.Context) error {
	var group errgroup.Group
	if !p.foreign {
		group.Go(func() error { return p.readStanding(ctx) })
	}
	refs, err := p.remote.Connect(ctx, p.stderr)
	unread := group.Wait()
	if p.refs = refs; err != nil || p.lost == nil {
		return cmp.Or(err, unread)
	}
	if branch, sha, err := p.remote.Local(ctx, ""); err == nil {
		if ref := branch.Ref(); p.guarded(ref) && !p.remote.Contains(ctx, sha, p.refs[ref]) {
			return p.refuse(ctx)
		}
	}
	return nil
}

func (p *plain) readStanding(ctx context.Context) error {
	standing, err := p.agent.Standing()
	if p.lost = standing.Unread(); p.lost == nil {
		// An outage is for the refs that need the service to report.
		if err := p.agent.Cleared(ctx, agent.Commits{}); errors.Is(err, api.ErrFenced) {
			p.lost, p.recorded = err, true
		}
	}
	for _, lease := range standing.Leases {
		p.leased = append(p.leased, lease.Resources...)
	}
	for _, loss := range standing.Lost {
		p.leased = append(p.leased, loss.Resources...)
	}
	return err
}

// refuse returns lost, and puts it in the history once for the whole push.
func (p *plain) refuse(ctx context.Context) error {
	if p.lost != nil && !p.recorded {
		p.recorded = errors.Is(p.agent.Cleared(ctx, agent.Commits{}), api.ErrFenced)
	}
	return p.lost
}

// guarded reports whether a ref goes through the guard. A branch that has a fence
// does, since someone may have a lease on it.
func (p *plain) guarded(ref string) bool {
	return !p.foreign && (p.protected(ref) || p.refs[fenceref.Of(ref)] != "")
}

func (p *plain) protected(ref string) bool {
	r, isBranch := fenceref.ResourceOf(ref)
	_, listed := p.agent.Project.Protecting(r)
	return isBranch && (listed || slices.ContainsFunc(p.leased, func(own api.Resource) bool { return own.Key == r.Key }))
}

// push moves what it may, and returns the reason for each ref that it did not.
func (p *plain) push(ctx context.Context, moves []git.Move) map[string]string {
	p.refused = map[string]string{}
	var guarded, others []git.Move
	for _, move := range moves {
		reason := ""
		if !p.forced[move.Ref] {
			// Git leaves this to the helper where it cannot compare the two commits.
			reason = p.remote.NeedsForce(ctx, move)
		}
		switch {
		case reason != "" && p.lost != nil && p.guarded(move.Ref):
			p.conclude(p.refuse(ctx), []git.Move{move})
		case reason != "":
			p.refused[move.Ref] = reason
		case p.guarded(move.Ref):
			guarded = append(guarded, move)
		default:
			others = append(others, move)
		}
	}
	switch all := slices.Concat(guarded, others); {
	case p.options.Atomic && len(p.refused) > 0:
		p.abandon(all)
	case p.foreign:
		if !p.dryRun && len(all) > 0 {
			p.conclude(p.remote.Pass(ctx, all, p.options), all)
		}
	case p.options.Atomic && len(guarded) > 0:
		p.conclude(p.pushGuarded(ctx, guarded, others), all)
	case p.onlyTagsBeside(ctx, guarded, others):
		// One connection does for both, unless the remote turns down either.
		p.options.Atomic = true
		err := p.pushGuarded(ctx, guarded, others)
		if p.options.Atomic = false; err == nil {
			break
		} else if _, byRemote := errors.AsType[*git.RejectedError](err); !byRemote {
			p.conclude(err, guarded)
			guarded = nil
		}
		fallthrough
	default:
		for _, move := range guarded {
			p.conclude(p.pushGuarded(ctx, []git.Move{move}, nil), []git.Move{move})
		}
		p.pushFree(ctx, others)
	}
	return p.refused
}

// onlyTagsBeside reports whether a push is of one guarded branch and of tags that bring
// no protected file of their own, as that of a release is.
func (p *plain) onlyTagsBeside(ctx context.Context, guarded, others []git.Move) bool {
	if len(guarded) != 1 || len(others) == 0 || slices.ContainsFunc(others, func(m git.Move) bool { return strings.HasPrefix(m.Ref, fenceref.Heads) }) {
		return false
	}
	paths, err := touched(ctx, p.agent.Project, p.remote, append(slices.Clip(others), git.Move{Old: guarded[0].New}))
	return err == nil && len(paths) == 0
}

// commits describes moves to the holder. Tags are on no branch.
func (p *plain) commits(ctx context.Context, moves []git.Move) (c agent.Commits, err error) {
	c = agent.Commits{Commit: moves[0].New, Refs: p.refs, TakeOver: p.takeOver}
	if branch, isBranch := strings.CutPrefix(moves[0].Ref, fenceref.Heads); isBranch {
		c.Branch = branch
	}
	c.Beside = map[string]string{}
	for _, move := range moves[1:] {
		if branch, isBranch := strings.CutPrefix(move.Ref, fenceref.Heads); isBranch {
			c.Beside[branch] = move.New
		}
	}
	c.Paths, err = touched(ctx, p.agent.Project, p.remote, moves)
	return c, err
}

// pushGuarded sends guarded branches under their leases, and others in the same atomic push.
func (p *plain) pushGuarded(ctx context.Context, guarded, others []git.Move) error {
	all := slices.Concat(guarded, others)
	p.remote.Beside = all
	commits, err := p.commits(ctx, all)
	switch {
	case err != nil:
	case p.lost != nil:
		err = p.refuse(ctx)
	case p.dryRun:
		_, err = p.check(ctx, all...)
	default:
		err = p.write(ctx, guarded, others, commits)
	}
	// A fence alone does not make a branch wait for the service.
	if errors.Is(err, api.ErrUnavailable) && len(commits.Paths) == 0 && !slices.ContainsFunc(guarded, func(m git.Move) bool { return p.protected(m.Ref) }) {
		p.pushFree(ctx, all)
		return nil
	}
	return err
}

func (p *plain) write(ctx context.Context, guarded, others []git.Move, commits agent.Commits) error {
	landed, err := p.check(ctx, others...)
	if err != nil {
		return err
	}
	w := &write{agent: p.agent, remote: p.remote, others: others, options: p.options, commits: commits, alone: true}
	for _, move := range guarded {
		branch, err := p.remote.Branch(strings.TrimPrefix(move.Ref, fenceref.Heads))
		if err != nil {
			return err
		}
		if !slices.ContainsFunc(p.leased, func(own api.Resource) bool { return own.Covers(branch.Resource()) }) {
			branch.SealWithPush()
		}
		w.parts = append(w.parts, git.Part{Branch: branch, PushRequest: git.PushRequest{SHA: move.New, Listed: &move.Old, TakeOver: p.takeOver}})
	}
	if err := w.run(ctx); err != nil {
		return err
	}
	for _, pushed := range w.pushed {
		fmt.Fprint(p.stderr, warnings(pushed))
	}
	landed()
	return nil
}

// conclude puts the outcome of moves in git's words, and explains ours.
func (p *plain) conclude(err error, moves []git.Move) {
	if err == nil {
		return
	}
	reason, reasons := "failed", map[string]string(nil)
	problem, isOurs := errors.AsType[*api.Error](err)
	switch rejected, byRemote := errors.AsType[*git.RejectedError](err); {
	case byRemote:
		reasons = rejected.Reasons
	case errors.Is(err, git.ErrBehind):
		// Git has advice of its own for these two words.
		reason, err = "fetch first", nil
	case isOurs && problem.Code == api.CodeUnavailable:
		reason = string(problem.Code)
		err = fmt.Errorf("%w\nThis is an outage, not a lost lease, and nothing protected was pushed. `leasefence doctor` says what is wrong; push again once "+
			"the service is back. A person who cannot wait can run `leasefence uninstall git`, and push with no fence", err)
	case isOurs:
		reason = string(problem.Code)
	}
	for _, move := range moves {
		own, reported := reasons[move.Ref]
		if reported && own == "" && len(moves) > 1 && !p.options.Atomic {
			continue
		}
		if p.refused[move.Ref] = cmp.Or(own, reason); own == "" {
			p.explain(err)
		}
	}
}

// explain shows an error once.
func (p *plain) explain(err error) {
	if err == nil || slices.Contains(p.said, err.Error()) || p.explained && errors.Is(err, p.lost) {
		return
	}
	p.said, p.explained = append(p.said, err.Error()), p.explained || errors.Is(err, api.ErrFenced)
	for line := range strings.SplitSeq(err.Error(), "\n") {
		fmt.Fprintln(p.stderr, api.Printable(line))
	}
}
