package agent

import (
	"context"
	"errors"
	"fmt"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/agent/guard/git"
	"github.com/leasefence/leasefence/internal/agent/project"
)

const gitKind = "git"

func init() { registerKind(kind{name: gitKind, sealed: branchSites, all: sealedBranchSites}) }

func branchSite(p *project.Project, branch *git.Branch) Site {
	return Site{Kind: gitKind, Resource: branch.Resource(), Guard: branch, Place: p.Remote, Pinned: true}
}

// branchGuard returns nil for a resource that is no branch.
func branchGuard(p *project.Project, r api.Resource) (*git.Branch, error) {
	name, ok := project.Branch(r)
	if !ok {
		return nil, nil
	}
	remote, err := git.Open(p.Root, p.Remote)
	if err != nil {
		return nil, err
	}
	return remote.Branch(name)
}

func branchSites(_ context.Context, p *project.Project, r api.Resource) ([]Site, error) {
	branch, err := branchGuard(p, r)
	if branch == nil {
		return nil, err
	}
	return []Site{branchSite(p, branch)}, nil
}

func sealedBranchSites(ctx context.Context, p *project.Project) ([]Site, error) {
	remote, err := git.Open(p.Root, p.Remote)
	if err != nil {
		return nil, err
	}
	branches, err := remote.Sealed(ctx)
	if errors.Is(err, git.ErrNoRemote) {
		return nil, nil
	}
	var sites []Site
	for _, branch := range branches {
		sites = append(sites, branchSite(p, branch))
	}
	return sites, err
}

// PushRequest asks to move or delete a branch on the project's remote.
type PushRequest struct {
	// Branch is the one checked out if empty. A deletion must name it.
	Branch string
	Delete bool
}

// Pushed is a fenced push that landed.
type Pushed struct {
	git.Pushed
	Resource string    `json:"resource"`
	Token    api.Token `json:"token"`
}

// Text says what was pushed, and what is weaker if the host took no fence.
func (p Pushed) Text() string {
	text := fmt.Sprintf("%s (token %d)\n", api.Printable(p.String()), p.Token)
	if p.Weaker != "" {
		text += "Warning: " + p.Weaker + "\n"
	}
	return text
}

// Push sends a local branch to the branch of that name on the remote, under the
// holder's lease on it.
func (a *Agent) Push(ctx context.Context, req PushRequest) (Pushed, error) {
	branch, sha, err := a.localBranch(ctx, req)
	if err != nil {
		return Pushed{}, err
	}
	result := Pushed{Resource: branch.Resource().Name}
	detail := "delete the branch"
	if !req.Delete {
		detail = fmt.Sprintf("push %.12s", sha)
	}
	result.Token, err = a.Write(ctx, WriteRequest{
		Site: branchSite(a.Project, branch), Detail: detail,
		Do: func(ctx context.Context, at *Attempt) (outcome Outcome, err error) {
			result.Pushed, err = branch.Push(ctx, git.PushRequest{Fence: at.Fence, SHA: sha, Last: at.Last, Pending: at.Pending, Intend: at.Intend})
			if outcome.Version = result.Version; result.Old != result.New {
				outcome.Detail = result.String()
			}
			return outcome, err
		},
	})
	return result, err
}

// localBranch returns the guard of the branch to push and the SHA to put there,
// which is empty for a deletion.
func (a *Agent) localBranch(ctx context.Context, req PushRequest) (*git.Branch, string, error) {
	remote, err := git.Open(a.Project.Root, a.Project.Remote)
	if err != nil {
		return nil, "", err
	}
	if req.Delete {
		if req.Branch == "" {
			return nil, "", api.Invalidf("branch", "name the branch to delete")
		}
		branch, err := remote.Branch(req.Branch)
		return branch, "", err
	}
	branch, sha, err := remote.Local(ctx, req.Branch)
	if err == nil && sha == "" {
		err = api.Invalidf("branch", "this checkout has no branch %q. Give a local branch's name alone, with no remote or git: before it", req.Branch)
	}
	return branch, sha, err
}

// Bypasses returns the changes to a branch that went around the guard, as the
// remote has them. A resource that is no branch has none. It asks no service.
func (a *Agent) Bypasses(ctx context.Context, r api.Resource) ([]git.Bypass, error) {
	branch, err := branchGuard(a.Project, r)
	if branch == nil {
		return nil, err
	}
	return branch.Around(ctx)
}

// DiagnoseRemote finds out which guarantee the project's remote gives, and
// changes nothing. The error is git.ErrNoRemote if the project has no remote.
func (a *Agent) DiagnoseRemote(ctx context.Context) (git.Diagnosis, error) {
	remote, err := git.Open(a.Project.Root, a.Project.Remote)
	if err != nil {
		return git.Diagnosis{}, err
	}
	return remote.Diagnose(ctx)
}
