package agent

import (
	"context"
	"slices"
	"time"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/holder"
)

// Reach notes a moment in the harness's loop. Under a harness, a read counts only
// from the moment at which it goes back to the model.
func (a *Agent) Reach(moment holder.Moment, message string) error {
	if moment == holder.TurnEnd && !a.folder.Exists() {
		return nil
	}
	return a.folder.Update(func(s *holder.State) bool { s.Reach(moment, message, time.Now()); return true })
}

// Edit says whether the harness's own tool may change a protected resource, and
// takes a lease if need be. A new lease comes with its view, even beside a FENCED.
// Paths are those of the files that it may make, from the project's root.
func (a *Agent) Edit(ctx context.Context, edit holder.Edit, paths ...string) (Acquired, error) {
	e := a.command()
	e.starting = slices.DeleteFunc(slices.Clone(paths), a.has)
	got, err := e.acquire(ctx, edit)
	e.finding.Wait()
	got.View.Unmerged = e.found
	e.explainCollision(err)
	return got, withWait(err, a.waitLine(edit.Resource, api.ActionEdit))
}

// Begin notes the first start of a harness's session: not a resume, nor a compaction.
func (a *Agent) Begin(ctx context.Context) error {
	if !a.Project.HasFile {
		return nil
	}
	return a.pursue(ctx, holder.BeginSession{}).Err
}

// Observe comes after a tool call that may have written, and puts what has changed
// in the protected files into the history. Edited are the absolute paths that the
// call is known to have written. It returns what the model must be told.
func (a *Agent) Observe(ctx context.Context, edited ...string) (string, error) {
	e := a.command()
	for _, path := range edited {
		if file, err := a.Project.File(path); err == nil {
			e.edited = append(e.edited, file.Path)
		}
	}
	protected := a.protected()
	if len(protected) == 0 {
		return "", nil
	}
	err := e.host().Run(ctx, holder.Observe{Resources: protected}).Err
	return e.afterGenerator(ctx), err
}

// Notes changes what one hook call leaves for the next.
func (a *Agent) Notes(change func(*holder.Harness)) error {
	return a.folder.Update(func(s *holder.State) bool { change(&s.Harness); return false })
}

// Noted returns that, or nothing if the state cannot be read.
func (a *Agent) Noted() holder.Harness {
	s, err := a.folder.Load()
	if err != nil {
		return holder.Harness{}
	}
	return s.Harness
}

// Idle reports whether a hook has nothing to do for the holder, as long as nothing
// in its Folder changes.
func (a *Agent) Idle() bool {
	s, err := a.folder.Load()
	return err == nil && s.Idle()
}
