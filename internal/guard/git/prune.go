package git

import (
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/guard"
	"github.com/leasefence/leasefence/internal/guard/git/fenceref"
)

// prunedAtOnce bounds the time that pruning adds to one push.
const prunedAtOnce = 100

// pruned reads what stands in for a namespace's deleted fences.
func (r *Remote) pruned(ctx context.Context, namespace string) (fenceref.Pruned, error) {
	ref := fenceref.PrunedRef(namespace)
	for try := 1; ; try++ {
		refs, err := r.list(ctx, ref)
		if err != nil {
			return fenceref.Pruned{}, err
		}
		// Another pruning may have replaced the commit since it was listed.
		if pruned, err := r.loadPruned(ctx, refs[ref]); err == nil || try == 3 {
			return pruned, err
		}
		r.listed = nil
	}
}

func (r *Remote) loadPruned(ctx context.Context, id string) (fenceref.Pruned, error) {
	q := r.inquire()
	if q.obtain(ctx, id); q.err != nil {
		return fenceref.Pruned{}, q.err
	}
	return fenceref.LoadPruned(ctx, r.git, id)
}

// checkPruned refuses a token that the branch's earlier fence had reached. The
// first step of a fence may be that of a stale lease, after a pruning.
func (b *Branch) checkPruned(ctx context.Context, fence guard.Fence, tip fenceref.Step) error {
	if tip.Parent != "" || tip.Depth > 1 {
		return nil
	}
	pruned, err := b.remote.pruned(ctx, fence.Namespace)
	if last := pruned.Token(b.fenceRef); err == nil && fence.Token <= last && !fence.Shared {
		return api.Fenced(api.Refusal{Reason: api.ReasonSuperseded, Resource: b.resource.Name, Token: fence.Token, CurrentToken: last},
			fmt.Sprintf("The branch has since been deleted on the remote %q, and nothing was pushed.", b.remote.name))
	}
	return err
}

// tips returns the last step of every fence among refs.
func (r *Remote) tips(ctx context.Context, refs map[string]string) ([]fenceref.Step, error) {
	var ids []string
	for ref, id := range refs {
		if strings.HasPrefix(ref, fenceref.Prefix) {
			ids = append(ids, id)
		}
	}
	if len(ids) == 0 {
		return nil, nil
	}
	tips, err := r.steps(ctx, ids, "")
	if err != nil {
		return nil, fmt.Errorf("the fences on the remote %q: %w", r.name, err)
	}
	slices.SortFunc(tips, func(a, b fenceref.Step) int { return strings.Compare(a.Ref, b.Ref) })
	return tips, nil
}

// Sealed returns the guard of every branch that has a fence on the remote,
// whether or not the branch still exists, and of the last to have had one pruned.
func (r *Remote) Sealed(ctx context.Context) ([]*Branch, error) {
	refs, err := r.list(ctx, fenceref.Prefix, fenceref.PrunedPrefix)
	if err != nil {
		return nil, err
	}
	tips, err := r.tips(ctx, refs)
	if err != nil {
		return nil, err
	}
	for ref, id := range refs {
		if strings.HasPrefix(ref, fenceref.PrunedPrefix) {
			pruned, err := r.loadPruned(ctx, id)
			if err != nil {
				return nil, err
			}
			if pruned.Newest.ID = id; refs[fenceref.Of(pruned.Newest.Ref)] == "" {
				tips = append(tips, pruned.Newest)
			}
		}
	}
	var branches []*Branch
	for _, tip := range tips {
		branch, err := r.Branch(branchName(tip.Ref))
		if err != nil {
			return nil, fmt.Errorf("a fence on the remote %q: %w", r.name, err)
		}
		branch.listed = tip
		branches = append(branches, branch)
	}
	return branches, nil
}

// Prune deletes the fences of a namespace's branches that are gone and that free
// says nobody has a lease on, and what take-overs no longer need kept. Their
// tokens go on record in the same atomic push.
func (r *Remote) Prune(ctx context.Context, namespace string, free func(api.Resource) bool) error {
	refs, err := r.list(ctx, fenceref.Own, fenceref.Heads)
	if err != nil {
		return err
	}
	gone, err := r.orphans(ctx, refs, namespace, free)
	if err != nil {
		return err
	}
	var moves []Move
	for _, ref := range slices.Sorted(maps.Keys(refs)) {
		if expired(ref) && len(moves) < prunedAtOnce {
			moves = append(moves, Move{Ref: ref, Old: refs[ref]})
		}
	}
	if len(gone) > 0 {
		ref := fenceref.PrunedRef(namespace)
		pruned, err := r.loadPruned(ctx, refs[ref])
		if err != nil {
			return err
		}
		pruned = pruned.With(gone)
		if err := pruned.Write(ctx, r.author(ctx, gone[0].ID)); err != nil {
			return err
		}
		moves = append(moves, Move{Ref: ref, Old: refs[ref], New: pruned.ID})
	}
	for _, tip := range gone {
		moves = append(moves, Move{Ref: fenceref.Of(tip.Ref), Old: tip.ID})
	}
	if len(moves) == 0 {
		return nil
	}
	if err := r.Pass(ctx, moves, Options{Atomic: true}); err != nil {
		return err
	}
	for _, tip := range gone {
		_ = os.Remove(r.tipPath(fenceref.Of(tip.Ref)))
	}
	return nil
}

// orphans returns the last steps of the fences that can go.
func (r *Remote) orphans(ctx context.Context, refs map[string]string, namespace string, free func(api.Resource) bool) ([]fenceref.Step, error) {
	// A fence whose branch is there need not even be read.
	fences := maps.Clone(refs)
	for ref := range refs {
		if strings.HasPrefix(ref, fenceref.Heads) {
			delete(fences, fenceref.Of(ref))
		}
	}
	tips, err := r.tips(ctx, fences)
	var gone []fenceref.Step
	for _, tip := range tips {
		resource, ok := fenceref.ResourceOf(tip.Ref)
		if ok && len(gone) < prunedAtOnce && tip.Namespace == namespace && free(resource) {
			gone = append(gone, tip)
		}
	}
	return gone, err
}
