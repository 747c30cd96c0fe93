package worktree

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/disk"
	"github.com/leasefence/leasefence/internal/holder"
)

// modTime returns when a file was last written, or zero if there is none.
func modTime(path string) time.Time {
	if info, err := os.Lstat(path); err == nil {
		return info.ModTime()
	}
	return time.Time{}
}

// Contents returns files as they are now. What git cannot name gets an id of its own.
func (t *Tree) Contents(ctx context.Context, paths []string) (map[string]holder.Content, error) {
	now := make(map[string]holder.Content, len(paths))
	var hashed, files, lines []string
	for _, path := range paths {
		info, err := os.Lstat(t.abs(path))
		if now[path] = (holder.Content{}); err != nil {
			continue
		}
		sum := sha256.Sum256(fmt.Append(nil, info.Size(), info.ModTime().UnixNano()))
		now[path] = holder.Content{Blob: fmt.Sprintf("%x", sum[:20]), Since: info.ModTime()}
		if t.Tracked() && info.Mode().IsRegular() && !strings.ContainsAny(path, "\r\n") {
			hashed, files, lines = append(hashed, path), append(files, t.abs(path)), append(lines, "./"+t.Prefix+path+"\n")
		}
	}
	if len(hashed) == 0 {
		return now, nil
	}
	// Git stops at a file that has just gone, or cannot be read. The rest keep their own ids.
	stamp := settledStamp(files...)
	out, _ := t.recallFiles(ctx, func(string) string { return stamp }, strings.Join(lines, ""), "hash-object", "--stdin-paths")
	for i, id := range strings.Fields(out) {
		now[hashed[i]] = holder.Content{Blob: id, Since: now[hashed[i]].Since}
	}
	return now, ctx.Err()
}

// maxStamped bounds the files that a stamp looks at.
const maxStamped = 50_000

// Stamp changes whenever a file at or under paths does. It reads none. It is NoStamp if
// there are none, and empty if there are too many to tell.
func (t *Tree) Stamp(ctx context.Context, paths ...string) string {
	var sum uint64
	var line []byte
	var visit func(dir string, info fs.FileInfo)
	count := 0
	visit = func(dir string, info fs.FileInfo) {
		switch count++; {
		case count > maxStamped, litter(info.Name()):
		case !info.IsDir():
			// A sum needs no order.
			line = binary.AppendVarint(append(append(line[:0], dir...), info.Name()...), info.Size())
			hash := sha256.Sum256(binary.AppendVarint(line, info.ModTime().UnixNano()))
			sum += binary.BigEndian.Uint64(hash[:])
		default:
			dir = filepath.Join(dir, info.Name())
			below, _ := disk.List(ctx, dir)
			for _, info := range below {
				visit(dir, info)
			}
		}
	}
	for _, top := range paths {
		if info, err := os.Lstat(t.abs(top)); err == nil {
			visit(filepath.Dir(t.abs(top)), info)
		}
	}
	if count > maxStamped {
		return ""
	}
	return strconv.FormatUint(sum, 16)
}

// NoStamp is the Stamp of no file.
const NoStamp = "0"

// Matches returns where a resource's files are: its own name, and each file that its
// patterns match now.
func (t *Tree) Matches(ctx context.Context, r api.Resource) []string {
	paths := []string{r.Name}
	if t.Tracked() && len(t.project.Paths(r)) > 0 {
		out, _ := t.Git.Run(ctx, append([]string{"ls-files", "-z", "--cached", "--others", "--exclude-standard"}, t.Pathspecs(r)...)...)
		for name := range strings.SplitSeq(out, "\x00") {
			if path, inside := strings.CutPrefix(name, t.Prefix); inside && t.Within(r, path) {
				paths = append(paths, path)
			}
		}
	}
	return paths
}

// Text returns a short text file as another holder's change left it, if this clone
// has that text or the other's work tree on this machine still does. The id is
// compared first, so that a report cannot name just any file to be shown.
func (t *Tree) Text(ctx context.Context, work api.Work, f api.File, limit int) (string, bool) {
	if !t.Tracked() || f.Blob == "" || strings.Trim(f.Blob, "0123456789abcdef") != "" {
		return "", false
	}
	var text string
	root, here := Local(work.Tree)
	if size, err := t.recall(ctx, "", "cat-file", "-s", f.Blob); err == nil {
		if n, _ := strconv.Atoi(size); n <= limit {
			text, _ = t.recall(ctx, "", "cat-file", "blob", f.Blob)
		}
	} else if path := filepath.Join(root, f.Path); here {
		if info, err := os.Lstat(path); err == nil && info.Mode().IsRegular() && info.Size() <= int64(limit) {
			content, _ := os.ReadFile(path)
			if id, _ := t.Git.Feed(ctx, string(content), "hash-object", "--stdin", "--path", t.Prefix+f.Path); id == f.Blob {
				text = string(content)
			}
		}
	}
	return text, text != "" && utf8.ValidString(text) && !strings.Contains(text, "\x00")
}
