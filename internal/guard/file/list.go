package file

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/leasefence/leasefence/internal/disk"
	"github.com/leasefence/leasefence/internal/guard"
)

// Bounds that keep a listing quick.
const (
	// manyFiles is the size from which a folder is listed without what git ignores.
	manyFiles = 5000
	maxFiles  = 100_000
	maxHashed = 1 << 20
	// Of more than maxRead files, those that were last written over settled ago are not read.
	maxRead = 500
	settled = 2 * time.Second
)

// withoutIgnored is the value of listedKey in such a listing.
const withoutIgnored = "without ignored"

// list stamps each file at or under top. A folder that was once listed without
// its ignored files stays so, or they would all seem to have been added.
func list(ctx context.Context, tree *os.Root, top string, since guard.Version, ignored func() pathSet) (stamps guard.Version, truncated bool, err error) {
	stamps = guard.Version{listedKey: ""}
	var files map[string]fs.FileInfo
	if truncated = since[listedKey] == withoutIgnored; !truncated {
		files, truncated, err = walk(ctx, tree, top, nil, manyFiles)
	}
	if truncated && err == nil {
		if len(ignored()) > 0 {
			stamps[listedKey] = withoutIgnored
		}
		files, truncated, err = walk(ctx, tree, top, ignored(), maxFiles)
	}
	if err != nil {
		return nil, false, err
	}
	for name, info := range files {
		if err := ctx.Err(); err != nil {
			return nil, false, err
		}
		key := strings.ToValidUTF8(name, "?")
		hashed := len(files) <= maxRead || time.Since(info.ModTime()) < settled
		if was := since[key]; was != "" && (!hashed || was == stamp(tree, name, info, false)) {
			// A file keeps its kind of stamp, or it would seem to have changed.
			hashed = !strings.Contains(was, "@")
		}
		stamps[key] = stamp(tree, name, info, hashed)
	}
	return stamps, truncated, nil
}

// walk finds up to limit files, and the folders that it cannot read. It follows no link.
func walk(ctx context.Context, tree *os.Root, top string, skipped pathSet, limit int) (files map[string]fs.FileInfo, truncated bool, err error) {
	files = map[string]fs.FileInfo{}
	var visit func(name string, info fs.FileInfo) error
	visit = func(name string, info fs.FileInfo) error {
		if info.IsDir() {
			below, err := disk.List(ctx, filepath.Join(tree.Name(), name))
			for _, info := range below {
				base := info.Name()
				own := isDraft(base) || (info.IsDir() && (base == ".git" || base == Folder))
				if !own && !truncated && !skipped[name+"/"+base] && ctx.Err() == nil {
					_ = visit(name+"/"+base, info)
				}
			}
			if err == nil || name == top || errors.Is(err, fs.ErrNotExist) {
				return err
			}
		}
		if truncated = len(files) == limit; !truncated {
			files[name] = info
		}
		return nil
	}
	info, err := tree.Lstat(top)
	if err == nil {
		err = visit(top, info)
	}
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		err = nil
	}
	return files, truncated, cmp.Or(err, ctx.Err())
}

// stamp changes when the file does. It informs the reader, and guards no write.
func stamp(tree *os.Root, name string, info fs.FileInfo, hashed bool) string {
	const digits = 16
	if info.IsDir() {
		return "unreadable"
	}
	if hashed && info.Mode().IsRegular() && info.Size() <= maxHashed {
		if content, found, err := copyFrom(io.Discard, tree, name); err == nil && found != nil {
			return content.SHA256[:digits]
		}
	}
	return strconv.FormatInt(info.Size(), 10) + "@" + strconv.FormatInt(info.ModTime().UnixNano(), 10)
}

// pathSet has files and folders, by their paths from the root.
type pathSet map[string]bool

func (s pathSet) covers(name string) bool {
	for ; name != path.Dir(name); name = path.Dir(name) {
		if s[name] {
			return true
		}
	}
	return false
}

// ignoredUnder asks git what it ignores inside the folder top. Where there is no
// git or no repository, nothing is ignored.
func ignoredUnder(ctx context.Context, root, top string) pathSet {
	cmd := exec.CommandContext(ctx, "git", "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
	cmd.Dir = filepath.Join(root, top)
	output, _ := cmd.Output()
	ignored := pathSet{}
	for name := range strings.SplitSeq(string(output), "\x00") {
		if name = path.Join(top, name); strings.HasPrefix(name, top+"/") {
			ignored[name] = true
		}
	}
	return ignored
}
