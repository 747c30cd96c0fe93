package worktree

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/disk"
)

// branch is one of this clone's or of the remote's.
type branch struct {
	name, tip string
	remote    bool
}

// branches returns all but those that were deleted on the remote. If that has been listed, it
// brings in those that have moved, and one that cannot be had stays as it was fetched.
func (t *Tree) branches(ctx context.Context) (all []branch) {
	out, _ := t.recall(ctx, "", "for-each-ref", "--format=%(refname) %(objectname) %(upstream)", heads, t.tracking())
	tips, published := map[string]string{}, map[string]bool{}
	for line := range strings.Lines(out) {
		fields := append(strings.Fields(line), "")
		if name, isLocal := strings.CutPrefix(fields[0], heads); isLocal {
			all, published[name] = append(all, branch{name: name, tip: fields[1]}), fields[2] == t.tracking()+name
		} else if name := strings.TrimPrefix(fields[0], t.tracking()); name != "HEAD" {
			tips[name], t.present[fields[1]] = fields[1], true
		}
	}
	names := slices.Sorted(maps.Keys(tips))
	if t.Listed != nil {
		names = nil
		for _, ref := range slices.Sorted(maps.Keys(t.Listed)) {
			if name, isBranch := strings.CutPrefix(ref, heads); isBranch {
				names = append(names, name)
			}
		}
	}
	// A clone that lacks more than these was made so on purpose, or is too old to catch up in passing.
	const maxFetched = 64
	if lacks := len(t.missing(ctx, names)); lacks > 0 && lacks <= maxFetched {
		t.Refresh(ctx, names...)
	}
	all = slices.DeleteFunc(all, func(b branch) bool { return published[b.name] && !slices.Contains(names, b.name) })
	for _, name := range names {
		all = append(all, branch{name, cmp.Or(t.listedTip(name), tips[name]), true})
	}
	return all
}

// Branched is what the other branches add to a folder.
type Branched struct {
	// Base is the default branch's newest commit that is here.
	Base    string
	Changes []api.Change
	// Current has the remote's branches that were read as they are now.
	Current map[string]bool
}

// Branched reads the branches. What git cannot tell is left out.
func (t *Tree) Branched(ctx context.Context, folder string) Branched {
	tips := t.Tips(ctx)
	if tips.Base == "" {
		return Branched{}
	}
	all, own := t.branches(ctx), t.Branch()
	found := Branched{Base: cmp.Or(t.listedTip(tips.Default), tips.Base), Current: map[string]bool{}}
	for _, b := range all {
		found.Current[b.name] = b.name != own && t.listedTip(b.name) != ""
	}
	all = slices.DeleteFunc(all, func(b branch) bool { return b.tip == "" || b.tip == found.Base || b.name == own })
	if len(all) > 0 {
		found.Changes = t.added(ctx, folder, found.Base, tips.Head, all)
	}
	return found
}

// ancestry has the commits that the default branch lacks.
type ancestry map[string]ancestor

type ancestor struct {
	author, time string
	parents      []string
}

// from returns those that lead to a tip, and the default branch's commits that they start from.
func (a ancestry) from(tip string) (commits map[string]bool, starts []string) {
	commits = map[string]bool{}
	for queue := []string{tip}; len(queue) > 0; queue = queue[1:] {
		if c, unmerged := a[queue[0]]; !unmerged && !slices.Contains(starts, queue[0]) {
			starts = append(starts, queue[0])
		} else if unmerged && !commits[queue[0]] {
			commits[queue[0]], queue = true, append(queue, c.parents...)
		}
	}
	return commits, starts
}

// added returns the files that each branch has added since it left base, unless head has that branch.
func (t *Tree) added(ctx context.Context, folder, base, head string, branches []branch) (changes []api.Change) {
	var asked strings.Builder
	for _, b := range append(slices.Clip(branches), branch{tip: cmp.Or(head, base)}) {
		asked.WriteString(b.tip + "\n")
	}
	out, _ := t.recall(ctx, asked.String()+"^"+base+"\n", "rev-list", "--stdin", "--format=%an%x00%ct%x00%H %P")
	graph := ancestry{}
	for line := range strings.Lines(out) {
		if fields := strings.Split(line, "\x00"); len(fields) == 3 {
			ids := strings.Fields(fields[2])
			graph[ids[0]] = ancestor{fields[0], fields[1], ids[1:]}
		}
	}
	own, _ := graph.from(head)
	branches = slices.DeleteFunc(branches, func(b branch) bool { return graph[b.tip].time == "" || own[b.tip] })
	files := t.filesAdded(ctx, folder, graph, branches)
	for _, b := range branches {
		c := api.Change{Holder: graph[b.tip].author, At: unix(graph[b.tip].time), Work: api.Work{Branch: b.name, Commit: b.tip, Files: files[b.tip]}}
		if b.remote {
			c.Work.Action = api.ActionPush
		}
		changes = append(changes, c)
	}
	return changes
}

// filesAdded answers by tip. Git has to read a large folder whole for each, so the answers are kept.
func (t *Tree) filesAdded(ctx context.Context, folder string, graph ancestry, branches []branch) map[string][]api.File {
	path := filepath.Join(t.commonDir, cacheName, fmt.Sprintf("added-%.8x", sha256.Sum256([]byte(t.Prefix+folder))))
	var kept struct{ Files map[string][]api.File }
	_ = disk.Load(path, &kept)
	files := map[string][]api.File{}
	var asked strings.Builder
	for _, b := range branches {
		if _, done := files[b.tip]; done {
			continue
		}
		known, isKept := kept.Files[b.tip]
		if files[b.tip] = known; isKept {
			continue
		}
		if _, starts := graph.from(b.tip); len(starts) > 0 {
			asked.WriteString(b.tip + " " + strings.Join(starts, " ") + "\n")
		}
	}
	if asked.Len() == 0 {
		return files
	}
	// With the starts given as its parents, -c lists the files that a tip has and none of them has.
	out, err := t.Git.Feed(ctx, asked.String(), "diff-tree", "--stdin", "-r", "-c", "--raw", "-z", "--", ":(literal)"+t.Prefix+folder)
	if err != nil {
		return files
	}
	tip := ""
	for fields := strings.Split(out, "\x00"); len(fields) > 1; fields = fields[1:] {
		if !strings.HasPrefix(fields[0], ":") {
			tip = fields[0]
			continue
		}
		entry := strings.Fields(fields[0])
		if fields = fields[1:]; strings.Trim(entry[len(entry)-1], "A") == "" {
			files[tip] = append(files[tip], api.File{Path: strings.TrimPrefix(fields[0], t.Prefix), Blob: entry[len(entry)-2]})
		}
	}
	kept.Files = files
	_ = disk.Note(path, kept)
	return files
}
