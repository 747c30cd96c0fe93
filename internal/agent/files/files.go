// Package files reads and writes single files through the file guard, for a holder.
package files

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/agent"
	"github.com/leasefence/leasefence/internal/guard"
	"github.com/leasefence/leasefence/internal/guard/file"
	"github.com/leasefence/leasefence/internal/holder"
	"github.com/leasefence/leasefence/internal/text"
)

var hashPattern = text.Pattern(`^[0-9a-f]{64}$`)

// Result is a file as it was read or written.
type Result struct {
	// Path is from the project's root, with links resolved.
	Path string `json:"path"`
	file.Content
	// Token is that of a write.
	Token api.Token `json:"token,omitzero"`
}

// Read streams a file to w and remembers its hash. It makes no request. If
// there is no such file, it remembers that, and the error is fs.ErrNotExist.
func Read(a *agent.Agent, path string, w io.Writer) (Result, error) {
	c, err := file.Open(a.Project, path)
	if err != nil {
		return Result{}, err
	}
	found, err := file.Copy(w, a.Project.Root, c.Path)
	if err == nil {
		err = a.Remember(c.Target(), file.VersionOf(found.SHA256), holder.Printed)
	}
	if err == nil && found.SHA256 == "" {
		err = fmt.Errorf("%q: %w; a write would create it", c.Path, fs.ErrNotExist)
	}
	return Result{Path: c.Path, Content: found}, err
}

// Remember notes that the holder has met a file as it is now, or is not.
func Remember(a *agent.Agent, path string, how holder.Evidence) error {
	c, now, err := hash(a, path)
	if err != nil {
		return err
	}
	return a.Remember(c.Target(), file.VersionOf(now), how)
}

// Check is FENCED if a file is not as the holder last saw it. A file that it
// never saw passes. It takes no lock, so it only warns.
func Check(a *agent.Agent, path string) error {
	c, now, err := hash(a, path)
	if err != nil {
		return err
	}
	last, err := a.LastRead(c.Target())
	if err != nil || !last.Differs(file.VersionOf(now)) {
		return err
	}
	return c.Unchanged(c.Path, 0, now, cmp.Or(file.HashOf(last.Guessed), file.HashOf(last.Version)))
}

func hash(a *agent.Agent, path string) (file.One, string, error) {
	c, err := file.Open(a.Project, path)
	if err != nil {
		return c, "", err
	}
	found, err := file.Copy(io.Discard, c.Root, c.Path)
	return c, found.SHA256, err
}

// Write replaces a file with what r holds, if its hash is still expect or,
// with no expect, what the holder last read. It creates a file only if there is
// none. With no covering lease, it takes one for just this write.
func Write(ctx context.Context, a *agent.Agent, path string, r io.Reader, expect string) (Result, error) {
	if expect = strings.ToLower(strings.TrimSpace(expect)); expect != "" && !hashPattern().MatchString(expect) {
		return Result{}, api.Invalidf("expect", "%.80q is not a SHA-256 of 64 hex digits", expect)
	}
	if path != "" && os.IsPathSeparator(path[len(path)-1]) {
		return Result{}, api.Invalidf("path", "%q names a folder; add the file's name", path)
	}
	c, err := file.Open(a.Project, path)
	if err != nil {
		return Result{}, err
	}
	draft, err := c.Draft(c.Path, r)
	if err != nil {
		return Result{}, err
	}
	defer draft.Close()
	detail := fmt.Sprintf("%s (%d bytes)", c.Path, draft.Size)
	// A writer killed after its rename finds the file changed, and reads it once.
	token, err := a.Write(ctx, agent.WriteRequest{
		Target: c.Target(), Alone: true, Detail: "write " + detail,
		Doomed: func(last guard.Version) error { return c.Still(cmp.Or(expect, file.HashOf(last))) },
		Do: func(ctx context.Context, at *agent.Attempt) (agent.Outcome, error) {
			if err := draft.Commit(ctx, at.Fence, cmp.Or(expect, file.HashOf(at.Last))); err != nil {
				return agent.Outcome{}, err
			}
			return agent.Outcome{Version: file.VersionOf(draft.SHA256), Detail: "wrote " + detail}, nil
		},
	})
	return Result{Path: c.Path, Content: draft.Content, Token: token}, err
}
