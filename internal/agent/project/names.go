package project

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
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

// Names parses resources as a user gives them. An absolute path inside the
// project is named from the root. A name that leads through a link stands for
// its target too, since that is where a write lands.
func (p *Project) Names(names []string) ([]api.Resource, error) {
	var resources []api.Resource
	for _, name := range names {
		if filepath.IsAbs(name) {
			if file, err := p.File(name); err == nil {
				resources = append(resources, file.Resource)
				continue
			}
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

// CheckMeant is INVALID for a name that would be leased and yet protect nothing
// that the user meant: a pattern, or a path from the working directory.
func (p *Project) CheckMeant(name string) error {
	r, err := api.ParseResource(name)
	if _, isBranch := Branch(r); isBranch {
		return nil
	}
	if err == nil {
		if _, listed := p.Protecting(r); !strings.Contains(name, "*") && listed || present(filepath.Join(p.Root, r.Name)) {
			return nil
		}
	}
	file, err := p.File(name)
	switch {
	case err == nil && present(filepath.Join(p.Root, file.Path)):
		if filepath.IsAbs(name) || file.Resource.Key == r.Key {
			return nil
		}
		return api.Invalidf("resource", "%q is a path from the working directory, and a resource is named from the project's root: use %q", name, file.Path)
	case strings.Contains(name, "*"):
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
