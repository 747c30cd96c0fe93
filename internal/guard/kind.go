package guard

import (
	"context"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/agent/project"
)

// Kind finds the guards of one kind of resource. Package kinds lists them all.
type Kind struct {
	Name string
	// Sealed finds what a lease on a resource seals.
	Sealed Finder
	// Shown finds what a read of state covers, if that is not the same. Named is
	// true if the holder asked for this very resource.
	Shown func(ctx context.Context, p *project.Project, r api.Resource, named bool) ([]Target, error)
	// All lists every target of the project.
	All func(ctx context.Context, p *project.Project) ([]Target, error)
	// Ties, if set, makes the kind's targets resources of their own, which a write to a file
	// neither takes nor seals. It returns those that r leads to, each with the folders that do.
	Ties func(ctx context.Context, p *project.Project, r api.Resource) (map[api.Resource][]api.Resource, error)
}

// Find returns what a read of state covers.
func (k Kind) Find(ctx context.Context, p *project.Project, r api.Resource, named bool) ([]Target, error) {
	if k.Shown == nil {
		return k.Sealed(ctx, p, r)
	}
	return k.Shown(ctx, p, r, named)
}

// Finder returns the targets that a resource stands for, or none if it is of
// another kind.
type Finder func(ctx context.Context, p *project.Project, r api.Resource) ([]Target, error)

// Target is a guard, and the name under which a holder keeps what it read there.
type Target struct {
	Kind     string
	Resource api.Resource
	Guard    Guard
	// Place tells apart two targets of one kind and name.
	Place string
	// Identity, if set, names what is really there, however it is reached: the same for
	// two spellings of one database, and different for two databases. It may connect.
	Identity func(ctx context.Context) api.Resource
	// Recall, if set, is given the history before a read or an attachment.
	Recall func(History)
	// Title names the target in a sentence. It is the quoted resource if empty.
	Title string
	// Content marks one file's content, which is shown with the target before it.
	// Reading it is reading the file.
	Content bool
	// Attach, if set, equips a command that runs under a lease which covers the
	// target.
	Attach func(ctx context.Context, job Job) (Attachment, error)
}

// History returns a resource's latest events of some types, oldest first, or none
// if the service does not answer.
type History func(ctx context.Context, r api.Resource, types ...api.EventType) []api.Event

// ResourcesVariable tells a command the resources of its lease, one to a line.
const ResourcesVariable = "LEASEFENCE_RESOURCES"

// Job is a command that is about to run under a lease.
type Job struct {
	Fence Fence
	// Work says where it runs, and TakeOver that it may undo the work of others.
	Work     api.Work
	TakeOver bool
	// Getenv sees what earlier attachments have set.
	Getenv func(string) string
	// Check asks the service whether the lease is still current, and is FENCED if not.
	Check func(ctx context.Context) error
	// Refused takes the FENCED with which the resource turned the command away.
	// The lease is then lost, the command is ended, and the history says so.
	Refused func(error)
	// Stopped takes a FENCED that leaves the lease as it is. It is called by Close, or not at all.
	Stopped func(error)
	// Wrote takes what the command has changed, for the history, with the migrations that it
	// applied and those of others that it dropped. It is called before Close returns, or not at all.
	Wrote func(detail string, work api.Work)
}

// Attachment is what a guard gives a command.
type Attachment struct {
	// Env has NAME=value pairs, which replace the command's own.
	Env []string
	// Argument, if set, returns what the command must get in place of an argument
	// that may lead around the guard, or refuses it.
	Argument func(string) (string, error)
	// Warnings are shown before the command starts.
	Warnings []string
	// Close, if set, is called once the command has ended, and returns warnings.
	Close func() []string
	// Failed is shown last, if the command fails.
	Failed []string
}
