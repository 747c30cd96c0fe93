package migration

import (
	"encoding/json"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/leasefence/leasefence/internal/text"
)

const drizzleJournal = "meta/_journal.json"

var alembicRevision = text.Pattern(`(?m)^revision\b[^=\n]*=\s*['"]([^'"]+)['"]`)

// Index knows a checkout's migrations by the names that tools record for them. It
// goes by the files' names, and understands no tool's scripts.
type Index struct {
	names map[string]string
	// apps are the folders that the folders of migrations are in.
	apps map[string]bool
}

// IndexOf indexes folders of migrations. What cannot be read is left out.
func IndexOf(dirs []string) Index {
	index := Index{names: map[string]string{}, apps: map[string]bool{}}
	for _, dir := range dirs {
		app, folder := filepath.Base(filepath.Dir(dir)), os.DirFS(dir)
		index.apps[app] = true
		_ = fs.WalkDir(folder, ".", func(name string, _ fs.DirEntry, err error) error {
			switch {
			case path.Base(name) == "__pycache__":
				return fs.SkipDir
			case name != "." && err == nil:
				index.add(folder, app, name)
			}
			return nil
		})
	}
	return index
}

func (x Index) add(folder fs.FS, app, file string) {
	name := path.Base(file)
	stem := strings.TrimSuffix(name, path.Ext(name))
	// Diesel records a dated folder without its dashes.
	start, _, _ := strings.Cut(stem, "_")
	bare, _, _ := strings.Cut(name, ".")
	keys := []string{name, stem, bare, app + "/" + stem, number(name), number(strings.ReplaceAll(start, "-", ""))}
	switch {
	case path.Ext(name) == ".py":
		data, _ := fs.ReadFile(folder, file)
		if found := alembicRevision().FindSubmatch(data); found != nil {
			keys = append(keys, string(found[1]))
		}
	case file == drizzleJournal:
		var journal struct {
			Entries []struct {
				When json.Number
				Tag  string
			}
		}
		data, _ := fs.ReadFile(folder, file)
		_ = json.Unmarshal(data, &journal)
		for _, entry := range journal.Entries {
			x.names[entry.When.String()] = entry.Tag
		}
	}
	for _, key := range keys {
		x.names[key] = stem
	}
}

// number is the digits that start a name, without leading zeros.
func number(name string) string {
	digits := name[:len(name)-len(title(name))]
	if digits == "" {
		return name
	}
	return "#" + strings.TrimLeft(digits, "0")
}

// Empty reports whether the checkout has no files there at all.
func (x Index) Empty() bool { return len(x.names) == 0 }

// Find returns the name of the migration that a tool records as version. One of a
// Django app that is not in the checkout, such as Django's own, counts as found.
func (x Index) Find(app, version string) (name string, found bool) {
	switch {
	case app != "" && !x.apps[app]:
		return version, true
	case app != "":
		name, found = x.names[app+"/"+version]
		return name, found
	}
	if name, found = x.names[path.Base(version)]; !found && title(version) == "" {
		name, found = x.names[number(version)]
	}
	return name, found
}
