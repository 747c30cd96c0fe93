package agent

import (
	"context"
	"encoding/json"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/agent/project"
	"github.com/leasefence/leasefence/internal/agent/state"
	"github.com/leasefence/leasefence/internal/agent/worktree"
	"github.com/leasefence/leasefence/internal/guard"
	"github.com/leasefence/leasefence/internal/holder"
)

// A lease is released as unused only if its resources are found as they were: files
// by git or by their stamp, and a branch or a database by reading it again.

// comparePatience bounds that read. A resource that does not answer may have changed.
const comparePatience = 2 * time.Second

const fileKind, databaseKind = "file", "database"

// stampFiles stamps the files of a lease for which git will not account.
func (e *command) stampFiles(ctx context.Context, l holder.Lease) map[string]string {
	stamps := map[string]string{}
	for _, r := range l.Resources {
		if _, protected := e.Project.Protecting(r); !l.Shared && e.Project.IsPath(r) && (!protected || !e.tree.Tracked()) {
			stamps[fileKind+" "+r.Key] = e.tree.Stamp(ctx, r.Name)
		}
	}
	return stamps
}

func stampOf(v guard.Version) string {
	text, _ := json.Marshal(v)
	return state.Digest(string(text))
}

func (e *command) unchanged(ctx context.Context, step holder.Unchanged) holder.Resources {
	ctx, cancel := context.WithTimeout(ctx, comparePatience)
	defer cancel()
	l := step.Lease
	return slices.DeleteFunc(slices.Clone(step.Resources), func(r api.Resource) bool {
		switch _, isBranch := project.Branch(r); {
		case holder.IsTie(r):
			// What was done to a database is reported for its folder.
			return false
		case !slices.Equal(l.SealedIn, []string{e.Project.Root}):
			return true
		case isBranch:
			return (l.Ran && l.Stamps["git "+r.Key] == "") || !e.guardsUnchanged(ctx, l, r)
		}
		return !e.filesUnchanged(ctx, step, r) || !e.guardsUnchanged(ctx, l, r)
	})
}

func (e *command) filesUnchanged(ctx context.Context, step holder.Unchanged, r api.Resource) bool {
	if !e.Project.IsPath(r) {
		return false
	}
	now := sync.OnceValue(func() string { return e.tree.Stamp(ctx, r.Name) })
	// Nothing tells what a command did to a name such as staging.
	if step.Lease.Ran && !e.hasDatabase(r) && len(e.Project.Paths(r)) == 0 && now() == worktree.NoStamp {
		return false
	}
	stamp := step.Lease.Stamps[fileKind+" "+r.Key]
	return step.Told.Covers(r) || (stamp != "" && stamp == now())
}

func (a *Agent) hasDatabase(r api.Resource) bool {
	return slices.ContainsFunc(a.Project.Resources, func(entry project.Resource) bool { return entry.Database != nil && entry.Overlaps(r) })
}

// guardsUnchanged reads again what was read under a lease. A job's guards report for themselves.
func (e *command) guardsUnchanged(ctx context.Context, l holder.Lease, r api.Resource) bool {
	stamped := 0
	for name := range l.Stamps {
		if kind, key, _ := strings.Cut(name, " "); kind != fileKind && r.Overlaps(api.Resource{Key: key}) {
			stamped++
		}
	}
	if stamped == 0 {
		return true
	}
	targets, _ := e.sealedBy(ctx, holder.Resources{r}, true)
	for _, t := range targets {
		if stamp := l.Stamps[t.Kind+" "+t.Resource.Key]; stamp != "" && t.Kind != fileKind {
			last, _ := e.LastRead(t.Target)
			if reading, err := t.Guard.Read(ctx, last.Version); err == nil && stampOf(reading.Version) == stamp {
				stamped--
			}
		}
	}
	return stamped == 0
}
