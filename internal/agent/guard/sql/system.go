package sql

import (
	"context"
	dbsql "database/sql"
	"database/sql/driver"
	"errors"
	"net/url"
	"regexp"
	"strings"

	"github.com/leasefence/leasefence/internal/agent/guard"
	"github.com/leasefence/leasefence/internal/agent/guard/sql/migration"
)

// system is what differs between databases.
type system interface {
	driver.Connector
	traits() traits
	// tryLock waits a moment for the resource's lock. If it gets it, a
	// transaction is open. With keep, the lock outlasts that transaction;
	// closing the session always releases it.
	tryLock(ctx context.Context, s *session, keep bool) (bool, error)
	// lockHolders returns the connections that hold the lock and may be ended.
	lockHolders(ctx context.Context, s *session) ([]int64, error)
	// run runs one of the user's statements.
	run(ctx context.Context, conn *dbsql.Conn, statement string) error
	// present shows the fence to the database's own triggers, for this
	// transaction or, with keep, this session.
	present(ctx context.Context, s *session, fence guard.Fence, keep bool) error
	// answered reports whether err is the database's answer, and not a broken connection.
	answered(err error) bool
}

// traits are the constant facts and SQL of a system.
type traits struct {
	dialect migration.Dialect
	// address has no user or password.
	address string
	// prefix sets our tables apart from other tools'.
	prefix string
	// schema creates our tables, and is safe to repeat and to race.
	schema string
	// listTables gives each table's bare name, and its name as written in SQL.
	listTables string
	// formatTable counts our format table: one, or zero before first use.
	formatTable string
	// endConnection ends the connection whose id is its %d.
	endConnection string
	// afterScript undoes what a script may have set that would keep us from our tables.
	afterScript string
}

var schemePattern = regexp.MustCompile(`^([A-Za-z][A-Za-z0-9]*)(\+\w+)?:`)

// systemFor reads a URL. Its errors never quote it, not even in part: in a
// malformed one, any part may be the password.
func systemFor(cfg Config) (system, error) {
	link, scheme := strings.TrimSpace(cfg.URL), ""
	rest := link
	if parts := schemePattern.FindStringSubmatch(link); parts != nil {
		scheme, rest = strings.ToLower(parts[1]), link[len(parts[0]):]
	}
	rest, slashes := strings.CutPrefix(rest, "//")
	switch {
	case slashes && (scheme == "postgres" || scheme == "postgresql" || scheme == "pgx" || scheme == "pgx5"):
		return postgresFromURL(rest)
	case slashes && (scheme == "mysql" || scheme == "mariadb"):
		return newMySQL(rest)
	case mysqlNetwork.MatchString(link):
		return newMySQL(link)
	case scheme == "sqlite" || scheme == "sqlite3" || scheme == "file":
		return newSQLite(rest, cfg)
	case scheme == "" && postgresKeyword.MatchString(link):
		return newPostgres(link)
	}
	return nil, errors.New("must start with postgres://, mysql:// or sqlite: and a path")
}

var errMalformed = errors.New("is malformed; check its port and options, and percent-encode any of / ? # % @ in its password")

// parseServerURL reads what follows "scheme://", without the x- options that are
// golang-migrate's own. An @ further on means that a password was cut short,
// and its tail would be sent and shown as the database's name or an option.
func parseServerURL(scheme, rest string) (*url.URL, error) {
	u, err := url.Parse(scheme + "://" + rest)
	if err != nil || u.Fragment != "" || strings.Contains(u.EscapedPath(), "@") {
		return nil, errMalformed
	}
	options, err := url.ParseQuery(u.RawQuery)
	if err != nil {
		return nil, errMalformed
	}
	for name := range options {
		if strings.Contains(name, "@") {
			return nil, errMalformed
		}
		if strings.HasPrefix(name, "x-") {
			options.Del(name)
		}
	}
	u.RawQuery = strings.ReplaceAll(options.Encode(), "+", "%20")
	return u, nil
}
