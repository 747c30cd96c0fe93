package detect

import (
	"cmp"
	"context"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/leasefence/leasefence/internal/guard/git/gitcmd"
	"github.com/leasefence/leasefence/internal/migration/conflict"
)

// MigrationFolders returns the folders of migrations under root, sorted, and none that git ignores.
func MigrationFolders(ctx context.Context, root string) []string {
	return slices.Sorted(maps.Keys(foldersOf(files(ctx, root))))
}

// foldersOf returns each folder of migrations with one of its files.
func foldersOf(files []string) map[string]string {
	folders, perFolder := map[string]string{}, map[string]int{}
	for _, file := range files {
		dir, _ := path.Split(file)
		perFolder[dir]++
	}
	for _, file := range files {
		dir, name := path.Split(file)
		switch {
		case name == "script.py.mako" && !isForeign(file):
			// Alembic's template marks its folder under any name, and before the first revision.
			file = dir + "versions/first.py"
			folders[cmp.Or(conflict.Folders{}.Of(file), dir+"versions")] = file
		case conflict.Holds(file), name == "__init__.py" && perFolder[dir] == 1 && conflict.Folders{}.Of(file)+"/" == dir:
			folders[conflict.Folders{}.Of(file)] = file
		}
	}
	delete(folders, "")
	return folders
}

func isForeign(file string) bool {
	return slices.ContainsFunc(strings.Split(path.Dir(file), "/"), conflict.Foreign)
}

func files(ctx context.Context, root string) []string {
	if listing, err := (gitcmd.Git{Dir: root}).Run(ctx, "ls-files", "-z", "--cached", "--others", "--exclude-standard"); err == nil {
		return strings.Split(listing, "\x00")
	}
	var found []string
	_ = fs.WalkDir(os.DirFS(root), ".", func(name string, entry fs.DirEntry, _ error) error {
		switch {
		case name == "." || entry == nil:
		case !entry.IsDir():
			found = append(found, name)
		case conflict.Foreign(entry.Name()):
			return fs.SkipDir
		}
		return nil
	})
	return found
}
