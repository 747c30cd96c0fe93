package git

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/leasefence/leasefence/internal/guard/git/fenceref"
)

// How far back a push is compared with others' commits, and from how many points in
// it. The age does not limit a run of undone commits that starts at such a point.
const (
	undoCommits = 100
	undoAge     = 14 * 24 * time.Hour
	undoPoints  = 8
)

// undone returns the commits of others whose work a push wholly takes back, while it
// keeps them in the history and says nothing of it. That is what committing a stale
// tree does. They may be on the branch already, or arrive with this very push.
func (v *review) undone(ctx context.Context, added []change, rewrites bool, excused map[string]bool) []change {
	undone := slices.DeleteFunc(v.undoneSince(ctx, v.Old, changedBy(added, rewrites)), func(c change) bool { return excused[c.SHA] })
	for _, point := range v.handOvers(ctx, added) {
		undone = append(undone, slices.DeleteFunc(v.undoneSince(ctx, point, nil, v.Old), func(c change) bool {
			return slices.ContainsFunc(undone, func(known change) bool { return known.identity == c.identity })
		})...)
	}
	if len(undone) == 0 {
		return nil
	}
	return v.unannounced(ctx, undone, added, rewrites)
}

// handOvers returns the arriving commits that were merged, or built on by someone else.
func (v *review) handOvers(ctx context.Context, added []change) (points []string) {
	bySHA := map[string]change{}
	for _, c := range added {
		bySHA[c.SHA] = c
	}
	for _, c := range added {
		for _, sha := range c.parents {
			parent, arrives := bySHA[sha]
			if arrives && len(points) < undoPoints && !slices.Contains(points, sha) &&
				(len(c.parents) > 1 || c.email != parent.email || v.owners(ctx).madeHere(c) != v.owners(ctx).madeHere(parent)) {
				points = append(points, sha)
			}
		}
	}
	return points
}

// comparison sets a push beside the commits that it may undo.
type comparison struct {
	// window is those commits, newest first, and changed the files that the push may change.
	window  []change
	changed map[string]bool
	// patches has the push's own, and then one for each of window.
	patches []patch
}

// foresee starts the reads that a guarded fast-forward needs, and the writer of its step.
func (r *Remote) foresee(ctx context.Context, move Move) {
	if move.Old != "" && move.New != "" {
		go r.inquire().window(ctx, move.Old)
		go func() {
			q := r.inquire()
			if added, forward := q.incoming(ctx, move); forward && len(added) > 0 {
				q.compareBack(ctx, added[0].SHA, move.Old, changedBy(added, false))
			}
		}()
	}
	fenceref.Expect(ctx, r.git)
}

// changedBy returns the files that a push may change, or nil if its commits do not tell.
func changedBy(added []change, rewrites bool) map[string]bool {
	if rewrites || slices.ContainsFunc(added, func(c change) bool { return len(c.parents) > 1 }) {
		return nil
	}
	return filesOf(added...)
}

// window returns the latest commits up to point and beyond known. Git would walk all
// of history to put them in order, unless it is told where to stop.
func (q *inquiry) window(ctx context.Context, point string, known ...string) []change {
	revisions := span([]string{point}, append(known, point+"~"+strconv.Itoa(2*undoCommits))...)
	return q.changes(ctx, revisions, "--no-merges", "--topo-order", "--name-only", "--max-count="+strconv.Itoa(undoCommits))
}

// compareBack compares tip with the window of point and known.
func (q *inquiry) compareBack(ctx context.Context, tip, point string, changed map[string]bool, known ...string) comparison {
	if changed == nil {
		names := q.ask(ctx, "", "diff-tree", "-r", "-z", "--name-only", "--no-renames", point, tip)
		changed = filesOf(change{files: strings.FieldsFunc(names, func(r rune) bool { return r == 0 })})
	}
	window := q.window(ctx, point, known...)
	// Only a commit all of whose files the push changes can have been undone.
	for len(window) > 0 && !window[len(window)-1].within(changed) {
		window = window[:len(window)-1]
	}
	if window = slices.DeleteFunc(window, func(c change) bool { return len(c.files) == 0 }); len(window) == 0 {
		return comparison{}
	}
	return comparison{window, changed, q.patches(ctx, changed, append([]pair{{tip, point}}, pairsOf(window)...)...)}
}

// undoneSince returns the commits of others that compareBack shows to be taken back.
func (v *review) undoneSince(ctx context.Context, point string, changed map[string]bool, known ...string) []change {
	found := v.compareBack(ctx, v.New, point, changed, known...)
	if len(found.takenBack(func(change) bool { return false })) == 0 {
		return nil
	}
	return found.takenBack(v.owners(ctx).mayUndo)
}

func (f comparison) takenBack(own func(change) bool) (undone []change) {
	later, unbroken := tally{}, true
	for i, c := range f.window {
		made, removes := f.patches[i+1].net.telling(), false
		for _, n := range made {
			removes = removes || n < 0
		}
		gone, reversed := f.patches[0].effect(made, later)
		// To delete what someone added is everyday work, unless it is the latest thing.
		if reversed = reversed && c.within(f.changed); reversed && !own(c) && (unbroken || removes && time.Since(c.At) < undoAge) {
			undone = append(undone, c)
		}
		unbroken = unbroken && (reversed || gone && !own(c))
		later.add(f.patches[i+1].net)
	}
	return undone
}

// unannounced leaves out the commits that the push undoes openly: by a revert, by naming
// them in a message, by bringing in the default branch, or by their author's own hand.
func (v *review) unannounced(ctx context.Context, undone, added []change, rewrites bool) []change {
	r, incoming := v.remote, span([]string{v.New}, v.Old)
	messages := v.ask(ctx, incoming, append(slices.Clip(logOptions), "--format=%B")...)
	open := v.changes(ctx, incoming, "--name-only", "-i", "-E", "--grep=^(this )?(revert|reappl)")
	var landed string
	if trunk := r.trunk(ctx); trunk != v.Ref && trunk != "" {
		landed = r.tracking() + branchName(trunk)
	}
	isFresh := setOf(v.changes(ctx, span([]string{v.New}, v.Old, landed)))
	return slices.DeleteFunc(undone, func(c change) bool {
		explaining := slices.Clone(open)
		place := slices.IndexFunc(added, func(a change) bool { return a.SHA == c.SHA })
		for i, later := range added {
			// The pusher's email alone does not show one author, on either side of a push.
			byAuthor := later.email == c.email && !v.owners(ctx).madeHere(later) && (place >= 0 || !v.owners(ctx).myEmail(c))
			if (place < 0 || i < place) && later.identity != c.identity && (byAuthor || !isFresh[later.SHA]) {
				explaining = append(explaining, later)
			}
		}
		// A rewrite may leave behind what the default branch has.
		left := rewrites && landed != "" && place < 0 && !r.Contains(ctx, v.New, c.SHA) && r.Contains(ctx, landed, c.SHA)
		return left || strings.Contains(messages, c.SHA[:7]) || c.within(filesOf(explaining...))
	})
}
