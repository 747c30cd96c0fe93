package sql

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/agent/guard"
	"github.com/leasefence/leasefence/internal/agent/project"
)

const kindName = "database"

// Kind finds the databases that the project file ties to resources.
func Kind() guard.Kind {
	return guard.Kind{
		Name: kindName,
		Sealed: func(_ context.Context, p *project.Project, r api.Resource) ([]guard.Target, error) {
			return targetsOf(p, func(entry project.Resource) bool { return entry.Overlaps(r) })
		},
		All: func(_ context.Context, p *project.Project) ([]guard.Target, error) {
			return targetsOf(p, func(project.Resource) bool { return true })
		},
	}
}

func targetsOf(p *project.Project, wanted func(project.Resource) bool) ([]guard.Target, error) {
	var targets []guard.Target
	var failures []error
	for _, entry := range p.Resources {
		if entry.Database == nil || !wanted(entry) {
			continue
		}
		if db, err := openDatabase(p, entry); err != nil {
			failures = append(failures, err)
		} else {
			targets = append(targets, db.Target())
		}
	}
	return targets, errors.Join(failures...)
}

// Database is a resource of the project file that stands for one.
type Database struct {
	Resource api.Resource
	*Guard
}

func openDatabase(p *project.Project, entry project.Resource) (Database, error) {
	link := p.Getenv(entry.Database.URLEnv)
	if strings.TrimSpace(link) == "" {
		return Database{}, api.Errorf(api.CodeInvalid, "%s is not set, and %s says that it holds the URL of the database of %q",
			entry.Database.URLEnv, project.FileName, entry.Name)
	}
	g, err := New(Config{Resource: entry.Resource, URL: link, Root: p.Root, Dir: entry.Database.Dir})
	return Database{Resource: entry.Resource, Guard: g}, err
}

// Target has the address as its place, so that a read of one database says
// nothing about another behind the same variable.
func (db Database) Target() guard.Target {
	return guard.Target{
		Kind: kindName, Resource: db.Resource, Guard: db.Guard, Place: db.Address(), Title: fmt.Sprintf("the database of %q", db.Resource),
		Attach: func(_ context.Context, job guard.Job) (attached guard.Attachment, _ error) {
			if options := db.Options(job.Fence); options != "" {
				attached.Env = []string{"PGOPTIONS=" + strings.TrimSpace(job.Getenv("PGOPTIONS")+" "+options)}
			}
			return attached, nil
		},
	}
}

// Named returns the project's database of that resource name, or its only
// one if the name is empty. It does not connect.
func Named(p *project.Project, name string) (Database, error) {
	entries := slices.DeleteFunc(slices.Clone(p.Resources), func(entry project.Resource) bool { return entry.Database == nil })
	if len(entries) == 0 {
		return Database{}, api.Errorf(api.CodeInvalid, "%s in %s names no database. Add one under resources, such as: "+
			"{name: db/migrations, database: {url_env: DATABASE_URL, dir: db/migrations}}", project.FileName, p.Root)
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
	return openDatabase(p, entries[0])
}
