package database

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/guard/database/catalog"
	"github.com/leasefence/leasefence/internal/guard/database/server"
	"github.com/leasefence/leasefence/internal/migration/runner"
)

// The proxy does not know what a tool's SQL means, and nothing of ours is in the database.
// So run reports the versions that appeared under it, and the history says whose each is.

// fromFile joins a reported version to its file, where the tool keeps only a number, which two
// branches may both take. After withText comes a digest, by which the file is known under a new name.
const fromFile, withText = " from ", " #"

// withFiles returns the applied ones among versions as they are reported.
func (g *Guard) withFiles(applied []string, versions []catalog.Version) []string {
	digest := catalog.Digests(g.dirs())
	for _, v := range versions {
		if i := slices.Index(applied, v.Recorded); i >= 0 && v.Local != "" {
			applied[i] += fromFile + v.Local + withText + digest(v.Local)
		}
	}
	return applied
}

// attribute gives each version its last report among writes, and returns whether they have any.
func attribute(versions []catalog.Version, writes []api.Event) bool {
	reports, files := map[string]*api.Event{}, map[string]string{}
	for i, e := range writes {
		for _, version := range e.Work.Versions {
			version, file, _ := strings.Cut(version, fromFile)
			reports[version], files[version] = &writes[i], file
		}
	}
	for i := range versions {
		v := &versions[i]
		if e := reports[v.Recorded]; e != nil && (v.Holder == "" || e.Token >= v.Token) {
			v.Holder, v.Token, v.Branch, v.Work = e.Holder, e.Token, e.Work.Branch, e.Work
			v.File, v.Digest, _ = strings.Cut(files[v.Recorded], withText)
		}
	}
	return len(reports) > 0
}

// credit sets the holder of each version that the history accounts for.
func (g *Guard) credit(ctx context.Context, versions []catalog.Version, own runner.History) {
	if len(versions) == 0 {
		return
	}
	name := g.Name(ctx)
	writes := g.writes(ctx)
	leases := g.history(ctx, name, api.EventGrant, api.EventRelease, api.EventExpire, api.EventRevoke)
	// The history is known in full only from the later of these.
	starts := slices.Concat(writes[:min(len(writes), 1)], leases[:min(len(leases), 1)])
	reported := attribute(versions, inDatabase(writes, name))
	// Where a tool keeps no time, only the order of its rows tells what came before the first lease.
	earlier := map[string]bool{}
	for i := range slices.Backward(versions) {
		v := &versions[i]
		switch {
		case v.Inherited, len(own) > 0:
			// The built-in migrate adopts by a baseline what came before it.
		case v.AppliedAt.IsZero():
			v.Inherited = earlier[v.Table] || !reported
		default:
			v.Inherited = len(starts) == 0 || slices.ContainsFunc(starts, func(e api.Event) bool { return e.At.After(v.AppliedAt) })
		}
		if grant, ok := cutShort(leases, v.AppliedAt); ok && v.Holder == "" && (!v.AppliedAt.IsZero() || i == len(versions)-1) {
			v.Holder, v.Token, v.Branch, v.Unreported = grant.Holder, grant.Token, grant.Work.Branch, true
		}
		earlier[v.Table] = earlier[v.Table] || v.Holder != ""
	}
}

// inDatabase leaves out the writes that were made to files alone, or to another database of the folder.
func inDatabase(writes []api.Event, name api.Resource) []api.Event {
	return slices.DeleteFunc(writes, func(e api.Event) bool { return e.Work.Database != name.Name })
}

// writes are those to any folder of this database, oldest first.
func (g *Guard) writes(ctx context.Context) []api.Event {
	events := g.history(ctx, g.Resource, api.EventWrite)
	for _, other := range g.cfg.Others {
		events = append(events, g.history(ctx, other.Resource, api.EventWrite)...)
	}
	slices.SortStableFunc(events, func(a, b api.Event) int { return a.At.Compare(b.At) })
	return events
}

// cutShort returns the grant of the last writer's lease that was lost and not released. If
// at is set, it is the one that was the newest then.
func cutShort(leases []api.Event, at time.Time) (grant api.Event, found bool) {
	var last api.Event
	for _, e := range leases {
		switch {
		case e.Mode == api.ModeShared:
		case e.Type == api.EventGrant && !at.IsZero() && e.At.After(at):
			return last, last.Token != 0
		case e.Type == api.EventGrant:
			if last.Token != 0 && at.IsZero() {
				grant = last
			}
			last = e
		case e.Token != last.Token:
		case e.Type == api.EventRelease:
			last = api.Event{}
		default:
			grant = last
		}
	}
	return grant, grant.Token != 0 && (at.IsZero() || grant.Token == last.Token)
}

// creditStored reads the authors that the release 15c16ad kept in a table.
func creditStored(ctx context.Context, c *server.Conn, versions []catalog.Version) error {
	if found, err := c.HasTable(ctx, "version_authors"); err != nil || !found {
		return err
	}
	rows, err := c.Texts(ctx, c.Expand("SELECT tag, holder, token FROM {}version_authors"))
	for _, row := range rows {
		if i := slices.IndexFunc(versions, func(v catalog.Version) bool { return v.Tag == row[0] }); i >= 0 {
			token, _ := strconv.ParseInt(row[2], 10, 64)
			versions[i].Holder, versions[i].Token, versions[i].Inherited = row[1], api.Token(max(token, 0)), token < 0
		}
	}
	return err
}
