// Package push sends commits through the git guard, under a holder's lease.
package push

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/agent"
	"github.com/leasefence/leasefence/internal/guard/git"
	"github.com/leasefence/leasefence/internal/guard/git/gitcmd"
)

// Request asks to move or delete a branch on the project's remote.
type Request struct {
	// Branch is the one checked out if empty. A deletion must name it.
	Branch string
	Delete bool
	// TakeOver allows dropping or undoing others' commits.
	TakeOver bool
	// SetUpstream makes the local branch track the remote's.
	SetUpstream bool
	// Output is shown what the pre-push hook and the remote say. If it is nil, a
	// hook's words go into the error.
	Output io.Writer
}

// Pushed is a fenced push that landed.
type Pushed struct {
	git.Pushed
	Resource string    `json:"resource"`
	Token    api.Token `json:"token"`
}

// Text says what was pushed, and what is weaker if the host took no fence.
func (p Pushed) Text() string {
	return fmt.Sprintf("%s (token %d)\n", api.Printable(p.String()), p.Token) + warnings(p.Pushed)
}

func warnings(p git.Pushed) (text string) {
	if p.Displaced != nil {
		text += api.Printable(p.Displaced.String()) + "\n"
	}
	if p.Weaker != "" {
		text += "Warning: " + p.Weaker + "\n"
	}
	return text
}

// Push sends a local branch to the branch of that name on the remote, under the
// holder's lease on it.
func Push(ctx context.Context, a *agent.Agent, req Request) (Pushed, error) {
	remote := git.Of(a.Project)
	defer remote.Close(ctx)
	branch, sha, err := localBranch(ctx, remote, req)
	if err != nil {
		return Pushed{}, err
	}
	var said strings.Builder
	part := git.Part{Branch: branch, PushRequest: git.PushRequest{SHA: sha, TakeOver: req.TakeOver}}
	if part.Hook, err = branch.PrePush(ctx, sha, cmp.Or[io.Writer](req.Output, &said)); err != nil {
		return Pushed{}, err
	}
	branch.Expect(ctx, sha)
	w := &write{agent: a, remote: remote, parts: []git.Part{part}, options: git.Options{Submodules: true, Echo: req.Output}}
	w.commits = agent.Commits{Branch: strings.TrimPrefix(branch.Ref(), "refs/heads/"), Commit: sha, TakeOver: req.TakeOver}
	if w.commits.Paths, err = touched(ctx, a.Project, remote, []git.Move{{New: sha}}); err != nil {
		return Pushed{}, err
	}
	if err := w.run(ctx); err != nil && said.Len() > 0 {
		return Pushed{}, fmt.Errorf("%w. The pre-push hook said: %s", err, gitcmd.Brief(gitcmd.Redact(said.String())))
	} else if err != nil {
		return Pushed{}, err
	}
	result := Pushed{Pushed: w.pushed[0], Resource: branch.Resource().Name, Token: w.parts[0].Fence.Token}
	if req.SetUpstream && !req.Delete {
		if err := branch.SetUpstream(ctx); err != nil {
			return result, fmt.Errorf("the push landed, but its upstream was not set: %w", err)
		}
	}
	return result, nil
}

// localBranch returns the guard of the branch to push and the SHA to put there,
// which is empty for a deletion.
func localBranch(ctx context.Context, remote *git.Remote, req Request) (*git.Branch, string, error) {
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
