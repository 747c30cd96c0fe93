package worktree

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/leasefence/leasefence/internal/disk"
)

// Every hook asks git the same questions, and starting it costs more than all else that
// a hook does. So an answer is kept for as long as what it depends on stays as it is.

// cacheName is the folder for that among git's. It is private, unlike the one that the clone's users share.
const cacheName = "leasefence-cache"

// answer is one of git's, under the digest of all that it depends on.
type answer struct {
	Key  string
	Text []byte
}

// recall is Feed for a command that depends only on the refs.
func (t *Tree) recall(ctx context.Context, input string, args ...string) (string, error) {
	return t.recallFiles(ctx, func(string) string { return "none" }, input, args...)
}

// recallFiles is for one that depends on files too. Stamp gives that of the files on which
// an answer rests. Git is asked whenever it, or that of the refs, is empty.
func (t *Tree) recallFiles(ctx context.Context, stamp func(text string) string, input string, args ...string) (string, error) {
	// This comes first, so that a ref which moves meanwhile ends the answer.
	refs := t.refsStamp()
	question := sha256.Sum256(fmt.Appendf(nil, "%q", []any{t.gitDir, os.Getenv("GIT_DIR"), os.Getenv("GIT_INDEX_FILE"), input, args}))
	key := func(text string) string {
		if files := stamp(text); files != "" && refs != "" {
			return fmt.Sprintf("%x", sha256.Sum256(fmt.Append(question[:], files, refs)))
		}
		return ""
	}
	// Questions share 256 files, so that none has to be cleared away.
	path := filepath.Join(t.commonDir, cacheName, fmt.Sprintf("%02x", question[0]))
	if kept := (answer{}); disk.Load(path, &kept) == nil && kept.Key != "" && kept.Key == key(string(kept.Text)) {
		return string(kept.Text), nil
	}
	text, err := t.Git.Feed(ctx, input, args...)
	if fresh := (answer{key(text), []byte(text)}); err == nil && fresh.Key != "" && len(text) < 1<<17 {
		_ = disk.Note(path, fresh)
	}
	return text, err
}

// stampRefs goes by folders, since git moves a ref by renaming a file into one.
func (t *Tree) stampRefs() string {
	var paths []string
	for _, name := range []string{"HEAD", "logs/HEAD", "reftable", "packed-refs", "shallow", "config"} {
		paths = append(paths, filepath.Join(t.gitDir, name), filepath.Join(t.commonDir, name))
	}
	for _, top := range []string{heads, "refs/remotes"} {
		_ = filepath.WalkDir(filepath.Join(t.commonDir, top), func(path string, entry fs.DirEntry, _ error) error {
			if entry != nil && entry.IsDir() {
				paths = append(paths, path)
			}
			return nil
		})
	}
	return settledStamp(paths...)
}

// settledStamp has the sizes and times of files. It is empty if one is so new that a further
// change could get the same time: within a tick of the kernel's clock, or of a coarser disk's.
func settledStamp(paths ...string) string {
	stamp := []byte("files")
	for _, path := range paths {
		info, err := os.Stat(path)
		if stamp = append(stamp, ';'); err != nil {
			continue
		}
		tick := 20 * time.Millisecond
		if info.ModTime().Nanosecond() == 0 {
			tick = 2 * time.Second
		}
		if time.Since(info.ModTime()).Abs() < tick {
			return ""
		}
		stamp = fmt.Append(stamp, info.Size(), info.ModTime().UnixNano())
	}
	return string(stamp)
}
