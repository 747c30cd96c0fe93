// Package forward tells whether a checkout has a commit, for resources that may
// only move forward. It asks git, and fetches what a shallow or old clone lacks
// without moving any ref. It imports only gitcmd from this module.
package forward

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/leasefence/leasefence/internal/guard/git/gitcmd"
)

// fetchLimit bounds one talk with the remote.
const fetchLimit = 2 * time.Minute

// Checkout is a work tree, as it is now.
type Checkout struct {
	Head string

	git    gitcmd.Git
	remote string
}

// Open fails for a folder that has no commit.
func Open(ctx context.Context, dir, remote string) (Checkout, error) {
	c := Checkout{git: gitcmd.Git{Dir: dir}, remote: remote}
	head, err := c.git.Run(ctx, "rev-parse", "--verify", "HEAD^{commit}")
	c.Head = head
	return c, err
}

// Dirty reports whether a tracked file differs from Head.
func (c Checkout) Dirty(ctx context.Context) bool {
	git := c.git
	git.Options = []string{"--no-optional-locks"}
	changed, _ := git.Run(ctx, "status", "--porcelain", "--untracked-files=no")
	return changed != ""
}

// Subject returns a commit's, or nothing if this clone does not have it.
func (c Checkout) Subject(ctx context.Context, commit string) string {
	subject, _ := c.git.Run(ctx, "log", "-1", "--no-show-signature", "--format=%s", commit, "--")
	return subject
}

// Has reports whether the checkout has a commit, or all that it changed, as after a
// rebase or a squash. It fails only if it is too shallow to tell.
func (c Checkout) Has(ctx context.Context, commit string) (bool, error) {
	if c.descends(ctx, c.Head, commit) {
		return true, nil
	}
	if !c.knows(ctx, commit) {
		// It may never have been pushed, and then this checkout does lack it.
		_ = c.fetch(ctx, []string{commit})
	}
	for _, deeper := range []string{"--deepen=100", "--unshallow"} {
		if c.descends(ctx, commit, c.Head) {
			return false, nil
		}
		if shallow, _ := c.git.Run(ctx, "rev-parse", "--is-shallow-repository"); shallow != "true" {
			break
		}
		// Head may be a merge that was made here, but the ends of its history came from the remote.
		ends, err := c.git.Run(ctx, "rev-list", "--max-parents=0", c.Head)
		if err == nil {
			err = c.fetch(ctx, strings.Fields(ends), deeper)
		}
		if err != nil {
			return false, fmt.Errorf("this clone is shallow, and more of it could not be fetched: %w", err)
		}
		if c.descends(ctx, c.Head, commit) {
			return true, nil
		}
	}
	return c.absorbed(ctx, commit), nil
}

// absorbed reports whether a commit on a side branch has changes, and merging it
// would add none.
func (c Checkout) absorbed(ctx context.Context, commit string) bool {
	_, same := c.git.Run(ctx, "diff", "--quiet", "--no-ext-diff", c.Head+"..."+commit, "--")
	if !gitcmd.ExitedWith(same, 1) {
		return false
	}
	merged, err := c.git.Run(ctx, "merge-tree", "--write-tree", c.Head, commit)
	tree, _ := c.git.Run(ctx, "rev-parse", c.Head+"^{tree}")
	return err == nil && merged == tree
}

// Outdated returns a commit of the remote's default branch that is older than age
// and comes after Head, if there is one.
func (c Checkout) Outdated(ctx context.Context, age time.Duration) string {
	limited, cancel := context.WithTimeout(ctx, fetchLimit)
	defer cancel()
	listing, _ := c.git.Run(limited, "ls-remote", c.remote, "HEAD")
	tip := gitcmd.Refs(listing)["HEAD"]
	if tip == "" || (!c.knows(ctx, tip) && c.fetch(ctx, []string{tip}) != nil) {
		tip = "refs/remotes/" + c.remote + "/HEAD"
	}
	old, _ := c.git.Run(ctx, "rev-list", "-1", "--first-parent", fmt.Sprint("--min-age=", time.Now().Add(-age).Unix()), tip, "--")
	if old == "" || old == c.Head || !c.descends(ctx, old, c.Head) {
		return ""
	}
	return old
}

func (c Checkout) knows(ctx context.Context, commit string) bool {
	_, err := c.git.Run(ctx, "cat-file", "-e", commit+"^{commit}")
	return err == nil
}

func (c Checkout) descends(ctx context.Context, commit, ancestor string) bool {
	_, err := c.git.Run(ctx, "merge-base", "--is-ancestor", ancestor, commit)
	return err == nil
}

func (c Checkout) fetch(ctx context.Context, wanted []string, flags ...string) error {
	ctx, cancel := context.WithTimeout(ctx, fetchLimit)
	defer cancel()
	return c.git.Fetch(ctx, c.remote, wanted, flags...)
}
