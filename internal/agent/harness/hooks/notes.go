package hooks

import (
	"context"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/agent"
	"github.com/leasefence/leasefence/internal/agent/guard/disk"
)

const (
	notesName   = "hooks.json"
	privateFile = 0o600
	lockLimit   = 10 * time.Second
)

// notes is what one hook call leaves for the next, in the holder's folder.
type notes struct {
	// News waits for an event that can speak to the model.
	News string `json:"news,omitzero"`
	// Looked has, by resource key, the newest token whose work the holder could
	// have seen when it first met the resource without acquiring it.
	Looked map[string]api.Token `json:"looked,omitzero"`
	// Status is the one last put in a summary.
	Status string `json:"status,omitzero"`
}

func loadNotes(a *agent.Agent) (n notes, path string, err error) {
	dir, err := a.Folder()
	if err != nil {
		return n, "", err
	}
	path = filepath.Join(dir, notesName)
	return n, path, disk.Load(path, &n)
}

// updateNotes locks, since a harness runs the hooks of parallel calls at once.
func updateNotes(a *agent.Agent, change func(*notes)) error {
	dir, err := a.Folder()
	if err != nil {
		return err
	}
	unlock, err := disk.Lock{Path: filepath.Join(dir, "hooks.lock"), Mode: privateFile}.Take(context.Background(), lockLimit)
	if err != nil {
		return err
	}
	defer unlock()
	n, path, err := loadNotes(a)
	if err != nil {
		return err
	}
	change(&n)
	return disk.Save(path, n, privateFile)
}

func (c *call) keepNews(news string) error {
	a, err := c.open(c.dir)
	if err != nil {
		return err
	}
	return keepNews(a, news)
}

// keepNews puts the newest first, which is what survives a cut.
func keepNews(a *agent.Agent, news string) error {
	if news == "" {
		return nil
	}
	return updateNotes(a, func(n *notes) {
		if !strings.Contains(n.News, news) {
			n.News = api.Clip(paragraphs(news, n.News), maxText)
		}
	})
}

func takeNews(a *agent.Agent) (news string, err error) {
	if n, _, err := loadNotes(a); err != nil || n.News == "" {
		return "", err
	}
	err = updateNotes(a, func(n *notes) { news, n.News = n.News, "" })
	return news, err
}

// noteFirstRead makes reading a file a look at its resource. Without it, a
// holder that reads, stalls and only then edits could not be told who came.
func noteFirstRead(ctx context.Context, a *agent.Agent, r api.Resource) error {
	n, _, err := loadNotes(a)
	if _, looked := n.Looked[r.Key]; looked || err != nil {
		return err
	}
	state, err := a.Service.State(ctx, r.Name)
	if err != nil || slices.ContainsFunc(state.Leases, func(l api.Lease) bool { return l.State == api.StateHeld }) {
		// Work that is unknown, or still under way, has not been seen.
		state.LastToken = 0
	}
	return noteLook(a, r, state.LastToken)
}

func noteLook(a *agent.Agent, r api.Resource, token api.Token) error {
	return updateNotes(a, func(n *notes) {
		if n.Looked == nil {
			n.Looked = map[string]api.Token{}
		}
		n.Looked[r.Key] = token
	})
}

// cameSinceLook returns the other holders that this one knows nothing of. One
// that has never met the resource has no plan for them to spoil.
func cameSinceLook(a *agent.Agent, r api.Resource, got agent.Acquired) ([]api.Previous, error) {
	if !got.FirstLook || len(got.Came) == 0 {
		return got.Came, nil
	}
	n, _, err := loadNotes(a)
	token, looked := n.Looked[r.Key]
	return slices.DeleteFunc(got.Came, func(p api.Previous) bool { return !looked || p.Token <= token }), err
}
