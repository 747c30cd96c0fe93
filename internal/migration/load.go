package migration

import (
	"bytes"
	"cmp"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/leasefence/leasefence/internal/text"
)

var (
	namePattern   = text.Pattern(`(?is)^(\d+)(?:[_ -].*|(?:\.up|\.down)?\.sql)?$`)
	suffixPattern = text.Pattern(`(?i)\s*(?:\.(up|down))?\s*\.sql$`)
	datedPattern  = text.Pattern(`^(19|20)\d\d[-_](0[1-9]|1[0-2])[-_][0-3]\d|^((19|20)\d\d-\d\d?-\d\d?|\d\d?-\d\d?-(19|20)\d\d)\D`)
	// languages are those of migrations that only their own tool can run.
	languages = []string{".go", ".py", ".rb", ".exs", ".js", ".cjs", ".mjs", ".ts", ".php", ".java"}
	lineEnds  = strings.NewReplacer("\r\n", "\n", "\r", "\n")
)

// file is a migration file that has not been opened yet.
type file struct {
	path    string
	name    string
	version int64
	// direction is "up", "down", or empty for a file that may hold both.
	direction string
}

// Load reads the migrations at the top of a folder, lowest version first. It
// refuses whatever looks like a migration and cannot be run, rather than skip it.
func Load(folder fs.FS, dialect Dialect) ([]Migration, error) {
	ups, downs, err := list(folder)
	if err != nil {
		return nil, err
	}
	for _, version := range slices.Sorted(maps.Keys(downs)) {
		down := downs[version]
		switch up, ok := ups[version]; {
		case !ok:
			return nil, fmt.Errorf("%s has no up file: add %s.up.sql or remove it", down.path, down.name)
		case !strings.EqualFold(title(up.name), title(down.name)):
			return nil, duplicate(up, down)
		}
	}
	var migrations []Migration
	for _, up := range slices.SortedFunc(maps.Values(ups), func(a, b file) int { return cmp.Compare(a.version, b.version) }) {
		m, err := read(folder, dialect, up, downs[up.version])
		if err != nil {
			return nil, err
		}
		migrations = append(migrations, m)
	}
	return migrations, nil
}

func title(name string) string { return strings.TrimLeft(name, "0123456789") }

func duplicate(a, b file) error {
	return fmt.Errorf("duplicate version %d: both %s and %s have it. If another holder wrote one of them, read it before you change either",
		a.version, a.path, b.path)
}

func list(folder fs.FS) (ups, downs map[int64]file, err error) {
	entries, err := fs.ReadDir(folder, ".")
	if err != nil {
		return nil, nil, err
	}
	ups, downs = map[int64]file{}, map[int64]file{}
	for _, entry := range entries {
		f, ok, err := classify(entry)
		if err != nil {
			return nil, nil, err
		}
		if !ok {
			continue
		}
		files := ups
		if f.direction == "down" {
			files = downs
		}
		if other, taken := files[f.version]; taken {
			return nil, nil, duplicate(other, f)
		}
		files[f.version] = f
	}
	return ups, downs, nil
}

func classify(entry fs.DirEntry) (f file, isMigration bool, err error) {
	name := strings.TrimSpace(entry.Name())
	suffix := suffixPattern().FindStringSubmatch(name)
	switch numbered := namePattern().MatchString(name); {
	case strings.HasPrefix(name, "."):
		return f, false, nil
	case numbered && (entry.IsDir() || slices.Contains(languages, strings.ToLower(path.Ext(name)))):
		return f, false, fmt.Errorf("%s is numbered like a migration but is not an SQL file", name)
	case suffix == nil || entry.IsDir():
		return f, false, nil
	case datedPattern().MatchString(name):
		return f, false, fmt.Errorf("%q starts with a date, and only one number can be a version", name)
	case !numbered || !utf8.ValidString(name):
		return f, false, fmt.Errorf("%q has no version: name it like 0042_name.sql, or move it out of the migrations folder", name)
	}
	f = file{path: entry.Name(), name: strings.TrimSuffix(name, suffix[0]), direction: strings.ToLower(suffix[1])}
	f.version, err = ParseVersion(name)
	return f, err == nil, err
}

func read(folder fs.FS, dialect Dialect, up, down file) (Migration, error) {
	m := Migration{Version: up.version, Name: up.name}
	var err error
	if m.Up, m.Down, err = readFile(folder, dialect, up); err != nil || down.path == "" {
		return m, err
	}
	if m.Down.Text != "" {
		return m, fmt.Errorf("version %d has two down scripts, in %s and in %s: keep one", up.version, up.path, down.path)
	}
	unmarked, marked, err := readFile(folder, dialect, down)
	switch {
	case err != nil:
		return m, err
	case marked.File == "":
		m.Down = unmarked
	case hasCode(unmarked.Text, dialect):
		return m, fmt.Errorf("%s is a down file but has an up section: move that to %s", down.path, up.path)
	default:
		m.Down = marked
	}
	if !hasCode(m.Down.Text, dialect) {
		m.Down = Script{}
	}
	return m, nil
}

func readFile(folder fs.FS, dialect Dialect, f file) (up, down Script, err error) {
	data, err := fs.ReadFile(folder, f.path)
	if err != nil {
		return up, down, err
	}
	if data = text.Decode(data); !utf8.Valid(data) || bytes.IndexByte(data, 0) >= 0 {
		return up, down, fmt.Errorf("%s is not UTF-8 text: save it as UTF-8", f.path)
	}
	up, down, err = sections(Script{File: f.path, Line: 1, Text: lineEnds.Replace(string(data))}, dialect)
	if err == nil && f.direction != "down" && down.File == "" {
		err = checkNoStrayDown(up, dialect)
	}
	return up, down, err
}
