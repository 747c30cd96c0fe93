package install

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/google/renameio/v2/maybe"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/text"
)

// Action is what happens to a file.
type Action string

// The actions.
const (
	Create Action = "create"
	Update Action = "update"
	Delete Action = "delete"
)

// Change is the edit of one file.
type Change struct {
	// Path is from the project's root, or absolute for a file outside this work tree.
	Path   string   `json:"path"`
	Action Action   `json:"action"`
	Parts  []string `json:"parts"`
	Before string   `json:"-"`
	After  string   `json:"-"`

	root string
	// target is the file itself, where Path is a link.
	target string
	linked bool
	// mode is for a new file.
	mode fs.FileMode
}

// Plan is the edits of an install or an uninstall. It is empty if there is
// nothing to do.
type Plan []*Change

// plan reads and edits every file before any is written, so that one bad file
// leaves the project as it was.
func plan(root string, parts []part, choose func(part) edit) (Plan, error) {
	changes := Plan{}
	for _, part := range parts {
		name := part.path
		if part.root != "" && part.root != root {
			name = filepath.Join(part.root, name)
		}
		if err := changes.edit(cmp.Or(part.root, root), name, part, choose(part)); err != nil {
			return nil, api.Errorf(api.CodeInvalid, "%s: %v. Nothing was changed", name, err)
		}
	}
	return slices.DeleteFunc(changes, func(c *Change) bool { return c.After == c.Before }), nil
}

// edit keeps one change for a file, under however many names it is reached.
func (p *Plan) edit(root, name string, part part, edit edit) error {
	c, err := open(root, part.path)
	if errors.Is(err, errLink) {
		// Work trees often link to each other's settings. No install wrote through such a link.
		if added, _ := edit(""); added == "" {
			return nil
		}
	}
	if err != nil {
		return err
	}
	if i := slices.IndexFunc(*p, func(other *Change) bool { return other.target == c.target }); i >= 0 {
		(*p)[i].linked = (*p)[i].linked || c.linked
		c = (*p)[i]
	} else {
		c.Path, *p = name, append(*p, c)
	}
	edited, err := edit(c.After)
	if err != nil {
		return err
	}
	if edited != c.After && !slices.Contains(c.Parts, part.what) {
		c.Parts = append(c.Parts, part.what)
	}
	if c.After = edited; c.Action != Create {
		c.Action = Update
		if edited == "" && !c.linked {
			c.Action = Delete
		}
	}
	return nil
}

var errLink = errors.New("it is a link")

func open(root, path string) (*Change, error) {
	root, err := followLinks(root)
	if err != nil {
		return nil, err
	}
	c := &Change{Action: Create, root: root, mode: 0o644}
	named := filepath.Join(root, path)
	if filepath.IsAbs(path) {
		// A user's own file may hold secrets, and is often a link to a dotfiles folder.
		if c.root, err = followLinks(filepath.Dir(path)); err != nil {
			return nil, err
		}
		named, c.mode = filepath.Join(c.root, filepath.Base(path)), 0o600
	}
	if c.target, err = followLinks(named); err != nil {
		return nil, err
	}
	if inside, err := filepath.Rel(root, c.target); !filepath.IsAbs(path) && (err != nil || !filepath.IsLocal(inside)) {
		return nil, fmt.Errorf("%w to %s, outside the project", errLink, c.target)
	}
	c.linked = c.target != named
	raw, err := os.ReadFile(c.target)
	if errors.Is(err, fs.ErrNotExist) {
		return c, nil
	}
	c.Action, c.Before = Update, string(text.Decode(raw))
	c.After = c.Before
	return c, err
}

// readText is for a file that only informs a check. It is empty if it cannot be read.
func readText(path string) string {
	raw, _ := os.ReadFile(path)
	return string(text.Decode(raw))
}

// followLinks resolves a path whose end may not exist yet.
func followLinks(path string) (string, error) {
	resolved, err := filepath.EvalSymlinks(path)
	if !errors.Is(err, fs.ErrNotExist) {
		return resolved, err
	}
	if target, err := os.Readlink(path); err == nil {
		return "", fmt.Errorf("%w to %s, which does not exist", errLink, target)
	}
	parent, err := followLinks(filepath.Dir(path))
	return filepath.Join(parent, filepath.Base(path)), err
}

// Apply writes the changes, each by a rename. After a failure, planning again
// gives those that remain.
func (p Plan) Apply() error {
	for _, c := range p {
		if err := c.apply(); err != nil {
			return fmt.Errorf("cannot %s %s: %w", c.Action, c.Path, err)
		}
	}
	return nil
}

func (c *Change) apply() error {
	dir := filepath.Dir(c.target)
	if c.Action == Delete {
		if err := os.Remove(c.target); err != nil {
			return err
		}
		// Remove refuses a folder that holds anything else.
		for dir != c.root && os.Remove(dir) == nil {
			dir = filepath.Dir(dir)
		}
		return nil
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	return maybe.WriteFile(c.target, []byte(c.After), c.mode)
}
