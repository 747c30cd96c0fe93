package holder

import (
	"errors"
	"time"

	"github.com/leasefence/leasefence/api"
)

// Step is what a command needs done next. It is one of the types below, or a
// request for the service: api.AcquireRequest, RenewRequest, ReleaseRequest,
// ClaimRequest, ReportRequest, EventsQuery, or LeasesQuery for all its pages.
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

// Look asks for the service's State of a resource and, if its last token is not
// Since, for the latest GrantsKept of its grants, as Events.
type Look struct {
	Resource api.Resource
	Since    api.Token
	Grants   bool
}

// GrantsKept bounds the grants that a Look returns.
const GrantsKept = 1000

// Seal raises every fence of a lease. With a FENCED, the event names the Resource.
type Seal struct{ Lease Lease }

// Read reads the state of Resources for the caller to show, and returns their
// Last tokens and all that it Shows. Named are those that the holder asked for.
type Read struct {
	Resources, Named Resources
	// Lease, if it has an id, is kept alive meanwhile.
	Lease Lease
}

// Foresee asks whether the command's write is bound to be refused.
type Foresee struct{}

// Recall loads what the holder has seen of the resource of the command's write.
type Recall struct{}

// Commit makes that write, if the resource takes the token and is as recalled.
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

	Resource api.Resource
	Last     Looks
	Shows    Resources
	// Reports are the refusals of others that a Seal made or found, for the history.
	Reports []api.ReportRequest
	// Wrote says what a Commit did, even beside an error. Behind goes with a FENCED
	// for changed that the holder can mend without reading the state.
	Wrote  string
	Behind bool
}
