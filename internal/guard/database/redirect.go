package database

import (
	"fmt"
	"slices"
	"strings"

	"github.com/leasefence/leasefence/internal/guard"
	"github.com/leasefence/leasefence/internal/guard/database/dburl"
	"github.com/leasefence/leasefence/internal/guard/database/server"
	"github.com/leasefence/leasefence/internal/migration"
)

// redirect points at the proxy every variable that logs in to this server as this user,
// such as a shadow database's. It leaves another of the project's databases to a fence of its own.
func (db Database) redirect(job guard.Job, to dburl.Endpoint) (env []string, _ detours) {
	d := detours{dialect: db.Dialect, to: to, variables: map[server.Login]string{}}
	account := db.Login.Canonical()
	for _, name := range db.env.names(db.entry.URLEnv) {
		u, other := loginOf(db.env.get(name), d.dialect)
		alike := other.Address == account.Address && other.User == account.User && (other == account || !slices.Contains(db.variables, name))
		if u == nil || db.env.proxiedBy(job, name) || name != db.entry.URLEnv && !alike {
			continue
		}
		if rivals := db.env.rivals(name); rivals == nil {
			env = append(env, name+"="+u.Through(to), rememberDirect(name, u, to))
		} else if name == db.entry.URLEnv {
			d.rivals = rivals
		}
		d.values = append(d.values, db.env.get(name))
		// Inside another run, the caller's shell has expanded that run's URL.
		_, outer := loginOf(db.env.outer(name), d.dialect)
		for _, l := range []server.Login{other, outer} {
			if l != (server.Login{}) && d.variables[l] != db.entry.URLEnv {
				d.variables[l] = name
			}
		}
	}
	return env, d
}

// detours know the URLs that would lead around a proxy, however they are spelled.
type detours struct {
	dialect migration.Dialect
	to      dburl.Endpoint
	// variables has the name of one that now leads through the proxy, by where it logged in.
	variables map[server.Login]string
	// values are what those variables held, which count even if they leave parts to defaults.
	values []string
	// rivals are the files for whose sake the database's own variable was left alone.
	rivals []string
}

// argument redirects a URL that stands alone, or as an option's value. It refuses
// one inside a longer text, where a change could break the quoting.
func (d detours) argument(arg string) (string, error) {
	if u, _ := d.find(arg); u != nil {
		return u.Through(d.to), nil
	}
	// NAME=URL with more words after it is a script.
	option, value, _ := strings.Cut(arg, "=")
	script := !strings.HasPrefix(option, "-") && strings.Contains(value, "/") && len(strings.Fields(value)) > 1
	if !script && len(strings.Fields(option)) == 1 {
		if u, _ := d.find(value); u != nil {
			return option + "=" + u.Through(d.to), nil
		}
	}
	for _, text := range dburl.Within(arg) {
		if u, variable := d.find(text); u != nil {
			return "", fmt.Errorf("has a URL for the database of %s inside it, which leads around the fence. "+
				`Leave the variable to the command, in single quotes: sh -c '... "$%[1]s"'`, variable)
		}
	}
	return arg, nil
}

// find returns text as a URL if it is a detour, with the variable that it stands for.
func (d detours) find(text string) (*dburl.URL, string) {
	if u, account := loginOf(text, d.dialect); d.variables[account] != "" && (u.Complete() || slices.Contains(d.values, text)) {
		return u, d.variables[account]
	}
	return nil, ""
}

// loginOf returns nothing unless text is a URL for a server of that dialect.
func loginOf(text string, dialect migration.Dialect) (*dburl.URL, server.Login) {
	u, err := dburl.Parse(text)
	if err != nil || u.Dialect != dialect {
		return nil, server.Login{}
	}
	db, err := server.Open(server.Config{URL: text})
	if err != nil {
		return nil, server.Login{}
	}
	return u, db.Login.Canonical()
}
