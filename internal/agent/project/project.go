// Package project finds a project's root, reads its project file, and turns
// paths and branches into resource names. It imports only api and text from
// this module, and starts no process.
package project

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/leasefence/leasefence/api"
)

// FileName is the project file, at the project's root.
const FileName = ".leasefence.yaml"

const defaultRemote = "origin"

// Project is a work tree, and what its project file says.
type Project struct {
	// Root is absolute, with links resolved.
	Root string
	// HasFile is false if there is no project file, and Marked if there is no
	// .git either, so that Root is only the folder where the search began.
	HasFile, Marked bool
	// FilePath is the project file, which may be in another work tree of the clone.
	FilePath string
	// Namespace is empty unless the project file sets it.
	Namespace string
	// Remote is what this clone calls the remote that the project file calls
	// NamedRemote. They differ once an installed remote has been renamed.
	Remote, NamedRemote string
	// Resources are what harness hooks protect.
	Resources []Resource
	// Getenv reads the variables that the project file names.
	Getenv func(string) string

	// dir is where relative paths start.
	dir string
}

// Resource is one entry of the project file.
type Resource struct {
	api.Resource
	// Database is nil unless the resource stands for one.
	Database *Database
	// Paths are the patterns of further files that count as this resource.
	Paths []api.Resource
	// Commands and Tools are the patterns of the shell commands and the MCP tools
	// that need its lease in a harness.
	Commands, Tools []string
	// ForwardOnly says that run refuses a checkout that lacks the commit last run here.
	ForwardOnly bool
}

// Database says where a database and its migrations are.
type Database struct {
	// URLEnv names the variable that holds the database's URL.
	URLEnv string
	// Dir is the absolute path of the migrations' folder.
	Dir string
	// Proxy says that run hands its command the session proxy.
	Proxy bool
}

// Find returns the project that dir is in: the nearest folder at or above it
// with a project file or a .git, or else dir itself. An empty dir is the
// working directory.
func Find(dir string) (*Project, error) { return FindNear(nil, dir) }

// FindNear is Find, but does not read the file of known again, which may be nil.
func FindNear(known *Project, dir string) (*Project, error) {
	p, err := Locate(dir)
	if err != nil {
		return nil, err
	}
	if known != nil && known.Root == p.Root {
		same := *known
		same.dir = p.dir
		return &same, nil
	}
	if path := p.FilePath; p.HasFile {
		if err := p.load(path); err != nil {
			return nil, api.Errorf(api.CodeInvalid, "%s: %v", path, err)
		}
	}
	p.followRemote()
	return p, nil
}

// Locate is Find without reading the project file.
func Locate(dir string) (*Project, error) {
	dir, err := filepath.Abs(dir)
	if err == nil {
		dir, err = filepath.EvalSymlinks(dir)
	}
	if err != nil {
		return nil, fmt.Errorf("finding the project: %w", err)
	}
	p := &Project{Root: dir, FilePath: filepath.Join(dir, FileName), Remote: defaultRemote, NamedRemote: defaultRemote, Getenv: os.Getenv, dir: dir}
	for at := dir; ; at = filepath.Dir(at) {
		p.HasFile = exists(filepath.Join(at, FileName))
		if p.HasFile || exists(filepath.Join(at, ".git")) {
			if p.Root, p.FilePath, p.Marked = at, filepath.Join(at, FileName), true; !p.HasFile {
				p.borrowFile()
			}
			return p, nil
		}
		if exists(filepath.Join(at, ".leasefence.yml")) {
			return nil, api.Errorf(api.CodeInvalid, "%s: rename .leasefence.yml to %s", at, FileName)
		}
		if at == filepath.Dir(at) {
			return p, nil
		}
	}
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, fs.ErrPermission)
}

// Listed names the project file's resources. It is never nil.
func (p *Project) Listed() []string {
	names := []string{}
	for _, r := range p.Resources {
		names = append(names, r.Name)
	}
	return names
}

// Protecting returns what to lease before writing r, if the project file
// protects it: the outermost entry above a file, or a branch itself.
func (p *Project) Protecting(r api.Resource) (api.Resource, bool) {
	var outermost api.Resource
	for _, entry := range p.Resources {
		if entry.Covers(r) && (outermost.Key == "" || entry.Covers(outermost)) {
			outermost = entry.Resource
		}
	}
	if _, isBranch := Branch(r); isBranch && outermost.Key != "" {
		return r, true
	}
	return outermost, outermost.Key != ""
}

// ProtectedBy returns the protected resources that changing files would change.
// The paths are from the root, with slashes.
func (p *Project) ProtectedBy(paths []string) (touched []api.Resource) {
	for _, path := range paths {
		file, err := api.ParseResource(path)
		if _, isBranch := Branch(file); err != nil || isBranch {
			continue
		}
		if r, protected := p.Protecting(p.groupOf(file)); protected && !slices.Contains(touched, r) {
			touched = append(touched, r)
		}
	}
	return touched
}

// IsPath reports whether a resource stands for files. A name such as git:main or
// s3://bucket/key says that it is of another kind, as does an entry that has only
// commands or tools, unless such a file is there.
func (p *Project) IsPath(r api.Resource) bool {
	first, _, _ := strings.Cut(r.Name, "/")
	_, isBranch := Branch(r)
	if slices.ContainsFunc(p.Resources, func(entry Resource) bool { return entry.Covers(r) && entry.onlyCalled() }) {
		return !isBranch && present(filepath.Join(p.Root, r.Name))
	}
	return !isBranch && (!strings.Contains(first, ":") || present(filepath.Join(p.Root, first)))
}
