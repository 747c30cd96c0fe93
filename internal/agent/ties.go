package agent

import (
	"cmp"
	"context"
	"slices"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/guard/kinds"
	"github.com/leasefence/leasefence/internal/holder"
)

// tie tells a command the databases that resources lead to. That may take a connection to each.
func (e *command) tie(ctx context.Context, resources ...api.Resource) error {
	for _, k := range kinds.All() {
		if k.Ties == nil {
			continue
		}
		for _, r := range resources {
			found, err := k.Ties(ctx, e.Project, r)
			if err != nil {
				return err
			}
			for name, members := range found {
				e.ties = append(e.ties, holder.Tie{Name: name, Members: members})
			}
		}
	}
	slices.SortStableFunc(e.ties, func(a, b holder.Tie) int { return cmp.Compare(a.Name.Key, b.Name.Key) })
	return nil
}

// owesDatabases reports whether a lease has sealed only the files of this project.
func (a *Agent) owesDatabases(l holder.Lease) bool { return slices.Contains(l.OwedIn, a.Project.Root) }

func (a *Agent) leadsToDatabase(r api.Resource) bool { return holder.IsTie(r) || a.hasDatabase(r) }

// tiesLast lets a database be known by the folder that was named with it.
func tiesLast(resources holder.Resources) holder.Resources {
	folders := slices.DeleteFunc(slices.Clone(resources), holder.IsTie)
	return append(folders, slices.DeleteFunc(slices.Clone(resources), func(r api.Resource) bool { return !holder.IsTie(r) })...)
}

// sealToken takes a reader past the last writer of the database, whichever folder that had.
func sealToken(l holder.Lease, t sealed) api.Token {
	token := l.SealToken(t.by)
	for _, r := range l.Resources {
		if t.Identity != nil && holder.IsTie(r) {
			token = max(token, l.SealToken(r))
		}
	}
	return token
}
