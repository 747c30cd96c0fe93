package detect

import (
	"context"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"

	"github.com/agnivade/levenshtein"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/agent/project"
	"github.com/leasefence/leasefence/internal/migration/conflict"
)

// A name that is no folder is taken for a slip if it looks like a folder of migrations, as one copied
// from the manual does, or is within maxSlip edits of one that has at least minSlipped letters.
const maxSlip, minSlipped = 2, 8

// Unlisted returns a warning for each name that looks like a folder of migrations, and that
// the project file does not list. A listed one with no database is the team's choice, and
// so is having no project file.
func Unlisted(p *project.Project, names []string) (warnings []string) {
	if !p.HasFile {
		return nil
	}
	for _, name := range names {
		r, err := api.ParseResource(name)
		if _, isBranch := project.Branch(r); err != nil || isBranch || slices.ContainsFunc(p.Resources, func(entry project.Resource) bool { return entry.Overlaps(r) }) {
			continue
		}
		meant, least := "", math.MaxInt
		for _, entry := range p.Resources {
			edits := levenshtein.ComputeDistance(entry.Key, r.Key)
			if entry.Database != nil && edits < least && (conflict.HasLayout(name) || len(entry.Key) >= minSlipped && edits <= maxSlip) {
				meant, least = entry.Name, edits
			}
		}
		warning := fmt.Sprintf("%q is not listed in %s, so no database is fenced under that name. ", name, project.FileName)
		switch {
		case meant != "" && !isFolder(p, name):
			warnings = append(warnings, warning+fmt.Sprintf("Did you mean %q?", meant))
		case conflict.HasLayout(name):
			warnings = append(warnings, warning+fmt.Sprintf("To fence one, add this under resources: {name: %q, database: {url_env: DATABASE_URL}}", name))
		}
	}
	return warnings
}

// UnlistedFolders is Unlisted for the project's folders of migrations, but for those that a resource has as its dir.
func UnlistedFolders(ctx context.Context, p *project.Project) []string {
	return Unlisted(p, slices.DeleteFunc(MigrationFolders(ctx, p.Root), func(folder string) bool {
		return slices.ContainsFunc(p.Resources, func(entry project.Resource) bool {
			return entry.Database != nil && entry.Database.Dir == filepath.Join(p.Root, folder)
		})
	}))
}

func isFolder(p *project.Project, name string) bool {
	info, err := os.Stat(filepath.Join(p.Root, name))
	return err == nil && info.IsDir()
}
