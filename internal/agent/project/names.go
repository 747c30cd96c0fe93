package project

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/leasefence/leasefence/api"
)

const (
	branchPrefix = "git:"
	// maxLinks is where a chain of links is taken for a loop.
	maxLinks = 40
)

// Branch returns the branch that a git: resource names.
func Branch(r api.Resource) (string, bool) {
	if !strings.HasPrefix(r.Key, branchPrefix) {
		return "", false
	}
	_, branch, _ := strings.Cut(r.Name, ":")
	return branch, true
}

// BranchResource returns the resource that names a branch.
func BranchResource(branch string) (api.Resource, error) {
	r, err := api.ParseResource(branchPrefix + branch)
	if err != nil {
		return r, api.Invalidf("branch", "%v", err)
	}
	return r, nil
}

// File is a file or folder inside the project. It need not exist.
type File struct {
	// Path is from the root, with slashes, and with links resolved.
	Path     string
	Resource api.Resource
}

// File resolves a path that is absolute, or relative to the folder given to
// Find. It is INVALID if the path, or a link on it, leads out of the project.
func (p *Project) File(path string) (File, error) {
	if path == "" {
		return File{}, api.Invalidf("path", "it is empty")
	}
	full := path
	if !filepath.IsAbs(full) {
		// Join would drop a ".." before the link in front of it is followed.
		full = p.dir + string(filepath.Separator) + path
	}
	resolved, err := resolve(full, maxLinks)
	if err != nil {
		return File{}, api.Invalidf("path", "%q: %v", path, err)
	}
	inside, err := filepath.Rel(p.Root, resolved)
	switch {
	case err != nil || !filepath.IsLocal(inside):
		return File{}, api.Invalidf("path", "%q leads outside the project, whose root is %s", path, p.Root)
	case inside == ".":
		return File{}, api.Invalidf("path", "%q is the project's root; name a file or folder in it", path)
	}
	inside = filepath.ToSlash(inside)
	r, err := api.ParseResource(inside)
	if err != nil {
		return File{}, api.Invalidf("path", "%q cannot be leased: %v", path, err)
	}
	if _, isBranch := Branch(r); isBranch {
		return File{}, api.Invalidf("path", "%q cannot be leased: a name that starts with %s is a branch", path, branchPrefix)
	}
	return File{Path: inside, Resource: p.groupOf(r)}, nil
}

// resolve is filepath.EvalSymlinks for a path whose end may not exist yet.
func resolve(path string, links int) (string, error) {
	resolved, err := filepath.EvalSymlinks(path)
	dir, name := filepath.Split(strings.TrimRight(filepath.FromSlash(path), string(filepath.Separator)))
	if !errors.Is(err, fs.ErrNotExist) || dir == "" || name == ".." {
		return resolved, err
	}
	if dir, err = resolve(dir, links); err != nil {
		return "", err
	}
	path = filepath.Join(dir, name)
	if target, err := os.Readlink(path); err == nil {
		if links == 0 {
			return "", errors.New("too many links")
		}
		if !filepath.IsAbs(target) {
			target = dir + string(filepath.Separator) + target
		}
		return resolve(target, links-1)
	}
	return path, nil
}

// Names parses resources as a user gives them. A path is named from the root. A
// name that leads through a link stands for its target too, since that is where
// a write lands.
func (p *Project) Names(names []string) ([]api.Resource, error) {
	var resources []api.Resource
	for _, name := range names {
		if filepath.IsAbs(name) {
			if file, err := p.File(name); err == nil {
				resources = append(resources, file.Resource)
				continue
			}
		}
		name, err := p.fromRoot(name)
		if err != nil {
			return nil, err
		}
		r, err := api.ParseResource(name)
		if err != nil {
			return nil, api.Invalidf("resource", "%v", err)
		}
		resources = append(resources, r)
		if target, err := p.File(filepath.Join(p.Root, r.Name)); err == nil && target.Resource.Key != r.Key {
			resources = append(resources, target.Resource)
		}
	}
	return resources, nil
}

// Subject returns the resource under which leases on a name are found. For a file
// of a path group, that is the group.
func (p *Project) Subject(name string) (api.Resource, error) {
	resources, err := p.Names([]string{name})
	if err != nil {
		return api.Resource{}, err
	}
	if last := resources[len(resources)-1]; len(p.Paths(last)) > 0 {
		return last, nil
	}
	return resources[0], nil
}

// fromRoot renames a path from the working directory. That is a name that starts
// with . or .., or one of a file that is there, unless the project file protects
// the name as it stands: messages give those, and must work from any folder.
func (p *Project) fromRoot(name string) (string, error) {
	first, _, _ := strings.Cut(strings.ReplaceAll(strings.TrimSpace(name), `\`, "/"), "/")
	explicit := first == "." || first == ".."
	if p.dir == p.Root || filepath.IsAbs(name) {
		return name, nil
	}
	if r, err := api.ParseResource(name); !explicit {
		_, isBranch := Branch(r)
		if err != nil || isBranch || p.lists(r) || !present(filepath.Join(p.dir, r.Name)) {
			return name, nil //nolint:nilerr // the caller parses the name
		}
	}
	// A link at the end keeps its own name, beside its target's.
	dir, last := filepath.Split(strings.TrimRight(strings.ReplaceAll(strings.TrimSpace(name), `\`, "/"), "/"))
	if parent, err := p.File(dir + "."); err == nil && last != ".." && last != "." {
		return parent.Path + "/" + last, nil
	}
	file, err := p.File(dir + last)
	return file.Path, err
}

// lists reports whether an entry of the project file is r or a folder above it.
func (p *Project) lists(r api.Resource) bool {
	return slices.ContainsFunc(p.Resources, func(entry Resource) bool { return entry.Covers(r) })
}

// CheckMeant is INVALID for a name that would be leased and yet protect nothing
// that the user meant: a pattern, or the root.
func (p *Project) CheckMeant(name string) error {
	name, err := p.fromRoot(name)
	if err != nil {
		return err
	}
	r, err := api.ParseResource(name)
	if _, isBranch := Branch(r); isBranch || err == nil && present(filepath.Join(p.Root, r.Name)) {
		return nil
	}
	switch _, err := p.File(name); {
	case strings.Contains(name, "*") && (!filepath.IsAbs(name) || !present(name)):
		return api.Invalidf("resource", "%q is a pattern; name the folder, which covers everything under it", name)
	case name != "" && filepath.Clean(name) == ".":
		return err
	}
	return nil
}

func present(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}
