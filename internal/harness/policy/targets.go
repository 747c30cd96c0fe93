package policy

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/agent/project"
	"github.com/leasefence/leasefence/internal/harness/shell"
)

// target is a protected resource, with the files in it that a call concerns.
type target struct {
	root     string
	resource api.Resource
	paths    []string
	// written are those of paths that the call does not only remove.
	written []string
}

// describe names the files from the project's root.
func (t target) describe() string {
	var names []string
	for _, path := range t.paths {
		if name, err := filepath.Rel(t.root, path); err == nil && filepath.IsLocal(name) {
			names = append(names, filepath.ToSlash(name))
		}
	}
	const limit = 300
	return api.Clip(api.Printable(cmp.Or(strings.Join(names, ", "), t.resource.Name)), limit)
}

func (c *call) writes(effects shell.Effects) []shell.Write {
	writes := slices.Clone(effects.Writes)
	for _, path := range c.Tool.Edits {
		writes = append(writes, shell.Write{Path: path})
	}
	return writes
}

func (c *call) protectedFiles(paths []string) ([]target, error) {
	files := make([]shell.Write, len(paths))
	for i, path := range paths {
		files[i].Path = path
	}
	return c.protectedAmong(files)
}

// protectedAmong judges each file by the project that it is in, which need not
// be that of the agent's working folder.
func (c *call) protectedAmong(files []shell.Write) ([]target, error) {
	var targets []target
	projects := map[string]*project.Project{}
	for _, file := range files {
		path := file.Path
		if resolved, err := filepath.EvalSymlinks(path); err == nil {
			path = resolved
		} else if missing, err := os.Readlink(path); err == nil {
			path = shell.Resolve(filepath.Dir(path), missing)
		}
		dir := existingFolder(path)
		if projects[dir] == nil {
			p, err := c.find(dir)
			if err != nil && strings.EqualFold(filepath.Base(path), project.FileName) {
				// The edit that mends a broken project file must get through.
				continue
			} else if err != nil {
				return nil, err
			}
			projects[dir] = p
		}
		p := projects[dir]
		for _, r := range protecting(p, path, file.Tree) {
			i := slices.IndexFunc(targets, func(t target) bool { return t.root == p.Root && t.resource == r })
			if i < 0 {
				i, targets = len(targets), append(targets, target{root: p.Root, resource: r})
			}
			if path != dir && !slices.Contains(targets[i].paths, path) {
				targets[i].paths = append(targets[i].paths, path)
			}
			if !file.Removes {
				targets[i].written = append(targets[i].written, path)
			}
		}
	}
	return targets, nil
}

// protecting returns the resource above a path or, for a tree, those in it.
func protecting(p *project.Project, path string, tree bool) []api.Resource {
	if len(p.Resources) == 0 {
		return nil
	}
	file, err := p.File(path)
	if err == nil {
		if r, ok := p.Protecting(file.Resource); ok {
			return []api.Resource{r}
		}
	} else if len(path) > len(p.Root) {
		// A name that no resource can have is still protected by its folder.
		return protecting(p, filepath.Dir(path), false)
	}
	var inside []api.Resource
	for _, r := range p.Resources {
		_, isBranch := project.Branch(r.Resource)
		if tree && !isBranch && (path == p.Root || (err == nil && file.Resource.Covers(r.Resource))) {
			inside = append(inside, r.Resource)
		}
	}
	return inside
}

// existingFolder is the nearest folder at or above a path.
func existingFolder(path string) string {
	for path != filepath.Dir(path) {
		if info, err := os.Stat(path); err == nil && info.IsDir() {
			break
		}
		path = filepath.Dir(path)
	}
	return path
}

// namesFiles reports whether a resource is a file or a folder, or looks like one that is
// yet to be made. A plain word such as "staging" does not.
func namesFiles(p *project.Project, r api.Resource) bool {
	if _, err := os.Lstat(filepath.Join(p.Root, r.Name)); err == nil || !p.IsPath(r) {
		return err == nil
	}
	if _, protected := p.Protecting(r); protected {
		return true
	}
	// In tasks/42, there is no such folder as tasks.
	first, _, _ := strings.Cut(r.Name, "/")
	_, err := os.Lstat(filepath.Join(p.Root, first))
	return err == nil || filepath.Ext(r.Name) != ""
}
