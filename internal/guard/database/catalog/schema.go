// Package catalog reads what is in a database, whatever put it there: its schema, and the
// versions in migration tools' own tables. It writes nothing.
package catalog

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/guard"
	"github.com/leasefence/leasefence/internal/guard/database/server"
	"github.com/leasefence/leasefence/internal/migration"
)

const (
	// catalogKey is in a guard.Version that has the catalog, and starts each of its objects' keys.
	catalogKey = "schema\t"
	// maxDefinition bounds what is kept of one object, and maxSchemaLines what a reading shows.
	maxDefinition   = 200
	maxSchemaLines  = 40
	maxColumnsBytes = 600

	kindTable, kindColumn = "table", "column"
)

// Change is one difference in the database's catalog since the holder last read it.
type Change struct {
	// Change is added, changed or dropped.
	Change string `json:"change"`
	// Kind is table, column, index, constraint, trigger, policy, view, function or type.
	Kind  string `json:"kind"`
	Table string `json:"table"`
	// Name is empty for what is in no table, whose own name is in Table.
	Name string `json:"name,omitzero"`
	Was  string `json:"was,omitzero"`
	Now  string `json:"now,omitzero"`
}

// ReadSchema returns the catalog as a version. It does not wait long for a table that a migration has locked.
func ReadSchema(ctx context.Context, c *server.Conn) (guard.Version, error) {
	if c.Dialect != migration.Postgres {
		return readObjects(ctx, c)
	}
	if err := c.Exec(ctx, "BEGIN; SET LOCAL lock_timeout = 1000; SET LOCAL jit = off"); err != nil {
		return nil, err
	}
	objects, err := readObjects(ctx, c)
	return objects, cmp.Or(err, c.Exec(ctx, "ROLLBACK"))
}

// Empty is the version of a database with nothing in it.
func Empty() guard.Version { return guard.Version{catalogKey: ""} }

// IsKey reports whether a key of a version is the catalog's.
func IsKey(key string) bool { return strings.HasPrefix(key, catalogKey) }

// readObjects returns the definitions of the project's objects, by their keys in a guard.Version.
func readObjects(ctx context.Context, c *server.Conn) (guard.Version, error) {
	objects := Empty()
	add := func(kind, table, name, definition string) {
		if definition = server.HidePasswords(strings.Join(strings.Fields(definition), " ")); len(definition) > maxDefinition {
			definition = fmt.Sprintf("%s #%.4x", api.Clip(definition, maxDefinition), sha256.Sum256([]byte(definition)))
		}
		objects[catalogKey+api.Printable(table)+"\t"+kind+"\t"+api.Printable(name)] = api.Printable(definition)
	}
	rows, err := c.Texts(ctx, objectsQuery[c.Dialect])
	for _, row := range rows {
		if row[0] != "checks" {
			add(row[0], row[1], row[2], row[3])
			continue
		}
		for _, check := range migration.Checks(row[3]) {
			add("constraint", row[1], fmt.Sprintf("check_%.3x", sha256.Sum256([]byte(check))), check)
		}
	}
	return objects, err
}

// schemaChanges lists each table's changes together, with its own first.
func schemaChanges(before, now guard.Version) []Change {
	var changes []Change
	note := func(change, key string) {
		if parts := strings.Split(key, "\t"); len(parts) == 4 && IsKey(key) {
			changes = append(changes, Change{Change: change, Table: parts[1], Kind: parts[2], Name: parts[3], Was: before[key], Now: now[key]})
		}
	}
	for key, is := range now {
		if was, had := before[key]; !had {
			note("added", key)
		} else if was != is {
			note("changed", key)
		}
	}
	for key := range before {
		if _, has := now[key]; !has {
			note("dropped", key)
		}
	}
	slices.SortFunc(changes, func(a, b Change) int {
		return cmp.Or(cmp.Compare(a.Table, b.Table), cmp.Compare(min(len(a.Name), 1), min(len(b.Name), 1)), cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name))
	})
	return changes
}

// Compare returns the changes since the last read, and lines about them. A first read lists the tables instead.
func Compare(since, now guard.Version) ([]Change, []string) {
	changes := schemaChanges(since, now)
	_, looked := since[catalogKey]
	heading, lines := "schema changes since you last read:", schemaLines(changes, looked)
	switch {
	case !looked && lines == nil:
		return nil, nil
	case !looked:
		changes, heading = nil, "schema, which you have not read before:"
	case lines == nil:
		return nil, []string{"the schema is as you last read it"}
	}
	if hidden := len(lines) - maxSchemaLines; hidden > 0 {
		lines = append(lines[:maxSchemaLines], fmt.Sprintf("  and %d more", hidden))
	}
	return changes, append([]string{heading}, lines...)
}

// schemaLines folds the columns of a table that came or went into that table's line.
func schemaLines(changes []Change, looked bool) (lines []string) {
	for len(changes) > 0 {
		c := changes[0]
		changes = changes[1:]
		if c.Kind != kindTable || c.Change == "changed" {
			if looked {
				lines = append(lines, "  "+c.String())
			}
			continue
		}
		var columns []string
		for ; len(changes) > 0 && changes[0].Table == c.Table && (changes[0].Kind == kindColumn || c.Change == "dropped"); changes = changes[1:] {
			if looked {
				columns = append(columns, changes[0].Name+" "+changes[0].Now)
			} else {
				columns = append(columns, changes[0].Name)
			}
		}
		line := "table " + c.Table
		if c.Change == "added" {
			line += " (" + api.Clip(strings.Join(columns, ", "), maxColumnsBytes) + ")"
		}
		if looked {
			line = c.Change + " " + line
		}
		lines = append(lines, "  "+line)
	}
	return lines
}

func (c Change) String() string {
	name := c.Name + " on " + c.Table
	switch {
	case c.Name == "":
		name = c.Table
	case c.Kind == kindColumn:
		name = c.Table + "." + c.Name
	}
	text := fmt.Sprintf("%s %s %s: %s", c.Change, c.Kind, name, cmp.Or(c.Now, c.Was))
	if c.Change == "changed" {
		text += " (was " + c.Was + ")"
	}
	return text
}
