package agent

import (
	"context"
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
	return a.folder.Update(func(s *holder.State) { s.Reach(moment, message, time.Now()) })
}

// Edit says whether the harness's own tool may change a protected resource, and
// takes a lease if need be. A new lease comes with its view, even beside a FENCED.
func (a *Agent) Edit(ctx context.Context, edit holder.Edit) (Acquired, error) {
	return a.acquire(ctx, edit)
}

// Edited puts such an edit in the history.
func (a *Agent) Edited(ctx context.Context, r api.Resource, detail string) error {
	return a.upkeep(ctx, holder.Edited{Resource: r, Detail: detail}).Err
}

// Glimpse notes that the model has read a file of a protected resource.
func (a *Agent) Glimpse(ctx context.Context, r api.Resource) error {
	return a.pursue(ctx, holder.Glimpse{Resource: r}).Err
}

// Notes changes what one hook call leaves for the next.
func (a *Agent) Notes(change func(*holder.Harness)) error {
	return a.folder.Update(func(s *holder.State) { change(&s.Harness) })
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
