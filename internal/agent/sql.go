package agent

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/agent/guard"
	"github.com/leasefence/leasefence/internal/agent/guard/sql"
	"github.com/leasefence/leasefence/internal/agent/project"
)

const databaseKind = "database"

func init() {
	registerKind(kind{
		name: databaseKind,
		sealed: func(_ context.Context, p *project.Project, r api.Resource) ([]Site, error) {
			return databaseSites(p, func(entry project.Resource) bool { return entry.Overlaps(r) })
		},
		all: func(_ context.Context, p *project.Project) ([]Site, error) {
			return databaseSites(p, func(project.Resource) bool { return true })
		},
	})
}

func databaseSites(p *project.Project, wanted func(project.Resource) bool) ([]Site, error) {
	var sites []Site
	var failures []error
	for _, entry := range p.Resources {
		if entry.Database == nil || !wanted(entry) {
			continue
		}
		if db, err := openDatabase(p, entry); err != nil {
			failures = append(failures, err)
		} else {
			sites = append(sites, db.site())
		}
	}
	return sites, errors.Join(failures...)
}

// Database is a resource of the project file that stands for one.
type Database struct {
	Resource api.Resource
	*sql.Guard
}

func openDatabase(p *project.Project, entry project.Resource) (Database, error) {
	link := p.Getenv(entry.Database.URLEnv)
	if strings.TrimSpace(link) == "" {
		return Database{}, api.Errorf(api.CodeInvalid, "%s is not set, and %s says that it holds the URL of the database of %q",
			entry.Database.URLEnv, project.FileName, entry.Name)
	}
	g, err := sql.New(sql.Config{Resource: entry.Resource, URL: link, Root: p.Root, Dir: entry.Database.Dir})
	return Database{Resource: entry.Resource, Guard: g}, err
}

// site has the address as its place, so that a read of one database says
// nothing about another behind the same variable.
func (db Database) site() Site {
	return Site{Kind: databaseKind, Resource: db.Resource, Guard: db.Guard, Place: db.Address(), Env: func(fence guard.Fence) []string {
		if options := db.Options(fence); options != "" {
			return []string{"PGOPTIONS=" + options}
		}
		return nil
	}}
}

// Database returns the project's database of that resource name, or its only
// one if the name is empty. It does not connect.
func (a *Agent) Database(name string) (Database, error) {
	entries := slices.DeleteFunc(slices.Clone(a.Project.Resources), func(entry project.Resource) bool { return entry.Database == nil })
	if len(entries) == 0 {
		return Database{}, api.Errorf(api.CodeInvalid, "%s in %s names no database. Add one under resources, such as: "+
			"{name: db/migrations, database: {url_env: DATABASE_URL, dir: db/migrations}}", project.FileName, a.Project.Root)
	}
	var names []string
	for _, entry := range entries {
		names = append(names, entry.Name)
	}
	if strings.TrimSpace(name) != "" {
		r, err := api.ParseResource(name)
		if err != nil {
			return Database{}, api.Invalidf("resource", "%v", err)
		}
		entries = slices.DeleteFunc(entries, func(entry project.Resource) bool { return entry.Key != r.Key })
	}
	if len(entries) != 1 {
		return Database{}, api.Invalidf("resource", "name one of this project's databases: %q", names)
	}
	return openDatabase(a.Project, entries[0])
}
