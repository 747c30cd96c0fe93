package file

import (
	"context"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/guard"
)

// Bounds that keep a reading short.
const (
	maxListed     = 10
	maxFactListed = 200
)

// listedKey is in every Version, to tell an empty folder from one never read.
const listedKey = "."

// Facts is a reading for programs.
type Facts struct {
	// Path is the resource as it is spelled on disk, and empty if it is not there.
	Path  string `json:"path"`
	Files int    `json:"files"`
	// Changes are since the holder last looked, and are bounded.
	Changes []Change `json:"changes"`
	// Truncated is true if there are more files or changes than were taken in.
	Truncated bool `json:"truncated"`
}

// Change is one file that was added, changed or removed.
type Change struct {
	Path   string `json:"path"`
	Change string `json:"change"`
}

// Read lists the files under the resource, and says which differ from since.
func (g Guard) Read(ctx context.Context, since guard.Version) (guard.Reading, error) {
	tree, err := os.OpenRoot(g.Root)
	if err != nil {
		return guard.Reading{}, err
	}
	defer func() { _ = tree.Close() }()
	facts := Facts{Path: onDisk(tree, g.Resource), Changes: []Change{}}
	ignored := sync.OnceValue(func() pathSet { return ignoredUnder(ctx, g.Root, facts.Path) })
	now := guard.Version{listedKey: ""}
	if facts.Path != "" {
		if now, facts.Truncated, err = list(ctx, tree, facts.Path, since, ignored); err != nil {
			return guard.Reading{}, err
		}
	}
	facts.Files = len(now) - 1
	var lines []string
	if len(since) == 0 {
		lines = firstLook(facts, now)
	} else {
		if facts.Changes = compare(tree, since, now); len(facts.Changes) > maxListed {
			facts.Changes = ignoredLast(facts.Changes, ignored())
		}
		lines = laterLook(facts)
	}
	if now[listedKey] == withoutIgnored {
		lines = append(lines, "the files that git ignores were left out")
	}
	if facts.Truncated {
		lines = append(lines, fmt.Sprintf("only the first %d files were looked at, so check the others yourself", maxFiles))
	}
	if len(facts.Changes) > maxFactListed {
		facts.Changes, facts.Truncated = facts.Changes[:maxFactListed], true
	}
	return guard.Reading{Version: now, Lines: lines, Facts: facts}, nil
}

// onDisk finds a resource's path, whose case or accents may be spelled another
// way than its name. It returns "" if there is none.
func onDisk(tree *os.Root, r api.Resource) string {
	found := "."
	for segment := range strings.SplitSeq(r.Name, "/") {
		if _, err := tree.Lstat(path.Join(found, segment)); err != nil {
			entries, _ := fs.ReadDir(tree.FS(), found)
			i := slices.IndexFunc(entries, func(e fs.DirEntry) bool { return keyOf(e.Name()) == keyOf(segment) })
			if i < 0 {
				return ""
			}
			segment = entries[i].Name()
		}
		found = path.Join(found, segment)
	}
	return found
}

func keyOf(name string) string {
	if r, err := api.ParseResource(name); err == nil {
		return r.Key
	}
	return name
}

func compare(tree *os.Root, since, now guard.Version) []Change {
	changes := []Change{}
	for name, stamp := range now {
		if old, known := since[name]; !known {
			changes = append(changes, Change{name, "added"})
		} else if old != stamp && name != listedKey {
			changes = append(changes, Change{name, "changed"})
		}
	}
	for name := range since {
		if _, listed := now[name]; listed {
			continue
		}
		// One that is still there was only left out of the listing.
		if info, err := tree.Lstat(name); err != nil || info.IsDir() {
			changes = append(changes, Change{name, "removed"})
		}
	}
	slices.SortFunc(changes, func(a, b Change) int { return strings.Compare(a.Path, b.Path) })
	return changes
}

// ignoredLast keeps a build's output from crowding a source file out of the lines shown.
func ignoredLast(changes []Change, ignored pathSet) []Change {
	first := slices.DeleteFunc(slices.Clone(changes), func(c Change) bool { return ignored.covers(c.Path) })
	return append(first, slices.DeleteFunc(changes, func(c Change) bool { return !ignored.covers(c.Path) })...)
}

func firstLook(facts Facts, now guard.Version) []string {
	if _, isFile := now[facts.Path]; isFile {
		return []string{"the file exists"}
	} else if facts.Path == "" {
		return []string{"no file or folder has this name"}
	}
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(now)), func(name string) bool { return name == listedKey })
	// Numbered files, such as migrations, have their newest last.
	lines := []string{fmt.Sprintf("files in the folder: %d", len(names))}
	if len(names) > maxListed {
		lines[0] += fmt.Sprintf("; the last %d by name:", maxListed)
		names = names[len(names)-maxListed:]
	}
	for _, name := range names {
		lines = append(lines, fmt.Sprintf("%q", name))
	}
	return lines
}

func laterLook(facts Facts) []string {
	switch {
	case len(facts.Changes) > 0, facts.Truncated:
	case facts.Path == "":
		return []string{"no file or folder has this name"}
	default:
		return []string{"no file has changed since you last looked"}
	}
	var lines []string
	for _, change := range facts.Changes[:min(len(facts.Changes), maxListed)] {
		lines = append(lines, fmt.Sprintf("%s since you last looked: %q", change.Change, change.Path))
	}
	if more := len(facts.Changes) - maxListed; more > 0 {
		lines = append(lines, fmt.Sprintf("and %d more", more))
	}
	return lines
}
