// Package migration reads migration files as users already write them, and
// splits them into statements. It touches no database and imports only text from
// this module.
package migration

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strconv"
	"strings"
)

// Dialect decides what is a string, a comment and the end of a statement.
type Dialect string

// The dialects. MySQL stands for MariaDB too.
const (
	Postgres Dialect = "postgres"
	MySQL    Dialect = "mysql"
	SQLite   Dialect = "sqlite"
)

// Migration is one version in a checkout.
type Migration struct {
	Version int64
	// Name is the file's name without .up.sql or .sql.
	Name string
	Up   Script
	// Down has no Text if there is no down script, or only comments in it.
	Down Script
}

// Script is one direction of a migration, with "\n" for every line end.
type Script struct {
	// File names the script in errors, and Line is where Text starts in it.
	File string
	Line int
	Text string
	// NoTransaction is set by a marker.
	NoTransaction bool
}

// Checksum identifies the up script. Blank lines and spaces at either end of a
// line do not count, since editors change them.
func (m Migration) Checksum() string {
	sum := sha256.New()
	for line := range strings.Lines(m.Up.Text) {
		if line = strings.TrimSpace(line); line != "" {
			sum.Write([]byte(line + "\n"))
		}
	}
	return hex.EncodeToString(sum.Sum(nil))
}

// ParseVersion reads a version as a user gives it: 42, 0042 or a file's name.
func ParseVersion(text string) (int64, error) {
	name := strings.TrimSpace(text)
	parts := namePattern().FindStringSubmatch(name[strings.LastIndexAny(name, `/\`)+1:])
	if parts == nil {
		return 0, fmt.Errorf("%.80q is not a version: give the number that starts a migration's name, such as 0042", text)
	}
	version, err := strconv.ParseInt(parts[1], 10, 64)
	if err != nil {
		return 0, fmt.Errorf("the version %.80s is too large: use at most 18 digits", parts[1])
	}
	return version, nil
}

// errorAt returns an error about the byte at offset in the script's text.
func (s Script) errorAt(offset int, format string, args ...any) error {
	return fmt.Errorf("%s:%d: %s", s.File, s.lineAt(offset), fmt.Sprintf(format, args...))
}

func (s Script) lineAt(offset int) int { return max(s.Line, 1) + strings.Count(s.Text[:offset], "\n") }
