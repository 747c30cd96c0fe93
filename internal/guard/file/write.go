package file

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"time"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/disk"
	"github.com/leasefence/leasefence/internal/guard"
)

const (
	draftPrefix = ".leasefence-"
	draftSuffix = ".tmp"
	// draftLife is how long a draft lies untouched before it counts as a killed
	// writer's.
	draftLife = time.Hour
	modeBits  = fs.ModePerm | fs.ModeSetuid | fs.ModeSetgid | fs.ModeSticky
)

// Content identifies what a file holds. The zero value is no file.
type Content struct {
	SHA256 string `json:"sha256"`
	Size   int64  `json:"size"`
}

// Copy streams the file at name, a slash path under root, to w. If there is no
// such file, it returns the zero Content and no error.
func Copy(w io.Writer, root, name string) (Content, error) {
	tree, err := os.OpenRoot(root)
	if err != nil {
		return Content{}, err
	}
	defer func() { _ = tree.Close() }()
	content, _, err := copyFrom(w, tree, name)
	return content, err
}

func copyFrom(w io.Writer, tree *os.Root, name string) (Content, fs.FileInfo, error) {
	info, err := regular(tree, name)
	if info == nil {
		return Content{}, nil, err
	}
	file, err := tree.Open(name)
	if err != nil {
		return Content{}, nil, err
	}
	defer func() { _ = file.Close() }()
	content, err := stream(w, file)
	return content, info, err
}

// regular returns nil if there is no file. Opening a pipe would wait for ever.
func regular(tree *os.Root, name string) (fs.FileInfo, error) {
	switch info, err := tree.Stat(name); {
	case errors.Is(err, fs.ErrNotExist):
		return nil, nil
	case err != nil:
		return nil, err
	case info.IsDir():
		return nil, api.Invalidf("path", "%q is a folder", name)
	case !info.Mode().IsRegular():
		return nil, api.Invalidf("path", "%q is not a regular file", name)
	default:
		return info, nil
	}
}

func stream(w io.Writer, r io.Reader) (Content, error) {
	hash := sha256.New()
	size, err := io.Copy(io.MultiWriter(hash, w), r)
	return Content{SHA256: hex.EncodeToString(hash.Sum(nil)), Size: size}, err
}

// Draft is a file's next content, on disk beside it. It is made before any lock
// or lease is taken, so that a slow source holds up nobody.
type Draft struct {
	Content
	guard Guard
	tree  *os.Root
	file  *os.File
	// name is the target and temp the draft, both from the root.
	name, temp string
}

// Draft streams r into a draft of the file at name, a slash path under the root
// with links resolved. The caller must Close it.
func (g Guard) Draft(name string, r io.Reader) (*Draft, error) {
	for segment := range strings.SplitSeq(g.Resource.Key, "/") {
		if segment == Folder || segment == ".git" {
			return nil, api.Invalidf("path", "%q is in %s, which is not for guarded writes", name, segment)
		}
	}
	tree, err := os.OpenRoot(g.Root)
	if err != nil {
		return nil, err
	}
	d := &Draft{guard: g, tree: tree, name: name}
	if err := d.fill(r); err != nil {
		d.Close()
		return nil, err
	}
	return d, nil
}

func (d *Draft) fill(r io.Reader) error {
	old, err := regular(d.tree, d.name)
	if err != nil {
		return err
	}
	mode := fs.FileMode(0o666)
	if old != nil {
		mode = old.Mode().Perm()
	}
	// Missing folders are made only once the write is allowed.
	dir := path.Dir(d.name)
	for ; dir != "."; dir = path.Dir(dir) {
		if _, err := d.tree.Stat(dir); err == nil {
			break
		}
	}
	d.sweep(dir)
	temp := path.Join(dir, draftPrefix+rand.Text()+draftSuffix)
	if d.file, err = d.tree.OpenFile(temp, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode); err != nil {
		return fmt.Errorf("writing %q: %w", d.name, err)
	}
	d.temp = temp
	if d.Content, err = stream(d.file, r); err == nil && old != nil {
		err = d.keepMode(old)
	}
	if err == nil {
		err = d.file.Sync()
	}
	if err != nil {
		return fmt.Errorf("writing %q, which is unchanged: %w", d.name, err)
	}
	return nil
}

func (d *Draft) keepMode(old fs.FileInfo) error {
	keepOwner(d.file, old)
	if err := keepAttributes(d.file, filepath.Join(d.guard.Root, d.name)); err != nil {
		return err
	}
	return d.file.Chmod(old.Mode() & modeBits)
}

func isDraft(name string) bool {
	return strings.HasPrefix(name, draftPrefix) && strings.HasSuffix(name, draftSuffix)
}

// sweep removes the drafts that killed writers left in a folder.
func (d *Draft) sweep(dir string) {
	folder, err := d.tree.Open(dir)
	if err != nil {
		return
	}
	defer func() { _ = folder.Close() }()
	names, _ := folder.Readdirnames(-1)
	for _, name := range names {
		if !isDraft(name) {
			continue
		}
		if info, err := d.tree.Lstat(path.Join(dir, name)); err == nil && time.Since(info.ModTime()) > draftLife {
			_ = d.tree.Remove(path.Join(dir, name))
		}
	}
}

// Commit puts the draft in the file's place, if no higher token has reached the
// file and its hash is the one expected. An empty hash stands for no file.
func (d *Draft) Commit(ctx context.Context, fence guard.Fence, expected string) error {
	return d.guard.fenced(ctx, fence, func() error {
		now, old, err := copyFrom(io.Discard, d.tree, d.name)
		if err != nil {
			return err
		}
		if err := d.guard.Unchanged(d.name, fence.Token, now.SHA256, expected); err != nil {
			return err
		}
		if old == nil {
			return d.create(fence)
		}
		if old.Mode().Perm()&0o222 == 0 {
			// A rename needs no permission on the file that it replaces.
			return fmt.Errorf("%q is read-only, and was left as it is", d.name)
		}
		if err := errors.Join(d.keepMode(old), d.file.Close()); err != nil {
			return err
		}
		if err := d.tree.Rename(d.temp, d.name); err != nil {
			return err
		}
		return d.sync()
	})
}

// create links rather than renames, so that it cannot replace a file that an
// editor made since the check.
func (d *Draft) create(fence guard.Fence) error {
	if err := errors.Join(d.file.Close(), d.tree.MkdirAll(path.Dir(d.name), 0o777)); err != nil {
		return err
	}
	err := d.tree.Link(d.temp, d.name)
	if errors.Is(err, fs.ErrExist) {
		return d.guard.changed(d.name, fence.Token, "It was created just now.")
	}
	if err != nil {
		// Some file systems have no hard links.
		if err := d.tree.Rename(d.temp, d.name); err != nil {
			return err
		}
	}
	return d.sync()
}

// sync covers the file's folder, and those made on the way to it.
func (d *Draft) sync() error {
	for dir := path.Dir(d.name); ; dir = path.Dir(dir) {
		if err := disk.Sync(filepath.Join(d.guard.Root, dir)); err != nil {
			return fmt.Errorf("%q was written, but may not outlast a power cut: %w", d.name, err)
		}
		if dir == path.Dir(d.temp) {
			return nil
		}
	}
}

// Close removes what is left of the draft.
func (d *Draft) Close() {
	if d.temp != "" {
		_ = d.file.Close()
		_ = d.tree.Remove(d.temp)
	}
	_ = d.tree.Close()
}
