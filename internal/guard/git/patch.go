package git

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"
)

// line is a line of a file. A binary or very large file counts as one line, which
// is its object id, and so does a file's mode.
type line struct{ file, text string }

// tally is how many times each line was added, less the times it was removed. It has no zeros.
type tally map[line]int

func (t tally) add(other tally) {
	for l, n := range other {
		if t[l] += n; t[l] == 0 {
			delete(t, l)
		}
	}
}

// telling leaves out the braces and empty lines that are everywhere, unless there
// is nothing else.
func (t tally) telling() tally {
	words := maps.Clone(t)
	maps.DeleteFunc(words, func(l line, _ int) bool {
		return !strings.ContainsFunc(l.text, func(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) })
	})
	if len(words) == 0 {
		return t
	}
	return words
}

// patch is git's difference between two trees, whatever the lines' places.
type patch struct {
	net   tally
	files map[string]bool
	// cut has the lines that were removed with nothing put in their place, and
	// gained the text of every added line.
	cut    map[line]bool
	gained map[string]bool
}

// pair is a commit, and the one to compare it with. That is empty for a root.
type pair struct{ to, from string }

// pairsOf sets each commit beside its parent.
func pairsOf(lists ...[]change) (pairs []pair) {
	for _, c := range slices.Concat(lists...) {
		pairs = append(pairs, pair{c.SHA, c.parent()})
	}
	return pairs
}

// patches has git compare each of pairs, in those files or, if there are none, in all.
func (q *inquiry) patches(ctx context.Context, files map[string]bool, pairs ...pair) (patches []patch) {
	var input strings.Builder
	for _, p := range pairs {
		input.WriteString(strings.TrimSpace(p.to+" "+p.from) + "\n")
	}
	args := strings.Fields("diff-tree --stdin --always --root -r -U0 --no-renames --full-index --format=tformat:commit --")
	// A longer list may not fit on a command line.
	if len(files) <= 100 {
		for _, file := range slices.Sorted(maps.Keys(files)) {
			args = append(args, ":(top,literal)"+file)
		}
	}
	output := q.ask(ctx, input.String(), args...)
	for text := range strings.SplitSeq(strings.TrimPrefix(output, "commit"), "\ncommit") {
		p := patch{net: tally{}, files: map[string]bool{}, cut: map[line]bool{}, gained: map[string]bool{}}
		for _, file := range strings.Split(text, "\ndiff --git ")[1:] {
			p.addFile(file)
		}
		patches = append(patches, p)
	}
	if len(patches) != len(pairs) {
		q.err = cmp.Or(q.err, fmt.Errorf("git diff-tree compared %d of %d commits", len(patches), len(pairs)))
		return make([]patch, len(pairs))
	}
	return patches
}

func (p patch) addFile(diff string) {
	hunks := strings.Split(diff, "\n@@ ")
	file, header, _ := strings.Cut(hunks[0], "\n")
	p.files[file] = true
	if _, index, found := strings.Cut("\n"+header, "\nindex "); found && len(hunks) == 1 {
		ids := strings.Fields(strings.Replace(index, "..", " ", 1))
		hunks = append(hunks, "\n-"+ids[0]+"\n+"+ids[1])
	}
	if modes := strings.Fields(header); strings.HasPrefix(header, "old mode ") {
		hunks = append(hunks, "\n-\x00"+modes[2]+"\n+\x00"+modes[5])
	}
	for _, hunk := range hunks[1:] {
		made := tally{}
		for _, text := range strings.Split(hunk, "\n")[1:] {
			// An id of zeros is a file that is absent.
			if n := strings.IndexByte("- +", cmp.Or(text, " ")[0]) - 1; n*n == 1 && (len(text) < 41 || strings.Trim(text[1:], "0") != "") {
				made.add(tally{{file, text[1:]}: n})
			}
		}
		p.net.add(made)
		replaced := slices.ContainsFunc(slices.Collect(maps.Values(made.telling())), func(n int) bool { return n > 0 })
		for l, n := range made {
			p.gained[l.text] = p.gained[l.text] || n > 0
			p.cut[l] = p.cut[l] || n < 0 && !replaced
		}
	}
}

// addedByAll returns the lines that each of patches adds.
func addedByAll(patches []patch) tally {
	added := maps.Clone(patches[0].net)
	for _, p := range patches {
		maps.DeleteFunc(added, func(l line, _ int) bool { return p.net[l] <= 0 })
	}
	return added.telling()
}

// against counts the lines that p changes the other way than t did, or the same way.
func (p patch) against(t tally) (opposed, shared int) {
	for l, n := range t {
		if n*p.net[l] < 0 {
			opposed++
		} else if n*p.net[l] > 0 {
			shared++
		}
	}
	return opposed, shared
}

// brings reports whether p adds at least half of the lines that work does or, if that
// adds none, removes as many.
func (p patch) brings(work tally) bool {
	added := maps.Clone(work)
	if maps.DeleteFunc(added, func(_ line, n int) bool { return n < 0 }); len(added) > 0 {
		work = added
	}
	_, shared := p.against(work)
	return shared > 0 && 2*shared >= len(work)
}

// effect is what p, coming after later, does to an earlier commit's lines. They are
// gone if what it added is, and has not merely moved to another file. One line in
// ten may be left, since an unrelated edit can add the same. They are reversed if
// things are also back as they were: to edit a line is not that.
func (p patch) effect(made, later tally) (gone, reversed bool) {
	added, lacking, moved, removed, back, byPush := 0, 0, 0, 0, 0, false
	for l, n := range made {
		after := later[l] + p.net[l]
		if n < 0 {
			if removed++; after > 0 {
				back, byPush = back+1, byPush || p.net[l] > 0
			}
			continue
		}
		if added, byPush = added+1, byPush || p.cut[l]; after < 0 {
			lacking++
		}
		if p.gained[l.text] && p.net[l] <= 0 {
			moved++
		}
	}
	gone = len(made) > 0 && 10*lacking >= 9*added && 2*moved <= added
	return gone, gone && byPush && 10*back >= 9*removed
}
