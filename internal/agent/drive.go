package agent

import (
	"context"
	"os"
	"sync"

	"github.com/leasefence/leasefence/internal/agent/state"
	"github.com/leasefence/leasefence/internal/agent/worktree"
	"github.com/leasefence/leasefence/internal/disk"
	"github.com/leasefence/leasefence/internal/holder"
	"github.com/leasefence/leasefence/internal/holder/drive"
)

// command is one command's dealings with the guards.
type command struct {
	*Agent
	tree *worktree.Tree
	// listings are those of its last look at the work tree, which the read that follows shows.
	listings disk.Listings
	// ties are empty unless it may write in a database.
	ties holder.Ties
	// filesOnly is true while it reads under a lease that has not sealed its databases.
	// showsUnmerged has a read find the migrations of others too.
	filesOnly, showsUnmerged bool
	// view is what its last read showed.
	view View
	// write is nil unless the command is one, and commits empty unless it is a push.
	write   *WriteRequest
	commits Commits
	// last is what the holder had read of the write's target when that was loaded.
	last holder.LastRead
	// edited are files that it knows to have been written, from the project's root.
	// Writing is the one that its own write is to replace.
	edited  []string
	writing string
	// starting are the files that its edit is to make, until a finder looks for their rivals.
	starting []string
	finder   *command
	finding  sync.WaitGroup
	found    []UnmergedView
	// landed is true once its push has been made.
	landed bool
	// pending has, for each resource, how its record changes once the history has been told.
	pending map[string]func(*state.Record)
}

func (a *Agent) command() *command {
	return &command{Agent: a, tree: worktree.Open(a.Project), pending: map[string]func(*state.Record){}}
}

func (e *command) host() drive.Host {
	env := holder.Env{Holder: e.Holder, Service: e.address, Place: e.Project.Root, Work: e.where(), Protected: e.protected(), Ties: e.ties}
	return drive.Host{Env: env, Service: e.Service, Update: e.folder.Update, Lock: e.folder.Lock, Guard: e.guard}
}

// protected returns the project's resources that stand for files, each but once.
func (a *Agent) protected() (resources holder.Resources) {
	for _, entry := range a.Project.Resources {
		if outermost, _ := a.Project.Protecting(entry.Resource); a.Project.IsPath(outermost) {
			resources = resources.With(outermost)
		}
	}
	return resources
}

func (e *command) guard(ctx context.Context, step holder.Step) (event holder.Event) {
	switch step := step.(type) {
	case holder.Seal:
		event = e.seal(ctx, step)
		event.Stamps = e.stampFiles(ctx, step.Lease)
	case holder.Read:
		event = e.read(e.listings.Share(ctx), step)
	case holder.Commit:
		event = e.commit(ctx, step.Lease)
	case holder.Inspect:
		// Git may have been at work since the command last asked.
		if step.Quick || step.Written {
			e.tree = worktree.Open(e.Project)
		}
		e.findRivals(ctx)
		listings := disk.Listings{}
		if !step.Quick && !step.Written {
			e.listings = listings
		}
		event.Work, event.Err = e.inspect(listings.Share(ctx), step)
		e.placeMigrations(ctx, event.Work.Unreported)
	case holder.Compare:
		event.Comparison, event.Err = e.compare(ctx, step)
	case holder.Note:
		e.note(step)
	case holder.Unchanged:
		event.Unchanged = e.unchanged(ctx, step)
	case holder.Precheck:
		event.Err = e.precheck()
	case holder.LoadLastRead:
		event.Err = e.loadLastRead()
	}
	return event
}

// pursue runs a command.
func (a *Agent) pursue(ctx context.Context, goal holder.Goal) holder.Result {
	return a.command().host().Run(ctx, goal)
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
