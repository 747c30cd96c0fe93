package worktree

import (
	"cmp"
	"context"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/agent/project"
	"github.com/leasefence/leasefence/internal/guard/git/gitcmd"
)

// remoteLimit bounds each call to the remote. What it does not answer in time is
// judged by what this clone has fetched.
const remoteLimit = 5 * time.Second

// Refresh learns where the remote's branches are, and brings in the commits of the
// default branch, of this one and of those named. It moves no ref, since that would
// disarm a person's --force-with-lease.
func (t *Tree) Refresh(ctx context.Context, branches ...string) {
	branches = append(branches, t.Tips(ctx).Default, t.Branch())
	git := t.Git
	git.Hurried = true
	if t.Listed == nil && !t.asked {
		t.asked = true
		limited, cancel := context.WithTimeout(ctx, remoteLimit)
		defer cancel()
		if out, err := git.Run(limited, "ls-remote", "--heads", "--", t.project.Remote); err == nil {
			t.Listed = gitcmd.Refs(out)
		}
	}
	if wanted := t.missing(ctx, branches); len(wanted) > 0 {
		limited, cancel := context.WithTimeout(ctx, remoteLimit)
		defer cancel()
		_ = git.Fetch(limited, t.project.Remote, wanted)
		t.missing(ctx, branches)
	}
}

// missing returns the listed tips of branches that this clone does not have.
func (t *Tree) missing(ctx context.Context, branches []string) (tips []string) {
	for _, branch := range branches {
		if tip := t.Listed[heads+branch]; tip != "" && !t.present[tip] && !slices.Contains(tips, tip) {
			tips = append(tips, tip)
		}
	}
	if len(tips) > 0 {
		found, _ := t.Git.Feed(ctx, strings.Join(tips, "\n")+"\n", "cat-file", "--batch-check=%(objectname)")
		for line := range strings.SplitSeq(found, "\n") {
			t.present[line] = true
		}
	}
	return slices.DeleteFunc(tips, func(tip string) bool { return t.present[tip] })
}

// listedTip returns a branch's tip as the remote has it, if this clone is known to have that.
func (t *Tree) listedTip(branch string) string {
	if tip := t.Listed[heads+branch]; t.present[tip] {
		return tip
	}
	return ""
}

// Newest returns the default branch's tip as the remote has it now or, if that cannot be brought in, as it was fetched.
func (t *Tree) Newest(ctx context.Context) string {
	t.Refresh(ctx)
	return cmp.Or(t.listedTip(t.Tips(ctx).Default), t.Tips(ctx).Base)
}

// Gone returns the branches of changes, oldest first, that no longer exist: not on the
// remote and, unless they were last pushed, not where they were worked on either.
// Nothing is gone unless the remote has been listed.
func (t *Tree) Gone(ctx context.Context, changes []api.Change) (gone []string) {
	judged := map[string]bool{"": true}
	for _, change := range slices.Backward(changes) {
		w := change.Work
		if t.Listed == nil || judged[w.Branch] || t.Listed[heads+w.Branch] != "" {
			continue
		}
		judged[w.Branch] = true
		if w.Action == api.ActionPush || w.Tree == "" || t.abandoned(ctx, w) {
			gone = append(gone, w.Branch)
		}
	}
	return gone
}

func (t *Tree) abandoned(ctx context.Context, w api.Work) bool {
	root, here := Local(w.Tree)
	if !here {
		return false
	}
	_, gitDir, _ := project.GitDirs(root)
	git := gitcmd.Git{Dir: root, Options: []string{"--git-dir", gitDir}}
	if _, err := os.Stat(root); err != nil {
		// A work tree that was removed may have left its branch in this clone.
		git = t.Git
	} else if current, _ := git.Run(ctx, "symbolic-ref", "--quiet", "HEAD"); current == heads+w.Branch {
		return false
	}
	_, err := git.Run(ctx, "show-ref", "--quiet", "--verify", heads+w.Branch)
	return gitcmd.ExitedWith(err, 1)
}
