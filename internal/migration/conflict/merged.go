package conflict

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Held is what a commit has in a folder of migrations.
type Held struct {
	paths map[string]bool
	// byTitle has their numbers, once those are needed.
	byTitle map[[2]string][]string
}

// Held lists that.
func (r Repo) Held(ctx context.Context, commit, folder string) (*Held, error) {
	output, err := r.git().Run(ctx, "ls-tree", "-r", "-z", "--name-only", commit, "--", ":(literal)"+folder)
	h := &Held{paths: make(map[string]bool, strings.Count(output, "\x00"))}
	for file := range strings.SplitSeq(output, "\x00") {
		h.paths[file] = true
	}
	return h, err
}

// Has reports whether the commit has that very file.
func (h *Held) Has(file string) bool { return h.paths[file] }

// Merged reports whether it has a migration, even under a later number that it was given on its way there.
func (h *Held) Merged(file string) bool {
	if h.Has(file) {
		return true
	}
	if h.byTitle == nil {
		h.byTitle = make(map[[2]string][]string, len(h.paths))
		for file := range h.paths {
			if n := Parse(file); n.title != "" {
				h.byTitle[[2]string{n.dir, n.title}] = append(h.byTitle[[2]string{n.dir, n.title}], n.number)
			}
		}
	}
	n := Parse(file)
	return slices.ContainsFunc(h.byTitle[[2]string{n.dir, n.title}], func(other string) bool {
		// An Alembic id that happens to be all digits has no order.
		return !strings.HasSuffix(n.dir, "versions") && slices.CompareFunc(strings.Split(other, "."), strings.Split(n.number, "."), compareDigits) > 0
	})
}

func compareDigits(a, b string) int { return cmp.Or(len(a)-len(b), strings.Compare(a, b)) }

// Slot says in words which place a migration takes, and is the same for two that collide. It is
// empty for any other file, and for one whose parents the work tree does not show.
func (r Repo) Slot(ctx context.Context, migration string) string {
	n := Parse(migration)
	switch {
	case !n.IsMigration() || n.isDay() || r.Folders.Of(migration) == "":
		return ""
	case n.kind != linked:
		return "number " + n.number + " in " + n.dir
	}
	nodes, _ := r.nodes(ctx, []file{{migration, onDisk}})
	s := nodes[0]
	if s.unclear || !s.django && !s.alembic || s.labelled || len(s.replaces) > 0 {
		return ""
	}
	parents := s.parents
	if s.django {
		// Those of this app are the ones in its folder.
		parents = slices.DeleteFunc(parents, func(name string) bool {
			_, err := os.Stat(filepath.Join(r.Root, n.dir, name+".py"))
			return err != nil || name == s.id()
		})
	}
	if slices.Sort(parents); len(parents) == 0 {
		return "first in " + n.dir
	}
	// Every app has a 0001_initial, so a later name is the surer one.
	return "after " + parents[len(parents)-1] + " in " + n.dir
}
