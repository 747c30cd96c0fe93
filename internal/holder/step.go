package holder

import (
	"errors"
	"time"

	"github.com/leasefence/leasefence/api"
)

// Step is what a command needs done next. It is one of the types below, or a
// request for the service: api.AcquireRequest, RenewRequest, ReleaseRequest,
// ClaimRequest, ReportRequest, StateQuery, EventsQuery, or LeasesQuery for all its pages.
type Step any

// Lock gives up the command's lock, and takes one that keeps the holder's other
// commands off all that overlaps Resources. It ends with the command, and fails
// with ErrBusy after Wait.
type Lock struct {
	Resources Resources
	Wait      time.Duration
}

// ErrBusy says that a Lock was not had in time.
var ErrBusy = errors.New("another command of this holder is at work on it")

// Pause waits.
type Pause time.Duration

// eventsRead bounds a search of the history.
const eventsRead = 1000

// Inspect asks for the Work that the work tree holds of a protected resource or, for
// a push, that its commits do.
type Inspect struct {
	Resource api.Resource
	// Action is empty for a read of the state.
	Action api.Action
	// Written is set once the command has written. Quick asks only for what is Unreported.
	Written, Quick bool
}

// Work answers that. Its Files are the work tree's own: those that the default
// branch lacks, and that came from no commit made elsewhere.
type Work struct {
	api.Work
	// Began is when the oldest of them was begun, or zero if there are none.
	Began time.Time
	// Unreported are those of which the history has not been told, and those given up
	// since it was. For a push they are all that it brings.
	Unreported []api.File
	// Rewritten are the other files that have had an earlier text, after a run has written.
	Rewritten []api.File
	// Conflict refuses a push whose migration collides with one on the default branch.
	Conflict *api.Error
	// Tracked is false if there is no git, so that only edits are known.
	Tracked bool
	// HasDatabase is true of migrations. For a run, Database then says which.
	HasDatabase bool
	// Shown is the work tree's.
	Shown Shown
}

// Compare asks for a Comparison of the work tree with others' changes.
type Compare struct {
	Resource api.Resource
	Changes  []api.Change
	// Since, unless it is zero, asks for commits too. Remote allows a call to the remote.
	Since  time.Time
	Remote bool
	// Planned is when the work began if its files are left aside, or zero.
	Planned time.Time
}

// Comparison answers that.
type Comparison struct {
	// Commits are those that others made to the resource after Since. They have no Action.
	Commits []api.Change
	// Have has an entry for each of all those files that is part of the resource.
	Have map[string]Content
	// Had are those files that were on the holder's own branch and in its checkout before
	// it began the work that it has not pushed there.
	Had []api.File
	// Gone are the branches of those changes that no longer exist.
	Gone []string
	// Collisions are others' migrations that are news however old they are.
	Collisions []api.Change
}

// Content is a file as the work tree has it, and since when. Both are zero for none.
type Content struct {
	Blob  string
	Since time.Time
}

// Note adds to what the work tree has been shown. Reported says that the history now
// has all that the last Inspect found.
type Note struct {
	Resource api.Resource
	Shown    Shown
	Reported bool
}

// Unchanged asks which Resources of a lease are as its stamps have them. The files
// of those that are Told need no comparing.
type Unchanged struct {
	Lease           Lease
	Resources, Told Resources
}

// Seal raises every fence of a lease. With a FENCED, the event names the Resource.
type Seal struct {
	Lease Lease
	// Databases is false if those can wait. The event then says whether any is Owed.
	Databases bool
	// Beside are the tokens of the holder's other leases.
	Beside []api.Token
}

// Read reads the state of Resources for the caller to show with the News, and
// returns all that it Shows. Named are those that the holder asked for.
type Read struct {
	Resources, Named Resources
	News             []api.Change
	// Lease, if it has an id, is kept alive meanwhile.
	Lease Lease
}

// Precheck asks whether the command's write is bound to be refused.
type Precheck struct{}

// LoadLastRead loads what the holder has seen of the resource of the command's write.
type LoadLastRead struct{}

// Commit makes that write, if the resource takes the token and is as it was loaded.
type Commit struct{ Lease Lease }

// Event is what came of a step. A command's first has only At.
type Event struct {
	At  time.Time
	Err error

	// Grant answers an acquire, and Lease a renew, a claim or a release.
	Grant   api.Grant
	Lease   api.Lease
	Resumed bool
	Leases  []api.Lease
	State   api.State
	Events  []api.Event

	Work       Work
	Comparison Comparison
	Unchanged  Resources
	// Stamps come with a Seal or a Read.
	Stamps   map[string]string
	Resource api.Resource
	Shows    Resources
	Owed     bool
	// Reports are the refusals of others that a Seal made or found, for the history.
	Reports []api.ReportRequest
	// Wrote says what a Commit did, even beside an error. Behind goes with a FENCED
	// for changed that the holder can mend without reading the state.
	// A Commit's Work has what else the history should know of it.
	Wrote  string
	Behind bool
}
