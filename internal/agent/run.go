package agent

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/guard"
	"github.com/leasefence/leasefence/internal/guard/process"
	"github.com/leasefence/leasefence/internal/holder"
	"github.com/leasefence/leasefence/internal/holder/drive"
)

// jobVariable tells a command that it is part of a job, by that job's secret.
const jobVariable = "LEASEFENCE_SECRET"

// Run is a command's hold on its leases, from before it starts until Finish.
type Run struct {
	*drive.Job
	// Env is the variables to add to the command's, as NAME=value.
	Env []string
	// Warnings are for the user: those of the start, and after Finish those of the end.
	Warnings []string
	// Failed are for the user too, if the command fails by itself.
	Failed []string

	entry    *process.Entry
	attached []guard.Attachment
	stopped  error
	// end stops marking the job as alive.
	end func()
}

// RunRequest asks for the lease of a command.
type RunRequest struct {
	AcquireRequest
	// TakeOver allows a checkout that is behind a forward-only resource, and a command that undoes others' migrations.
	TakeOver bool
}

func (req RunRequest) flags() []string {
	if req.TakeOver {
		return []string{"--take-over"}
	}
	return nil
}

// program is the command's name, by which others are told of it.
func (req RunRequest) program() string {
	if len(req.Command) == 0 {
		return ""
	}
	return filepath.Base(req.Command[0])
}

// StartRun takes and seals a lease for a command. With no resources, it uses the
// leases that the holder has.
func (a *Agent) StartRun(ctx context.Context, req RunRequest) (*Run, error) {
	goal, err := a.goalOf(req.AcquireRequest)
	if err != nil {
		return nil, err
	}
	e := a.command()
	if !goal.Any {
		if err := e.tie(ctx, goal.Resources...); err != nil {
			return nil, err
		}
	}
	around := a.processes().Around(a.Project.Getenv(process.Variable))
	blocked := a.blockedFromAround(around, goal)
	if blocked != nil {
		goal.Wait = 0
	}
	id := rand.Text()
	end, err := a.folder.Live(id)
	if err != nil {
		return nil, err
	}
	start := holder.StartJob{ID: id, Acquire: goal, Name: fmt.Sprintf("%.100q (process %d)", req.program(), os.Getpid()), Later: true}
	for _, outer := range around {
		start.Inside = append(start.Inside, outer.ID)
	}
	job, err := e.host().Start(ctx, start)
	if err != nil {
		if end(); blocked != nil && errors.Is(err, api.ErrHeld) {
			return nil, blocked
		}
		return nil, withWait(err, req.line("run", req.flags()...))
	}
	r := &Run{Job: job, end: sync.OnceFunc(end), Env: []string{"LEASEFENCE_HOLDER=" + a.Holder, "LEASEFENCE_NAMESPACE=" + a.Service.Namespace()}}
	if err := r.prepare(ctx, a, id, req); err != nil {
		_ = r.Finish(ctx)
		return nil, err
	}
	return r, nil
}

// prepare does all that must come between the seal and the start of the command.
func (r *Run) prepare(ctx context.Context, a *Agent, id string, req RunRequest) error {
	if err := r.note(ctx, a, id, req); err != nil {
		return err
	}
	// A later value wins, so with several leases the token is the newest one's.
	for _, l := range r.Leases {
		if err := r.attach(ctx, a, l, req); err != nil {
			return err
		}
	}
	if err := r.goForward(ctx, a, req); err != nil {
		return err
	}
	// From here on, whoever is granted the lease finds the run noted.
	return r.Launch(ctx)
}

// attach gives the command a lease's variables, and what its guards provide.
func (r *Run) attach(ctx context.Context, a *Agent, l holder.Lease, req RunRequest) error {
	fence, work := a.fence(l), a.command().where()
	r.Env = append(r.Env, "LEASEFENCE_TOKEN="+l.Token.String(), jobVariable+"="+fence.Secret,
		guard.ResourcesVariable+"="+strings.Join(l.Resources.Names(), "\n"))
	if a.owesDatabases(l) {
		r.Warnings = append(r.Warnings, fmt.Sprintf("your lease on %s is for its files, so the command is not fenced in its database. "+
			"To use that, name the resource: `leasefence run %s`", l.Resources, api.ShellQuote(l.Resources[0].Name)))
	}
	targets, err := a.sealedBy(ctx, l.Resources, !a.owesDatabases(l))
	for _, t := range targets {
		if t.Attach == nil {
			continue
		}
		a.recall(t.Target)
		stopped := func(err error) {
			if refusal, fenced := holder.RefusalOf(err); fenced {
				r.stopped, work.Action, work.Rival = err, api.ActionRun, refusal.CurrentHolder
				_, _ = a.Service.Report(context.WithoutCancel(ctx), api.ReportRequest{
					LeaseID: l.ID, Resource: t.by.Name, Type: api.EventFenced, Reason: refusal.Reason,
					Detail: fmt.Sprintf("run %.100q", req.program()), Work: work,
				})
			}
		}
		attached, err := t.Attach(ctx, guard.Job{
			Fence: fence, Work: work, TakeOver: req.TakeOver, Stopped: stopped,
			Check: a.checker(l),
			Getenv: func(name string) string {
				for _, pair := range slices.Backward(r.Env) {
					if value, set := strings.CutPrefix(pair, name+"="); set {
						return value
					}
				}
				return a.Project.Getenv(name)
			},
			Refused: func(err error) {
				r.Refused(context.WithoutCancel(ctx), holder.Refused{Lease: l, Resource: t.Resource, Err: err})
			},
			Wrote: func(detail string, work api.Work) {
				r.Wrote(ctx, holder.JobWrote{Lease: l, Resource: t.Resource, Detail: detail, Work: work})
			},
		})
		if err != nil {
			stopped(err)
			return err
		}
		r.Failed = append(r.Failed, attached.Failed...)
		r.Env, r.Warnings, r.attached = append(r.Env, attached.Env...), append(r.Warnings, attached.Warnings...), append(r.attached, attached)
	}
	return err
}

// Argv returns a command line in which no argument leads around a guard.
func (r *Run) Argv(argv []string) (_ []string, err error) {
	argv = slices.Clone(argv)
	for _, attached := range r.attached {
		if attached.Argument == nil {
			continue
		}
		for i := range argv {
			if argv[i], err = attached.Argument(argv[i]); err != nil {
				return nil, api.Errorf(api.CodeInvalid, "argument %d of the command %v", i, err)
			}
		}
	}
	return argv, nil
}

// Finish releases what the run took, unless another run still uses it. It is
// FENCED if a lease turns out to have been lost, or a guard has stopped the command.
func (r *Run) Finish(ctx context.Context) error {
	r.Warnings = nil
	for _, attached := range r.attached {
		if attached.Close != nil {
			r.Warnings = append(r.Warnings, attached.Close()...)
		}
	}
	if r.entry != nil {
		// Before the release, or the next seal would end what the command meant to leave running.
		r.entry.Close()
	}
	err := r.Job.Finish(ctx)
	r.end()
	r.attached = nil
	return cmp.Or(r.stopped, err)
}
