package server

import (
	"context"
	"crypto/sha256"
	"fmt"
	"net"
	"os"
	"path"
	"strings"
)

// identity is a database as its server describes it, whatever the way there.
type identity struct {
	server, database string
	// process is the connection's own on the server.
	process int64
	// maxPrepared is the number of prepared transactions that the server allows.
	maxPrepared int
}

func (c *Conn) identity(ctx context.Context) (id identity, err error) {
	if c.known.server == "" {
		if c.known, err = c.system.identify(ctx, c); c.Absent {
			c.known.database = c.Login.Database
		}
	}
	return c.known, err
}

// Identity returns the database's name, and a digest that tells its server from any
// other. It outlasts a restart, and dropping the database. Beside an error, the address
// stands in for the server.
func (db *DB) Identity(ctx context.Context) (name, digest string, err error) {
	id := db.Login.Canonical().identity()
	if file, ok := db.system.(*sqliteFile); ok {
		id, _ = file.identify(ctx, nil)
	} else {
		err = db.InspectServer(ctx, func(ctx context.Context, c *Conn) error {
			told, err := c.identity(ctx)
			if err == nil {
				id = told
			}
			return err
		})
	}
	// Resource names ignore letter case, and databases may not.
	return path.Base(id.database), fmt.Sprintf("%.6x", sha256.Sum256([]byte(id.server+"\x00"+id.database))), err
}

// Canonical gives one spelling to an address, without asking a name server.
func (l Login) Canonical() Login {
	if host, port, err := net.SplitHostPort(l.Address); err == nil {
		if host = strings.ToLower(host); host == "localhost" {
			host = "127.0.0.1"
		}
		l.Address = net.JoinHostPort(host, port)
	}
	return l
}

func (l Login) identity() identity {
	if host, _, _ := net.SplitHostPort(l.Address); net.ParseIP(host).IsLoopback() || strings.HasPrefix(l.Address, "/") {
		return identity{server: onThisMachine(l.Address), database: l.Database}
	}
	return identity{server: l.Address, database: l.Database}
}

func onThisMachine(place string) string {
	host, _ := os.Hostname()
	return host + " " + place
}
