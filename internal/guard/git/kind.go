package git

import (
	"context"
	"errors"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/agent/project"
	"github.com/leasefence/leasefence/internal/guard"
)

const kindName = "git"

// Kind finds the branches that git: resources name.
func Kind() guard.Kind { return guard.Kind{Name: kindName, Sealed: branchTargets, All: sealedTargets} }

// TargetOf returns a branch as the driver knows it.
func TargetOf(p *project.Project, branch *Branch) guard.Target {
	return guard.Target{Kind: kindName, Resource: branch.Resource(), Guard: branch, Place: p.NamedRemote}
}

// BranchOf returns nil for a resource that is no branch.
func BranchOf(p *project.Project, r api.Resource) (*Branch, error) {
	name, ok := project.Branch(r)
	if !ok {
		return nil, nil
	}
	return Of(p).Branch(name)
}

type connectedKey struct{}

// Using returns a context under which the driver's seals go through r, and so
// share its connection and its login.
func (r *Remote) Using(ctx context.Context) context.Context {
	return context.WithValue(ctx, connectedKey{}, r)
}

func branchTargets(ctx context.Context, p *project.Project, r api.Resource) ([]guard.Target, error) {
	branch, err := BranchOf(p, r)
	if branch == nil {
		return nil, err
	}
	if remote, ok := ctx.Value(connectedKey{}).(*Remote); ok {
		branch.remote = remote
	}
	return []guard.Target{TargetOf(p, branch)}, nil
}

func sealedTargets(ctx context.Context, p *project.Project) ([]guard.Target, error) {
	branches, err := Of(p).Sealed(ctx)
	if errors.Is(err, ErrNoRemote) {
		return nil, nil
	}
	var targets []guard.Target
	for _, branch := range branches {
		targets = append(targets, TargetOf(p, branch))
	}
	return targets, err
}
