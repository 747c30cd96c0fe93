package database

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/agent/project"
	"github.com/leasefence/leasefence/internal/guard"
)

const kindName = "database"

// Kind finds the databases that the project file ties to resources.
func Kind() guard.Kind {
	return guard.Kind{
		Name: kindName,
		Sealed: func(ctx context.Context, p *project.Project, r api.Resource) ([]guard.Target, error) {
			found, err := find(ctx, p, r)
			if IsName(r) {
				// One folder is enough to seal its database, and to lead its variable to the proxy.
				found = slices.CompactFunc(found, func(a, b Database) bool { return a.entry.URLEnv == b.entry.URLEnv })
			}
			return targetsOf(found, err)
		},
		Shown: func(ctx context.Context, p *project.Project, r api.Resource, _ bool) ([]guard.Target, error) {
			return targetsOf(find(ctx, p, r))
		},
		All: func(_ context.Context, p *project.Project) ([]guard.Target, error) {
			return targetsOf(open(p, entriesOf(p)))
		},
		Ties: ties,
	}
}

func targetsOf(databases []Database, err error) (targets []guard.Target, _ error) {
	for _, db := range databases {
		targets = append(targets, db.Target())
	}
	return targets, err
}

// entriesOf returns the project's resources that have a database and pass every test.
func entriesOf(p *project.Project, tests ...func(project.Resource) bool) []project.Resource {
	return slices.DeleteFunc(slices.Clone(p.Resources), func(entry project.Resource) bool {
		return entry.Database == nil || slices.ContainsFunc(tests, func(test func(project.Resource) bool) bool { return !test(entry) })
	})
}

func variablesOf(p *project.Project) (variables []string) {
	for _, entry := range entriesOf(p) {
		variables = append(variables, entry.Database.URLEnv)
	}
	slices.Sort(variables)
	return slices.Compact(variables)
}

func open(p *project.Project, entries []project.Resource) (found []Database, _ error) {
	var failures []error
	shared := sharingOf(p)
	for _, entry := range entries {
		if db, err := openDatabase(p, entry, shared); err != nil {
			failures = append(failures, err)
		} else {
			found = append(found, db)
		}
	}
	return found, errors.Join(failures...)
}

// Database is a resource of the project file that stands for one.
type Database struct {
	*Guard

	entry *project.Database
	env   environment
	// variables hold the URLs of all the project's databases.
	variables []string
}

func openDatabase(p *project.Project, entry project.Resource, shared map[string][]project.Resource) (db Database, err error) {
	db = Database{entry: entry.Database, env: environmentOf(p, entry.Database.Dir), variables: variablesOf(p)}
	cfg := Config{Resource: entry.Resource, URL: db.env.get(db.entry.URLEnv), Root: p.Root, Dir: db.entry.Dir, Proxy: db.entry.Proxy}
	if cfg.URL == "" {
		advice := "Export it, or put it in .env"
		for _, file := range db.env.nearest {
			if file.broken {
				advice = filepath.Join(p.Root, file.name) + " has a line that is not NAME=value, and was read only up to there"
			}
		}
		return Database{}, api.Errorf(api.CodeInvalid, "%s is not set, and %s says that it holds the URL of the database of %q. %s",
			db.entry.URLEnv, project.FileName, entry.Name, advice)
	}
	cfg.Others = slices.DeleteFunc(slices.Clone(shared[cfg.URL]), func(other project.Resource) bool { return other.Key == entry.Key })
	db.Guard, err = New(cfg)
	return db, err
}

// sharingOf lists, for each of a project's URLs, the resources whose own lead to the same address.
func sharingOf(p *project.Project) map[string][]project.Resource {
	entries := entriesOf(p)
	if len(entries) < 2 {
		return nil
	}
	addresses, shared := map[string]string{}, map[string][]project.Resource{}
	for _, entry := range entries {
		link := environmentOf(p, entry.Database.Dir).get(entry.Database.URLEnv)
		if _, done := addresses[link]; !done {
			addresses[link] = addressOf(p.Root, link)
		}
		shared[addresses[link]] = append(shared[addresses[link]], entry)
	}
	byLink := map[string][]project.Resource{}
	for link, address := range addresses {
		byLink[link] = shared[address]
	}
	return byLink
}

// addressOf returns where a URL leads, or nothing if that cannot be told.
func addressOf(root, link string) string {
	g, err := New(Config{URL: link, Root: root})
	if err != nil {
		return ""
	}
	return fmt.Sprint(g.Dialect, " ", cmp.Or(g.Login.Canonical().Address+g.Login.Database, g.Address))
}

// Target has the address as its place, so that a read of one database says
// nothing about another behind the same variable.
func (db Database) Target() guard.Target {
	return guard.Target{
		Kind: kindName, Resource: db.Resource, Guard: db.Guard, Place: db.Address, Title: fmt.Sprintf("the database of %q", db.Resource),
		Identity: db.Name, Recall: db.Recall, Attach: db.attach,
	}
}

// Named returns the project's database of that resource name, or if the name is
// empty its only one, or the only one that this process runs under. It does not connect.
func Named(p *project.Project, name string) (Database, error) {
	entries := entriesOf(p)
	if len(entries) == 0 {
		return Database{}, noDatabase(p)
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
	if len(entries) > 1 {
		leased := strings.Split(strings.ToLower(p.Getenv(guard.ResourcesVariable)), "\n")
		entries = slices.DeleteFunc(entries, func(entry project.Resource) bool { return !slices.Contains(leased, strings.ToLower(entry.Name)) })
	}
	if len(entries) != 1 {
		return Database{}, api.Invalidf("resource", "name one of this project's databases, as with --resource: %q", names)
	}
	return openDatabase(p, entries[0], sharingOf(p))
}
