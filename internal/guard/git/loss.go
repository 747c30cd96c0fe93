package git

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/leasefence/leasefence/internal/guard/git/fenceref"
)

// copiesTried bounds the commits that are compared as a possible squash of others.
const copiesTried = 100

// lost returns the commits of others that a rewrite or a deletion would lose, and as
// excused those that leave the branch with no copy on it and no harm. What the default branch
// has is not lost, and for a deletion neither is what any other branch or a tag has.
func (v *review) lost(ctx context.Context) (lost []change, excused map[string]bool) {
	r := v.remote
	var refs map[string]string
	refs, v.err = r.list(ctx, fenceref.Heads, "refs/tags/")
	if v.obtain(ctx, v.Old); v.err != nil {
		return nil, nil
	}
	// The refs as this push leaves them: two branches that go cannot keep each other's work.
	refs = maps.Clone(refs)
	for _, move := range append(slices.Clip(r.Beside), v.Move) {
		refs[move.Ref] = move.New
	}
	maps.DeleteFunc(refs, func(ref, _ string) bool {
		return !strings.HasPrefix(ref, fenceref.Heads) && !strings.HasPrefix(ref, "refs/tags/")
	})
	trunk, all := r.trunk(ctx), slices.Collect(maps.Values(refs))
	// The keepers are the new tip, the default branch, and whatever else keeps a commit.
	keepers := []string{v.New, ""}
	if trunk != v.Ref && refs[trunk] != "" {
		keepers = []string{v.New, refs[trunk], r.tracking() + branchName(trunk)}
	}
	wanted := [][]string{nil, {keepers[1]}}
	if v.New == "" {
		keepers, wanted = append(keepers, all...), append(wanted, all)
	}
	// Git fetches a keeper only while something seems lost without it.
	for i, shas := range wanted {
		if missing := r.missing(ctx, shas...); i > 0 && (len(missing) == 0 || r.Fetch(ctx, missing) != nil) {
			continue
		}
		if lost, excused = v.lostDespite(ctx, keepers, all, trunk == v.Ref); len(lost) == 0 && v.New != "" {
			lost = v.lostMerges(ctx, keepers)
		}
		if v.err != nil || len(lost) == 0 {
			return nil, excused
		}
	}
	if v.record == nil && v.squashesLaterWork(ctx) {
		lost = nil
	}
	return lost, excused
}

// squashesLaterWork reports whether the push brings the very tree of a commit that this
// work tree had on top of the old tip. It then loses no more than to push that would.
func (v *review) squashesLaterWork(ctx context.Context) bool {
	added, _ := v.incoming(ctx, v.Move)
	later := v.changes(ctx, span(slices.Collect(maps.Keys(v.owners(ctx).been)), v.Old), "--ancestry-path")
	trees := map[string]bool{}
	for _, c := range later {
		trees[c.tree] = true
	}
	return slices.ContainsFunc(added, func(c change) bool { return trees[c.tree] })
}

// lostMerges returns the merges of others that wrote lines of their own, as in settling
// a conflict, which a rewrite would lose unseen. One who has had a merge may rebase it away.
func (v *review) lostMerges(ctx context.Context, keepers []string) (lost []change) {
	old := []string{v.Old}
	if len(v.changes(ctx, span(old, keepers...), "--merges")) == 0 {
		return nil
	}
	pairs := []pair{{v.New, v.Old}}
	if keepers[1] != "" && v.remote.has(ctx, keepers[1]) {
		pairs = append(pairs, pair{keepers[1], v.Old})
	}
	o := v.owners(ctx)
	o.findUnseen(ctx, nil)
	known := slices.AppendSeq(slices.Clone(keepers), maps.Keys(o.been))
	for _, c := range v.changes(ctx, span(old, known...), "--merges", "--name-only", "-c") {
		if len(c.files) == 0 || o.mayDrop(c) {
			continue
		}
		all := slices.Clone(pairs)
		for _, parent := range c.parents {
			all = append(all, pair{c.SHA, parent})
		}
		patches := v.patches(ctx, filesOf(c), all...)
		own := addedByAll(patches[len(pairs):])
		if !slices.ContainsFunc(patches[:len(pairs)], func(move patch) bool { opposed, _ := move.against(own); return opposed == 0 }) {
			lost = append(lost, c)
		}
	}
	return lost
}

func (v *review) lostDespite(ctx context.Context, keepers, all []string, isTrunk bool) (lost []change, excused map[string]bool) {
	old := []string{v.Old}
	leaving := v.changes(ctx, span(old, keepers...), "--no-merges", "--topo-order", "--name-only")
	if len(leaving) == 0 {
		return nil, nil
	}
	o := v.owners(ctx)
	o.findUnseen(ctx, leaving)
	lost = slices.DeleteFunc(slices.Clone(leaving), o.mayDrop)
	if len(lost) > 0 && v.record == nil && !isTrunk {
		// A branch that was stacked on another may be moved off it.
		onlyHere := setOf(v.changes(ctx, span(old, slices.Concat(keepers, all)...)))
		lost = slices.DeleteFunc(lost, func(c change) bool { return o.had(c) && !onlyHere[c.SHA] })
	}
	folded := o.folded(ctx, leaving, slices.Concat(keepers, all))
	lost, leaving = append(lost, folded...), append(leaving, folded...)
	// Copies are looked for on other branches, and then on this one.
	elsewhere := ""
	if v.New == "" {
		elsewhere = keepers[1]
	}
	lost, excused = o.withoutCopies(ctx, lost, leaving, keepers[1:], elsewhere), setOf(leaving)
	for _, c := range lost {
		delete(excused, c.SHA)
	}
	if v.New != "" {
		lost = o.withoutCopies(ctx, lost, leaving, []string{v.New}, v.New)
	}
	return lost, excused
}

// folded returns the commits of others that the branch once had, and whose work is now in
// the pusher's own leaving commits, as after a squash. It does not become theirs to drop.
// If they only amend or rebase those commits, they may change that work but not take it out.
func (o *owners) folded(ctx context.Context, leaving []change, kept []string) (folded []change) {
	own := slices.DeleteFunc(slices.Clone(leaving), func(c change) bool { return !o.mayDrop(c) })
	files, seen, tips := filesOf(own...), map[string]bool{}, shasOf(slices.Concat(o.branchLogs(ctx)))
	earlier := o.changes(ctx, span(tips, append(kept, o.Old)...), "--no-merges", "--topo-order", "--name-only", ownerEntries)
	if earlier = slices.DeleteFunc(earlier, func(c change) bool { return o.mayDrop(c) || !c.touches(files) }); len(earlier) == 0 {
		return nil
	}
	patches := o.patches(ctx, filesOf(earlier...), append(pairsOf(earlier, own), pair{cmp.Or(o.New, o.Old), o.Old})...)
	added, _ := o.incoming(ctx, o.Move)
	for i, c := range earlier {
		work := patches[i].net.telling()
		_, reversed := patches[len(patches)-1].effect(work, nil)
		for j, squash := range own {
			amended := slices.ContainsFunc(added, func(twin change) bool { return o.origin(twin) == o.origin(squash) })
			if patches[len(earlier)+j].brings(work) && (reversed || !amended) && !seen[c.identity] {
				folded, seen[c.identity] = append(folded, c), true
			}
		}
	}
	return folded
}

// withoutCopies leaves out the commits that keepers have in another form, or whose
// content is in tip.
func (o *owners) withoutCopies(ctx context.Context, lost, leaving []change, keepers []string, tip string) []change {
	if len(lost) == 0 {
		return nil
	}
	oldest := lost[0].authored
	for _, c := range lost {
		oldest = min(oldest, c.authored, c.At.Unix())
	}
	// A copy was committed after its original was written, give or take a wrong clock.
	since := "--max-age=" + strconv.FormatInt(max(0, oldest-86400), 10)
	arriving := o.changes(ctx, span(keepers, o.Old), "--no-merges", "--name-only", since)
	if len(arriving) == 0 && tip == "" {
		return lost
	}
	return o.withoutKeptContent(ctx, o.withoutTwins(lost, arriving), leaving, arriving, tip)
}

// withoutTwins leaves out the commits that a rebase or an amend carried along, with
// their author and date. To replace another's version of a commit is not that.
func (o *owners) withoutTwins(lost, arriving []change) []change {
	twins := map[string][]change{}
	for _, c := range arriving {
		twins[o.origin(c)] = append(twins[o.origin(c)], c)
	}
	return slices.DeleteFunc(lost, func(c change) bool {
		return !o.amended[c.SHA] && slices.ContainsFunc(twins[o.origin(c)], func(twin change) bool {
			if twin.parent() != c.parent() {
				return len(c.files) == 0 || len(twin.files) > 0
			}
			return len(c.files) == 0 || twin.touches(filesOf(c)) && !o.surelyAnothers(c)
		})
	})
}

// withoutKeptContent leaves out the commits whose work is whole in tip, or in an
// arriving commit that brings it, as a squash or a cherry-pick does.
func (o *owners) withoutKeptContent(ctx context.Context, lost, leaving, arriving []change, tip string) []change {
	files := filesOf(lost...)
	unrelated := func(c change) bool { return !c.touches(files) }
	leaving, arriving = slices.DeleteFunc(slices.Clone(leaving), unrelated), slices.DeleteFunc(arriving, unrelated)
	arriving = arriving[max(0, len(arriving)-copiesTried):]
	tips := shasOf(arriving)
	if tip != "" && o.remote.has(ctx, tip) {
		tips = append(tips, tip)
	}
	pairs := pairsOf(leaving, arriving)
	for _, sha := range tips {
		pairs = append(pairs, pair{sha, o.Old})
	}
	kept := map[string]bool{}
	if len(files) > 0 {
		patches := o.patches(ctx, files, pairs...)
		made, brought, moves := patches[:len(leaving)], patches[len(leaving):][:len(arriving)], patches[len(leaving)+len(arriving):]
		later := tally{}
		for i, c := range leaving {
			kept[c.SHA] = made[i].keptBy(later, moves, brought)
			later.add(made[i].net)
		}
	}
	// An empty commit has nothing to lose, once it has been seen or its branch merged.
	return slices.DeleteFunc(lost, func(c change) bool {
		return kept[c.SHA] || len(c.files) == 0 && (o.New == "" && len(files) > 0 || o.record == nil && o.had(c))
	})
}

// keptBy reports whether one of moves, each from the branch's old tip, takes back
// nothing that is left of p after later. The first of them end at the commits whose
// own patches are brought, and count only if those do some of p's work.
func (p patch) keptBy(later tally, moves, brought []patch) bool {
	work := p.net.telling()
	left := maps.Clone(work)
	if maps.DeleteFunc(left, func(l line, n int) bool { return n*later[l] < 0 }); len(left) == 0 {
		// What replaced all of its work stands for it.
		maps.Copy(left, later)
		left.add(p.net)
		maps.DeleteFunc(left, func(l line, _ int) bool { return !p.files[l.file] })
		left = left.telling()
	}
	for i, move := range moves {
		opposed, _ := move.against(left)
		for file := range p.files {
			// It only reordered lines, which a tally does not show.
			if len(work) == 0 && move.files[file] {
				opposed++
			}
		}
		shared := 1
		if i < len(brought) {
			_, shared = brought[i].against(left)
		}
		if opposed == 0 && shared > 0 {
			return true
		}
	}
	return false
}
