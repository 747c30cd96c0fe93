package receive

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/guard/git/fenceref"
)

// preReceive refuses the whole push unless each guarded branch in it comes with
// the current lease, and each fence in it takes a proper step. It sees only the
// refs that would change, so no flag of the client's matters.
func (h hook) preReceive(ctx context.Context, options map[string]string) error {
	s, err := loadSettings(h.gitDir)
	if err != nil {
		return fmt.Errorf("leasefence: %w", err)
	}
	h.sweepTickets()
	if _, given := options[optionAdmin]; given {
		return h.override(s, options)
	}
	current, err := h.list(ctx, h.concerned()...)
	if err != nil {
		return err
	}
	steps, tickets := map[string]fenceref.Step{}, []ticket{}
	for _, u := range h.updates {
		if u.Ref == fenceref.Probe {
			patterns, _ := json.Marshal(s.Branches)
			return fmt.Errorf("%s%s", fenceref.ProbeAnswer, patterns)
		}
		if pruning, err := h.checkPruning(ctx, current, u); err != nil {
			return err
		} else if pruning || !strings.HasPrefix(u.Ref, fenceref.Prefix) {
			continue
		}
		if steps[u.Ref], err = h.checkStep(ctx, current, u); err != nil {
			return err
		}
		if steps[u.Ref].Kind == fenceref.Seal {
			tickets = append(tickets, ticket{Ref: u.Ref, New: u.New})
		}
	}
	for _, u := range h.updates {
		u.Ref = cmp.Or(current.targets[u.Ref], u.Ref)
		if branch, isBranch := strings.CutPrefix(u.Ref, fenceref.Heads); !isBranch || !Guards(s.Branches, branch) || h.forgeMerge(ctx, u) {
			continue
		}
		token, err := h.checkBranch(ctx, current, u, steps[fenceref.Of(u.Ref)], options)
		if err != nil {
			return err
		}
		tickets = append(tickets, ticket{Ref: u.Ref, New: u.New, Token: token})
	}
	return h.writeTickets(tickets)
}

// concerned returns patterns for the refs that the checks of this push look at.
func (h hook) concerned() []string {
	const most = 100
	if len(h.updates) > most {
		return []string{"refs/"}
	}
	patterns := []string{fenceref.Own}
	for _, u := range h.updates {
		patterns = append(patterns, u.Ref)
	}
	return patterns
}

// forgeMerge reports whether the forge itself is moving a branch forward, as it
// does to merge a pull request. A client cannot set the variables that say so:
// the first is Gitea's and Forgejo's, and the second GitLab's.
func (h hook) forgeMerge(ctx context.Context, u update) bool {
	request, _ := strconv.Atoi(os.Getenv("GITEA_PR_ID"))
	if request <= 0 && os.Getenv("GL_PROTOCOL") != "web" || u.Old == "" || u.New == "" {
		return false
	}
	_, err := h.git.Run(ctx, "merge-base", "--is-ancestor", u.Old, u.New)
	return err == nil
}

// checkStep returns the step that an update puts on a fence, if it may.
func (h hook) checkStep(ctx context.Context, current refs, u update) (fenceref.Step, error) {
	tip, err := h.tip(ctx, current, u.Ref)
	if err != nil {
		return fenceref.Step{}, fmt.Errorf("leasefence: %s: %w", u.Ref, err)
	}
	step, err := fenceref.Load(ctx, h.git, u.New)
	switch {
	case err != nil:
	case step.Namespace == tip.Namespace && step.Token < tip.Token:
		return step, superseded(step.Ref, step.Token, tip)
	case u.Old != tip.ID:
		return step, fmt.Errorf("leasefence: %s", fenceref.Moved)
	case fenceref.Of(step.Ref) != u.Ref:
		return step, fmt.Errorf("leasefence: %s is not the fence of %q", u.Ref, step.Ref)
	default:
		if err = step.Follows(tip); err == nil && tip.Parent == "" && !step.Shared {
			err = h.checkAbovePruned(ctx, current, step)
		}
	}
	if err != nil {
		return step, fmt.Errorf("leasefence: refusing to move the fence %s: %w", u.Ref, err)
	}
	return step, nil
}

// checkBranch returns the token under which a guarded branch may move: that of
// the step which comes with it, or else that of the push options.
func (h hook) checkBranch(ctx context.Context, current refs, u update, step fenceref.Step, options map[string]string) (api.Token, error) {
	if step.Kind == fenceref.Push && step.Ref == u.Ref && step.Old == u.Old && step.New == u.New {
		return step.Token, nil
	}
	tip, err := h.tip(ctx, current, fenceref.Of(u.Ref))
	if err != nil {
		return 0, fmt.Errorf("leasefence: the fence of %q: %w", u.Ref, err)
	}
	resource := resourceName(u.Ref)
	refusal := api.Refusal{Reason: api.ReasonNotCovered, Resource: resource, CurrentToken: tip.Token, CurrentHolder: tip.Holder}
	if options[optionToken] == "" {
		return 0, fmt.Errorf("leasefence: %[1]q takes pushes only under a lease, and this push carries no token. No flag gets around that. "+
			"Read `leasefence state %[2]s` first; if there is still work to do, `leasefence acquire %[2]s` and `leasefence push`, or `leasefence install git` once",
			resource, api.ShellQuote(resource))
	}
	refusal.Token, err = api.ParseToken(options[optionToken])
	switch {
	case err != nil:
		return 0, fmt.Errorf("leasefence: -o %s: %w", optionToken, err)
	case refusal.Token < tip.Token:
		return 0, superseded(u.Ref, refusal.Token, tip)
	case refusal.Token > tip.Token || tip.ID == "":
		refusal.Reason = api.ReasonUnknown
		return 0, api.Fenced(refusal, "No lease has sealed the branch with that token.")
	case digest(options[optionSecret]) != tip.Digest:
		refusal.Token = 0
		return 0, api.Fenced(refusal, "This push has that token but not its lease's secret: a token copied from a message grants nothing.")
	}
	return tip.Token, nil
}

// checkPruning reports whether an update is part of a pruning, and refuses one
// that would let an old token back in.
func (h hook) checkPruning(ctx context.Context, current refs, u update) (bool, error) {
	switch {
	case strings.HasPrefix(u.Ref, fenceref.PrunedPrefix):
		before, errBefore := fenceref.LoadPruned(ctx, h.git, current.shas[u.Ref])
		after, errAfter := fenceref.LoadPruned(ctx, h.git, u.New)
		if errBefore != nil || errAfter != nil || u.New == "" || !after.Covers(before) {
			return true, fmt.Errorf("leasefence: this push would lose the tokens that %s keeps, as --mirror and --prune do. Push the branch by its name", u.Ref)
		}
		return true, nil
	case !strings.HasPrefix(u.Ref, fenceref.Prefix) || u.New != "":
		return false, nil
	}
	tip, err := h.tip(ctx, current, u.Ref)
	if i := slices.IndexFunc(h.updates, func(other update) bool { return other.Ref == fenceref.PrunedRef(tip.Namespace) }); err == nil && i >= 0 {
		if pruned, err := fenceref.LoadPruned(ctx, h.git, h.updates[i].New); err == nil && pruned.Token(u.Ref) >= tip.Token {
			return true, nil
		}
	}
	return true, fmt.Errorf("leasefence: this push would delete the fence %s, as --mirror and --prune do. Push the branch by its name", u.Ref)
}

// checkAbovePruned refuses a step at a token that the branch's last fence had reached.
func (h hook) checkAbovePruned(ctx context.Context, current refs, step fenceref.Step) error {
	pruned, err := fenceref.LoadPruned(ctx, h.git, current.shas[fenceref.PrunedRef(step.Namespace)])
	if last := pruned.Token(fenceref.Of(step.Ref)); err == nil && step.Token <= last {
		return superseded(step.Ref, step.Token, fenceref.Step{Token: last})
	}
	return err
}
