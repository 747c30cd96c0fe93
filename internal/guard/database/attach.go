package database

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/agent/project"
	"github.com/leasefence/leasefence/internal/guard"
	"github.com/leasefence/leasefence/internal/guard/database/catalog"
	"github.com/leasefence/leasefence/internal/guard/database/dburl"
	"github.com/leasefence/leasefence/internal/guard/database/proxy"
	"github.com/leasefence/leasefence/internal/guard/database/server"
	"github.com/leasefence/leasefence/internal/guard/database/triggers"
	"github.com/leasefence/leasefence/internal/migration"
)

const (
	sqliteUnfenced = "SQLite has no sessions to end, so a tool of your own is not fenced by the database: " +
		"only its process can be ended, on this machine. `leasefence migrate` is fenced"
	proxyOff = "set `proxy: true` under this database in the project file"
	inPool   = "is a transaction pooler, whose clients share connections, so a tool of your own is not fenced. " +
		"Use the database's direct URL, or the pooler's session mode"
)

// attach equips a command that runs under a lease on the database.
func (db Database) attach(ctx context.Context, job guard.Job) (attached guard.Attachment, err error) {
	if db.env.proxiedBy(job, db.entry.URLEnv) {
		return attached, db.checkServedBy(ctx, job)
	}
	db.greetOuterRun(ctx)
	// The service is asked, and the env files are looked for, while the database answers.
	go db.env.all()
	writes := make(chan []api.Event, 1)
	go func() { writes <- db.writes(ctx) }()
	var installed triggers.Installed
	var upstream server.Upstream
	var prepared []server.Prepared
	if err := db.InspectServer(ctx, func(ctx context.Context, c *server.Conn) (err error) {
		if installed, err = triggers.Find(ctx, c); err != nil {
			return err
		}
		// The tables may be younger than the lease's seal.
		if installed.Functions && !job.Fence.Shared {
			if err := db.On(c).Seal(ctx, job.Fence); err != nil {
				return err
			}
		}
		options := ""
		if (installed.Functions || !db.entry.Proxy) && db.Dialect == migration.Postgres && !job.Fence.Shared {
			options = db.Options(job.Fence)
			attached.Env = []string{"PGOPTIONS=" + strings.TrimSpace(job.Getenv("PGOPTIONS")+" "+options)}
		}
		if prepared, err = c.Prepared(ctx, ""); err == nil && db.entry.Proxy && db.HasSessions() {
			upstream, err = c.Upstream(ctx, job.Fence, options)
		}
		return err
	}); err != nil {
		return attached, err
	}
	w := &watch{Guard: db.Guard, job: job, watched: installed.Watched}
	w.start(ctx)
	if attached.Warnings, attached.Failed, err = w.review(ctx, inDatabase(<-writes, db.Name(ctx))); err != nil {
		return attached, err
	}
	attached.Warnings = slices.Concat(db.doubts(), preparedLines(prepared), attached.Warnings)
	g := &gate{job: job, first: sync.OnceFunc(db.HangUp), vet: w.resets()}
	stop := func() []string { return nil }
	if upstream.Server == nil {
		attached.Warnings = append(attached.Warnings, db.unproxied(installed))
	} else if stop, err = db.startProxy(ctx, upstream, g, &attached); err != nil {
		return attached, err
	}
	// Only PostgreSQL shows when it has let a connection go, so only there can ours stay for the last look.
	if upstream.Server == nil || db.Dialect != migration.Postgres {
		db.HangUp()
	}
	attached.Close = sync.OnceValue(func() []string {
		// Nothing of the command is left to need our place, so nobody waits for the server to free it.
		defer func() { go db.HangUp() }()
		warnings := stop()
		if !job.Fence.Shared {
			w.report(context.WithoutCancel(ctx), g.Enter)
		}
		if err := g.refused.err(); err != nil {
			job.Stopped(err)
		}
		return warnings
	})
	return attached, nil
}

// unproxied says what is left of the fence with no proxy.
func (db Database) unproxied(installed triggers.Installed) string {
	switch {
	case !db.HasSessions():
		return db.Address + ": " + sqliteUnfenced
	case db.entry.Proxy:
		return db.Address + " " + inPool
	case installed.Triggers:
		return fmt.Sprintf("in %s only the triggers fence this command: its changes to rows are not fenced, "+
			"and a driver that ignores PGOPTIONS is refused. To mend both, %s", db.Address, proxyOff)
	}
	return fmt.Sprintf("a tool of your own is not fenced in %s, except by a holder on this machine. If it can reach loopback, %s",
		db.Address, proxyOff)
}

// startProxy returns what stops it again, with the warnings of the end.
func (db Database) startProxy(ctx context.Context, upstream server.Upstream, g *gate, attached *guard.Attachment) (func() []string, error) {
	p, err := proxy.Start(ctx, upstream.Server, g)
	if err != nil {
		return nil, err
	}
	to := dburl.Endpoint{Host: proxy.Host, Port: p.Port, User: db.Login.User, Password: p.Password, Trust: upstream.Trust}
	trusted, forget, err := db.vouch(g.job, p, upstream.Trust)
	if err != nil {
		p.Close()
		return nil, err
	}
	env, detours := db.redirect(g.job, to)
	rivals := detours.rivals
	if rivals == nil {
		env = append(env, db.clientVariables(g.job, to)...)
	} else {
		attached.Warnings = append(attached.Warnings, fmt.Sprintf("%s is not set, and %s give it different values. So run leaves it to "+
			"the command, whose connections are then not fenced by the database. To fence them, export the value that it should use",
			db.entry.URLEnv, catalog.Listed(rivals)))
	}
	attached.Env, attached.Argument = slices.Concat(attached.Env, env, trusted), detours.argument
	return func() []string {
		p.Close()
		switch forget(); {
		case g.used.Load(), rivals != nil:
			return nil
		case p.Distrusted():
			return []string{fmt.Sprintf("the command refused the certificate of the session proxy. The proxy stands in for %s only if it can "+
				"verify that server itself: put sslmode=verify-full and sslrootcert=FILE in %s, or set `proxy: false` under this database in %s",
				db.Address, db.entry.URLEnv, project.FileName)}
		}
		return []string{fmt.Sprintf("the command never connected to %s through the session proxy, so what it did there was not fenced, "+
			"except by `leasefence migrate`. If it uses that database, have it read %s when it starts. The proxy listens on this "+
			"machine's loopback, which a container cannot reach, and nor can a driver that goes over HTTP, such as Neon's serverless one. "+
			"For those, set `proxy: false` under this database in %s", db.Address, db.entry.URLEnv, project.FileName)}
	}, nil
}

// greetOuterRun logs in once through the proxy of a run that started this one. That
// run would otherwise warn of a command that is fenced here.
func (db Database) greetOuterRun(ctx context.Context) {
	if outer, err := New(Config{URL: db.env.outer(db.entry.URLEnv)}); err == nil {
		if c, err := outer.Connect(ctx); err == nil {
			c.Close()
		}
	}
}

// checkServedBy makes sure that the proxy of an earlier resource is this one's too.
// A tool that reads the variable would otherwise migrate the wrong database.
func (db Database) checkServedBy(ctx context.Context, job guard.Job) error {
	name := db.entry.URLEnv
	other, err := New(Config{URL: environment{getenv: job.Getenv}.get(name)})
	if err == nil && other.Address != db.Address && other.Name(ctx) != db.Name(ctx) {
		return api.Errorf(api.CodeInvalid, "%s stands for both %s and, in %q, %s, and a command has only one value for it. "+
			"Name one resource in `leasefence run`, or give each database a variable of its own", name, other.Address, db.Resource, db.Address)
	}
	return err
}
