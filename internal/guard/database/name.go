package database

import (
	"context"
	"fmt"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/agent/project"
)

// A database is a resource beside its folders of migrations. A folder is the same in every
// clone, and the database is whichever one the folder's variable leads to here and now.

const namePrefix = kindName + ":"

// IsName reports whether a resource is a database's own.
func IsName(r api.Resource) bool { return strings.HasPrefix(r.Key, namePrefix) }

// Name returns the database's own resource, which is the same however a URL spells it.
func (g *Guard) Name(ctx context.Context) api.Resource {
	r, _ := g.askName(ctx)
	return r
}

func (g *Guard) askName(ctx context.Context) (api.Resource, error) {
	if known := g.name.Load(); known != nil {
		return *known, nil
	}
	name, digest, err := g.Identity(ctx)
	r, invalid := api.ParseResource(namePrefix + url.PathEscape(name) + "/" + digest)
	if invalid != nil {
		r, _ = api.ParseResource(namePrefix + digest)
	}
	if err == nil {
		g.name.Store(&r)
	}
	return r, err
}

// find returns the databases of the folders that r overlaps, or the folders that lead to r.
func find(ctx context.Context, p *project.Project, r api.Resource) ([]Database, error) {
	if !IsName(r) {
		return open(p, entriesOf(p, func(entry project.Resource) bool { return entry.Overlaps(r) }))
	}
	all, _ := open(p, entriesOf(p))
	leadsThere := map[string]bool{}
	return slices.DeleteFunc(all, func(db Database) bool {
		if _, asked := leadsThere[db.Address]; !asked {
			// One of that name which does not answer may be the one.
			name, err := db.askName(ctx)
			leadsThere[db.Address] = name.Overlaps(r) || err != nil && path.Dir(name.Key) == path.Dir(r.Key)
		}
		return !leadsThere[db.Address]
	}), nil
}

func ties(ctx context.Context, p *project.Project, r api.Resource) (map[api.Resource][]api.Resource, error) {
	found, err := find(ctx, p, r)
	tied := map[api.Resource][]api.Resource{}
	for _, db := range found {
		name, err := db.askName(ctx)
		if err != nil {
			return nil, fmt.Errorf("%q could not be sealed: %w. Editing its files needs no database. If that cannot be reached "+
				"from this machine at all, as inside a compose network, list the folder in %s without `database:`", db.Resource, err, project.FileName)
		}
		tied[name] = append(tied[name], db.Resource)
	}
	return tied, err
}

// OfVariable returns the resource of the database that one of the project's variables leads
// to. The variable may be left out if the project has only one.
func OfVariable(ctx context.Context, p *project.Project, variable string) (api.Resource, error) {
	variables := variablesOf(p)
	switch variable = strings.TrimSpace(variable); {
	case variables == nil:
		return api.Resource{}, noDatabase(p)
	case variable == "" && len(variables) == 1:
		variable = variables[0]
	case !slices.Contains(variables, variable):
		// The value is not shown: it may be the URL itself, with its password.
		return api.Resource{}, api.Invalidf("--database", "name one of this project's variables, as --database=VARIABLE: %s", strings.Join(variables, ", "))
	}
	found, err := open(p, entriesOf(p, func(entry project.Resource) bool { return entry.Database.URLEnv == variable }))
	if err != nil {
		return api.Resource{}, err
	}
	for _, db := range found {
		if db.Address != found[0].Address && db.Name(ctx) != found[0].Name(ctx) {
			return api.Resource{}, api.Invalidf("--database", "%s stands for both %s and %s, by the .env files of %q and %q. Export the one that you mean",
				variable, found[0].Address, db.Address, found[0].Resource, db.Resource)
		}
	}
	return found[0].askName(ctx)
}

func noDatabase(p *project.Project) error {
	return api.Errorf(api.CodeInvalid, "%s in %s names no database. Add one under resources, such as: "+
		"{name: db/migrations, database: {url_env: DATABASE_URL, dir: db/migrations}}", project.FileName, p.Root)
}
