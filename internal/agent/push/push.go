// Package push sends commits through the git guard, under a holder's lease.
package push

import (
	"context"
	"fmt"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/agent"
	"github.com/leasefence/leasefence/internal/agent/guard/git"
)

// Request asks to move or delete a branch on the project's remote.
type Request struct {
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
func Push(ctx context.Context, a *agent.Agent, req Request) (Pushed, error) {
	branch, sha, err := localBranch(ctx, a, req)
	if err != nil {
		return Pushed{}, err
	}
	result := Pushed{Resource: branch.Resource().Name}
	detail := "delete the branch"
	if !req.Delete {
		detail = fmt.Sprintf("push %.12s", sha)
	}
	result.Token, err = a.Write(ctx, agent.WriteRequest{
		Target: git.TargetOf(a.Project, branch), Detail: detail,
		Do: func(ctx context.Context, at *agent.Attempt) (outcome agent.Outcome, err error) {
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
func localBranch(ctx context.Context, a *agent.Agent, req Request) (*git.Branch, string, error) {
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
func Bypasses(ctx context.Context, a *agent.Agent, r api.Resource) ([]git.Bypass, error) {
	branch, err := git.BranchOf(a.Project, r)
	if branch == nil {
		return nil, err
	}
	return branch.Around(ctx)
}

// DiagnoseRemote finds out which guarantee the project's remote gives, and
// changes nothing. The error is git.ErrNoRemote if the project has no remote.
func DiagnoseRemote(ctx context.Context, a *agent.Agent) (git.Diagnosis, error) {
	remote, err := git.Open(a.Project.Root, a.Project.Remote)
	if err != nil {
		return git.Diagnosis{}, err
	}
	return remote.Diagnose(ctx)
}
