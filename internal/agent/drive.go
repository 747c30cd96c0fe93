package agent

import (
	"context"
	"os"

	"github.com/leasefence/leasefence/internal/agent/project"
	"github.com/leasefence/leasefence/internal/agent/state"
	"github.com/leasefence/leasefence/internal/holder"
	"github.com/leasefence/leasefence/internal/holder/drive"
)

// errand is one command's dealings with the guards.
type errand struct {
	*Agent
	// view is what its last read showed.
	view View
	// write is nil unless the command is one.
	write *WriteRequest
	// last is what the holder had seen of the write's target when that was recalled.
	last holder.Seen
}

func (e *errand) host() drive.Host {
	root := e.Project.Root
	env := holder.Env{Holder: e.Holder, Service: e.address, Place: root, Tree: "work tree " + state.Digest(hostname(), root)[:8], Ties: e.ties()}
	for _, entry := range e.Project.Resources {
		if _, isBranch := project.Branch(entry.Resource); !isBranch {
			env.Protected = append(env.Protected, entry.Resource)
		}
	}
	return drive.Host{
		Env: env, Service: e.Service, Update: e.folder.Update, Lock: e.folder.Lock, Guard: e.guard,
		Looked: func(looks holder.Looks) { e.folder.NoteTreeLooked(root, looks) },
	}
}

func (e *errand) guard(ctx context.Context, step holder.Step) holder.Event {
	switch step := step.(type) {
	case holder.Seal:
		return e.seal(ctx, step.Lease)
	case holder.Read:
		return e.read(ctx, step)
	case holder.Commit:
		return e.commit(ctx, step.Lease)
	case holder.Foresee:
		return holder.Event{Err: e.foresee()}
	default:
		return holder.Event{Err: e.recall()}
	}
}

// pursue runs a command.
func (a *Agent) pursue(ctx context.Context, goal holder.Goal) holder.Result {
	return (&errand{Agent: a}).host().Run(ctx, goal)
}

// upkeep runs a command that has nothing to do for a holder with no state, and
// then leaves no trace.
func (a *Agent) upkeep(ctx context.Context, goal holder.Goal) holder.Result {
	if !a.folder.Exists() {
		return holder.Result{}
	}
	return a.pursue(ctx, goal)
}

// Standing returns what the holder knows. It makes no request.
func (a *Agent) Standing() (*holder.State, error) { return a.folder.Load() }

// Held returns the leases that the holder has not released. It makes no request.
func (a *Agent) Held() ([]holder.Lease, error) {
	s, err := a.Standing()
	return s.Leases, err
}

// Unread is FENCED from when the holder finds that it lost a lease until it has
// read the state. It makes no request.
func (a *Agent) Unread() error {
	s, err := a.Standing()
	if err != nil {
		return err
	}
	return s.Unread()
}

// Folder returns the holder's private folder, making it if need be.
func (a *Agent) Folder() (string, error) { return a.folder.Path, a.folder.Make() }

// Forget removes all that the holder knows. It is for a holder that acts once.
func (a *Agent) Forget() error { return os.RemoveAll(a.folder.Path) }
