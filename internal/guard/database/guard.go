// Package database fences migrations on PostgreSQL, MySQL, MariaDB and SQLite. A tool under
// run connects through the proxy, which marks each session and then checks the lease. A seal
// ends the marked sessions of earlier leases, and raises the fence in our tables where a team
// has asked for those. It never calls the service.
package database

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/agent/project"
	"github.com/leasefence/leasefence/internal/guard"
	"github.com/leasefence/leasefence/internal/guard/database/server"
	"github.com/leasefence/leasefence/internal/guard/database/tables"
	"github.com/leasefence/leasefence/internal/migration/runner"
)

const (
	defaultGrace    = 2 * time.Second
	defaultPatience = 20 * time.Second
)

// Config says which database a Guard fences.
type Config struct {
	Resource api.Resource
	// URL may hold a password, and is never shown.
	URL string
	// Root is where a relative SQLite path starts.
	Root string
	// Dir holds this checkout's migration files.
	Dir string
	// Others are the other resources in the same database.
	Others []project.Resource
	// Proxy says that run hands its command the session proxy.
	Proxy bool
}

// Guard is one resource in one database. It needs no closing.
type Guard struct {
	tables.Fence
	cfg     Config
	history guard.History
	// name is empty until the server has been asked.
	name atomic.Pointer[api.Resource]
}

var (
	_ guard.Guard  = (*Guard)(nil)
	_ guard.Teller = (*Guard)(nil)
)

// New checks the URL, and does not connect.
func New(cfg Config) (*Guard, error) {
	db, err := server.Open(server.Config{URL: cfg.URL, Root: cfg.Root, Dir: cfg.Dir, Patience: defaultPatience})
	if err != nil {
		return nil, api.Errorf(api.CodeInvalid, "the database URL of %q %v", cfg.Resource, err)
	}
	none := func(context.Context, api.Resource, ...api.EventType) []api.Event { return nil }
	return &Guard{Fence: tables.Fence{DB: db, Resource: cfg.Resource, Grace: defaultGrace}, cfg: cfg, history: none}, nil
}

// Recall gives the guard the history, from which it tells who applied a version.
func (g *Guard) Recall(history guard.History) { g.history = history }

// Runner returns the built-in migrate. Check is as in a guard.Job.
func (g *Guard) Runner(check func(context.Context) error) runner.Runner {
	return runner.Runner{Fence: g.Fence, Dir: g.cfg.Dir, Check: check, Survey: func(ctx context.Context) (runner.Survey, error) {
		found, err := g.contents(ctx)
		return runner.Survey{History: found.history, Tools: found.Versions}, err
	}}
}

// doubts say where tools would read the URL in another way.
func (g *Guard) doubts() []string {
	if g.Doubt == "" {
		return nil
	}
	return []string{g.Doubt}
}
