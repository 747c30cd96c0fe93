package conflict

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"path"
	"reflect"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/leasefence/leasefence/internal/guard/git/gitcmd"
	"github.com/leasefence/leasefence/internal/migration"
)

// Merge is one that has not been made yet.
type Merge struct {
	// Base is merged into. Tip is a commit, or empty for the work tree as it is.
	Base, Tip string
	// Replaces says that Tip takes the place of Base, as in a push to that branch.
	Replaces bool
}

// Report is what a merge would bring.
type Report struct {
	// Added are the files of the migrations that it adds.
	Added     []string   `json:"added"`
	Conflicts []Conflict `json:"conflicts"`
	// Unclear are the files whose version or parents we cannot read. They are in no conflict.
	Unclear []string `json:"not_understood"`
}

// ErrNoHistory comes with conflicts that may be none: without the commit where the two
// sides parted, a file that one of them renamed looks like two.
var ErrNoHistory = errors.New("the two have no commit in common here")

// Check returns the conflicts that a merge would give its base, and that the base does not have.
func (r Repo) Check(ctx context.Context, m Merge) (Report, error) {
	// Looking at every tracked file takes the longest. Outside Python, a change that is
	// not staged can only end a conflict, so that is left until there is one.
	report, err := r.check(ctx, m, "*.py")
	if m.Tip == "" && len(report.Conflicts) > 0 {
		return r.check(ctx, m, ".")
	}
	return report, err
}

func (r Repo) check(ctx context.Context, m Merge, unstaged string) (Report, error) {
	report := Report{Added: []string{}, Conflicts: []Conflict{}, Unclear: []string{}}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	bases := map[string]*baseFolder{}
	// Reading the base's side takes the longest, so it starts as soon as one edit calls for it.
	touch := func(e edit) (folder string) {
		n := Parse(e.path)
		if folder = r.Folders.Of(e.path); folder == "" || n.kind == aside {
			return ""
		}
		if bases[folder] == nil {
			bases[folder] = r.readBase(ctx, m.Base, folder)
		}
		if n.kind == linked {
			bases[folder].graph(n.dir)
		}
		return folder
	}
	edits, related, err := r.ownEdits(ctx, m, unstaged, touch)
	if err != nil {
		return report, err
	}
	byFolder, sure := map[string][]edit{}, true
	for _, e := range edits {
		folder := touch(e)
		if folder == "" {
			continue
		}
		// With no history, what only the base has may be new there, and so stays.
		if sure = sure && (related || e.was == ""); related || e.is != "" {
			byFolder[folder] = append(byFolder[folder], e)
		}
	}
	for _, folder := range slices.Sorted(maps.Keys(byFolder)) {
		f := folderMerge{Repo: r, report: &report, folder: folder, reading: bases[folder]}
		if err := f.check(ctx, byFolder[folder]); err != nil {
			return report, err
		}
	}
	if !sure && len(report.Conflicts) > 0 {
		return report, ErrNoHistory
	}
	return report, nil
}

// ownEdits returns what the tip changed since it parted from the base. If git knows of no
// such point, they are not related, and it returns all in which they differ. Early is told
// of the edits that git has stored, while the work tree is still being looked at.
func (r Repo) ownEdits(ctx context.Context, m Merge, unstaged string, early func(edit) string) (_ map[string]edit, related bool, _ error) {
	var changed, untracked []edit
	var group errgroup.Group
	if m.Tip == "" {
		group.Go(func() (err error) { changed, err = r.diff(ctx, "diff-files", "--", unstaged); return err })
		group.Go(func() (err error) { untracked, err = r.untracked(ctx); return err })
	}
	stored, related, err := r.storedEdits(ctx, m)
	for _, e := range stored {
		early(e)
	}
	err = cmp.Or(err, group.Wait())
	edits := map[string]edit{}
	for _, e := range slices.Concat(stored, changed, untracked) {
		if earlier, found := edits[e.path]; found {
			e.was = earlier.was
		}
		if edits[e.path] = e; e.was == e.is {
			delete(edits, e.path)
		}
	}
	return edits, related, err
}

func (r Repo) storedEdits(ctx context.Context, m Merge) (_ []edit, related bool, _ error) {
	since := func(from ...string) ([]edit, error) {
		if m.Tip == "" {
			return r.diff(ctx, "diff-index", slices.Concat([]string{"--cached"}, from, []string{"--"})...)
		}
		return r.diff(ctx, "diff-tree", append(from, m.Tip, "--")...)
	}
	from, err := m.Base, error(nil)
	if !m.Replaces {
		// This saves a process, and fails unless there is exactly one such point.
		if edits, err := since("--merge-base", m.Base); err == nil {
			return edits, true, nil
		}
		if from, err = r.git().Run(ctx, "merge-base", m.Base, cmp.Or(m.Tip, "HEAD")); err != nil && !gitcmd.ExitedWith(err, 1) {
			return nil, false, err
		}
	}
	edits, failure := since(cmp.Or(from, m.Base))
	return edits, err == nil, failure
}

// folderMerge is the merge of one folder.
type folderMerge struct {
	Repo
	report  *Report
	folder  string
	reading *baseFolder
	// base is what the base has there, and own the edits that make a difference to it.
	base []file
	own  map[string]edit
}

func (f *folderMerge) check(ctx context.Context, edits []edit) (err error) {
	if f.base, err = f.reading.files(); err != nil {
		return err
	}
	first := len(f.report.Conflicts)
	if err := f.settle(ctx, edits); err != nil {
		return err
	}
	graphs := map[string]bool{}
	var added []Name
	for _, file := range slices.Sorted(maps.Keys(f.own)) {
		n, e := Parse(file), f.own[file]
		if e.was == "" && n.IsMigration() {
			f.report.Added = append(f.report.Added, file)
		}
		switch {
		case n.kind == linked:
			graphs[n.dir] = true
		case e.is == "" || e.was != "":
		case n.IsMigration():
			added = append(added, n)
		default:
			f.report.Unclear = append(f.report.Unclear, file)
		}
	}
	err = f.checkNumbers(ctx, added)
	for _, dir := range slices.Sorted(maps.Keys(graphs)) {
		err = errors.Join(err, f.checkGraph(ctx, dir))
	}
	for i := range f.report.Conflicts[first:] {
		f.report.Conflicts[first+i].Folder = f.folder
	}
	return err
}

// settle keeps the edits that the base has not got already, as it has after a squashed merge.
func (f *folderMerge) settle(ctx context.Context, edits []edit) (err error) {
	f.own = map[string]edit{}
	for _, e := range edits {
		f.own[e.path] = e
	}
	inBase := map[string]bool{}
	for _, theirs := range f.base {
		e, edited := f.own[theirs.path]
		if !edited {
			continue
		}
		inBase[e.path] = true
		if e.was == "" && e.is == onDisk {
			if e.is, err = f.git().Run(ctx, "hash-object", "--", e.path); err != nil {
				return err
			}
		}
		if e.was == "" && e.is != theirs.id && Parse(e.path).IsMigration() {
			f.report.Conflicts = append(f.report.Conflicts, Conflict{File: Parse(e.path).Path, Other: e.path, Why: Twin})
		}
		if e.was == "" || e.is == theirs.id {
			delete(f.own, e.path)
		}
	}
	maps.DeleteFunc(f.own, func(path string, e edit) bool { return e.was != "" && !inBase[path] })
	return nil
}

func (f *folderMerge) checkNumbers(ctx context.Context, added []Name) error {
	const few = 16
	if len(added) == 0 {
		return nil
	}
	var kept, removed []Name
	for _, theirs := range f.base {
		// Most folders have many, and few are added.
		if len(added) <= few && !slices.ContainsFunc(added, func(n Name) bool { return n.concerns(theirs.path) }) {
			continue
		}
		switch n := Parse(theirs.path); {
		case !n.IsMigration() || n.kind == linked:
		case f.own[theirs.path].was != "" && f.own[theirs.path].is == "":
			removed = append(removed, n)
		default:
			kept = append(kept, n)
		}
	}
	conflicts := duplicates(kept, removed, added)
	if len(conflicts) == 0 {
		return nil
	}
	tool, err := f.tool(ctx, conflicts[0].File)
	for _, c := range conflicts {
		// These two keep a version as text, so that 2 and 02 differ.
		if c.Tool = cmp.Or(c.Tool, tool); c.name.version == c.other.version || tool != "dbmate" && tool != "Supabase" {
			f.report.Conflicts = append(f.report.Conflicts, c)
		}
	}
	return err
}

// tool names the tool that the folder is for, from its files' names and one migration's text.
func (f *folderMerge) tool(ctx context.Context, sample string) (string, error) {
	if strings.HasSuffix("/"+f.folder, "/supabase/migrations") {
		return "Supabase", nil
	}
	names := []string{path.Base(sample)}
	for _, theirs := range f.base {
		names = append(names, strings.TrimPrefix(theirs.path, f.folder+"/"))
	}
	var samples []file
	if e, isFile := f.own[sample]; isFile {
		samples = append(samples, file{sample, e.is})
	}
	texts, err := f.read(ctx, samples)
	tool, _ := migration.ToolFor(names, texts)
	return tool.Name, err
}

func (f *folderMerge) checkGraph(ctx context.Context, dir string) error {
	var files []file
	for _, name := range slices.Sorted(maps.Keys(f.own)) {
		if e := f.own[name]; e.is != "" && inGraph(dir, name) {
			// An added file is compared with itself.
			files = append(files, file{name, e.is}, file{name, cmp.Or(e.was, e.is)})
		}
	}
	versions, err := f.nodes(ctx, files)
	before, failure := f.reading.graph(dir)()
	if err = cmp.Or(err, failure); err != nil {
		return err
	}
	var own []*node
	for pair := range slices.Chunk(versions, 2) {
		if n := pair[0]; f.own[n.path].was != "" && reflect.DeepEqual(n.script, pair[1].script) {
			// We left its place alone, so the base's word on that stands.
			delete(f.own, n.path)
		} else {
			n.own, own = true, append(own, n)
		}
	}
	after := slices.DeleteFunc(slices.Concat(before, own), func(n *node) bool { return !n.own && f.own[n.path].path != "" })
	for _, n := range after {
		if n.unclear || n.own && !n.django && !n.alembic {
			f.report.Unclear = append(f.report.Unclear, n.path)
		}
	}
	f.report.Conflicts = append(f.report.Conflicts, forks(dir, before, after)...)
	return nil
}
