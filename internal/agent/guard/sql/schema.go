package sql

import (
	"context"
	"fmt"
	"strings"
)

// formatVersion stamps our tables and functions.
const formatVersion = 1

// tables is the same on every system but for the prefix, the types of the key
// and of long text, and the table options.
const tables = `
CREATE TABLE IF NOT EXISTS {}agent_fence (
	resource      {key} NOT NULL PRIMARY KEY,
	namespace     TEXT NOT NULL,
	token         BIGINT NOT NULL,
	holder        TEXT NOT NULL,
	secret_digest TEXT NOT NULL
){options};
CREATE TABLE IF NOT EXISTS {}schema_migrations (
	resource            {key} NOT NULL,
	version             BIGINT NOT NULL,
	name                TEXT,
	applied_order       BIGINT,
	applied_token       BIGINT,
	holder              TEXT,
	applied_at          TEXT,
	state               TEXT,
	failure             TEXT,
	checksum            TEXT,
	up_sql              {text},
	down_sql            {text},
	down_no_transaction BOOLEAN,
	PRIMARY KEY (resource, version)
){options};
CREATE TABLE IF NOT EXISTS {}format (version INTEGER NOT NULL PRIMARY KEY){options};
`

func tablesWith(key, text, options string) string {
	return strings.NewReplacer("{key}", key, "{text}", text, "{options}", options).Replace(tables)
}

// ready reports whether our tables exist, and refuses those of a newer release.
func (s *session) ready(ctx context.Context) (bool, error) {
	var found, version int
	if err := s.scan(ctx, s.traits.formatTable, nil, &found); err != nil || found == 0 {
		return false, err
	}
	if err := s.scan(ctx, "SELECT COALESCE(MAX(version), 0) FROM {}format", nil, &version); err != nil {
		return false, err
	}
	if version > formatVersion {
		return false, fmt.Errorf("the leasefence tables in %s have format %d, and this release reads only format %d: upgrade leasefence",
			s.traits.address, version, formatVersion)
	}
	return version > 0, nil
}

// prepare creates our tables on first use. The format row comes last, so an
// attempt that was cut short is made again.
func (s *session) prepare(ctx context.Context) error {
	if ready, err := s.ready(ctx); err != nil || ready {
		return err
	}
	if err := s.exec(ctx, s.traits.schema); err != nil {
		return fmt.Errorf("creating the leasefence tables: %w", err)
	}
	return nil
}
