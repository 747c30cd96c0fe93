package shell

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Selection is some of the uncommitted files of a work tree.
type Selection struct {
	Dir string
	// Paths are the pathspecs that limit it.
	Paths                               []string
	Staged, Tracked, Untracked, Ignored bool
}

// Rewrite is a command that throws away the files that it selects, or takes them to
// another branch. Nothing but a hook can stop it.
type Rewrite struct {
	Selection
	// To is what a checkout switches to, which may be where it is, or a deleted file.
	To string
	// Branch, which may be HEAD, loses the commits that Keep does not have.
	Branch, Keep string
	// Removes is true if Dir itself goes. Git also finds a work tree by the end of its
	// path, which is then Named, and may be Vague.
	Removes bool
	Named   string
	// Written is true if the files are among the command's Writes too.
	Written bool
}

// Unstash is a command that applies or drops a stash.
type Unstash struct {
	Dir string
	// Ref is empty for the newest. All is true if it drops them all.
	Ref string
	All bool
	// After is what the same command has stashed just before, if anything.
	After *Selection
}

// Push is a run of git push or, if Fenced, of leasefence push. Refs are the local ones
// that it names.
type Push struct {
	Dir    string
	Refs   []string
	Fenced bool
}

var gitValued = map[string]string{
	"checkout": "-b -B --orphan", "switch": "-c -C --create --force-create --orphan", "restore": "-s --source",
	"clean": "-e --exclude", "stash": "-m --message", "commit": "-m -F -C -c --message --file --author --date --fixup",
	"push": "-o --push-option", "diff": "-U",
}

func (w *walker) git(args []string, dir string) {
	for len(args) > 0 && isOption(args[0]) {
		found := options{}
		args = found.take(args, "-C -c --config-env --git-dir --work-tree --namespace --attr-source")
		dir = enter(enter(dir, found["-C"]), found["--work-tree"])
		w.Reroutes = w.Reroutes || namesRoute(found["-c"])
	}
	if len(args) == 0 || !known(dir) || onlyLooks(args) {
		return
	}
	g := gitCommand{name: args[0], dir: dir, args: args[1:]}
	g.options, g.operands = mixedOptions(g.args, gitValued[g.name])
	switch g.name {
	case "push":
		w.push(g)
	case "send-pack":
		w.Reroutes = true
	case "config":
		w.Reroutes = w.Reroutes || (namesRoute(strings.Join(g.args, " ")) && !g.has("--get", "--get-all", "--get-regexp") && len(g.args) > 1)
	case "remote":
		w.Reroutes = w.Reroutes || among(g.first(), "set-url remove rm rename")
	case "rm":
		if !g.has("--cached", "-n") {
			w.removeAll(dir, g.operands, g.has("-r"))
			w.rewrite(Rewrite{Selection: Selection{Dir: dir, Paths: g.operands, Tracked: g.has("-f", "--force")}})
		}
	case "mv":
		w.copy(dir, g.args, true)
	case "add":
		w.Commits = append(w.Commits, Selection{Dir: dir, Paths: pathspecs(g.operands), Tracked: true, Untracked: !g.has("-u", "--update")})
	case "commit":
		w.Commits = append(w.Commits, Selection{Dir: dir, Paths: pathspecs(g.operands), Staged: true, Tracked: g.has("-a", "--all") || g.first() != ""})
	case "diff":
		w.diffed = existing(dir, g.operands)
	case "show", "cat-file":
		w.show(g)
	case "stash":
		w.stash(g)
	case "checkout", "switch", "restore":
		w.checkout(g)
	default:
		w.rewrites(g)
	}
}

type gitCommand struct {
	options
	name, dir      string
	args, operands []string
}

func (g gitCommand) first() string { return append(slices.Clip(g.operands), "")[0] }

// namesRoute is true of a setting through which git finds the fence.
func namesRoute(text string) bool {
	return slices.ContainsFunc([]string{"pushurl", "insteadof", "remote-leasefence", "hook.leasefence", "includeif"}, func(key string) bool {
		return strings.Contains(strings.ToLower(text), key)
	})
}

func (w *walker) push(g gitCommand) {
	if g.has("-n") {
		return
	}
	p := Push{Dir: g.dir}
	for _, refspec := range g.operands[min(1, len(g.operands)):] {
		source, _, _ := strings.Cut(strings.TrimPrefix(refspec, "+"), ":")
		p.Refs = append(p.Refs, source)
	}
	if p.Refs = pathspecs(p.Refs); g.has("-d", "--delete") {
		p.Refs = []string{""}
	}
	w.Pushes, w.Reroutes = append(w.Pushes, p), w.Reroutes || strings.ContainsAny(g.first(), ":/")
}

// pathspecs returns none, which limits nothing, if only a run would tell one of them.
func pathspecs(words []string) []string {
	if slices.ContainsFunc(words, Vague) {
		return nil
	}
	return words
}

func (w *walker) rewrite(r Rewrite) {
	if r.Paths = pathspecs(r.Paths); r.Tracked || r.Untracked || r.Ignored || r.Branch != "" {
		w.Rewrites = append(w.Rewrites, r)
	}
}

// discard notes that files lose what they hold, and that folders go.
func (w *walker) discard(dir string, words ...string) {
	byTree := map[string][]string{}
	for _, word := range w.found(words) {
		path := enter(dir, word)
		info, err := os.Lstat(path)
		if err != nil || word == "" {
			continue
		}
		root := WorkTree(path)
		if !info.IsDir() {
			// A link to another work tree is only a file of this one.
			root = WorkTree(filepath.Dir(path))
		} else if filepath.Base(word) != "." {
			w.Rewrites = append(w.Rewrites, Rewrite{Selection: Selection{Dir: path}, Removes: true})
		}
		if root != "" {
			byTree[root] = append(byTree[root], ":(literal)."+strings.TrimPrefix(path, root))
		}
	}
	for root, names := range byTree {
		// So many fit on git's command line.
		for some := range slices.Chunk(names, 500) {
			w.rewrite(Rewrite{Selection: Selection{Dir: root, Paths: some, Tracked: true, Untracked: true}, Written: true})
		}
	}
}

// show is a checkout if its output goes to the file that it shows.
func (w *walker) show(g gitCommand) {
	for _, operand := range g.operands {
		_, name, ok := strings.Cut(operand, ":")
		if ok && (w.output == Resolve(WorkTree(g.dir), name) || w.output == Resolve(g.dir, name)) {
			w.discard(g.dir, w.output)
		}
	}
}

func (w *walker) worktree(g gitCommand) {
	w.addsTree = w.addsTree || g.first() == "add"
	if (g.first() != "remove" && g.first() != "move") || len(g.operands) < 2 {
		return
	}
	// One that has made a work tree in a temporary folder is taken to remove that one.
	if name := g.operands[1]; known(name) || !w.addsTree {
		w.discard(g.dir, name)
		w.Rewrites = append(w.Rewrites, Rewrite{Selection: Selection{Dir: g.dir}, Named: name})
	}
}

func (w *walker) rewrites(g gitCommand) {
	r := Rewrite{Selection: Selection{Dir: g.dir}}
	switch g.name {
	case "reset":
		if len(g.operands) == 1 && g.first() != "HEAD" && !slices.Contains(g.args, "--") && existing(g.dir, g.operands) == nil {
			r.Branch, r.Keep = "HEAD", g.first()
		}
		r.Tracked = g.has("--hard", "--merge", "--keep") || r.Branch != ""
	case "clean":
		if !g.has("-n") {
			r.Untracked, r.Ignored = !g.has("-X"), g.has("-x", "-X")
			r.Paths = append(g.operands, ".")[:max(len(g.operands), 1)]
		}
	case "apply":
		if r.Tracked = g.has("-R", "--reverse") && !g.has("--check", "--cached", "--stat"); len(g.operands) == 0 || g.first() == "-" {
			r.Paths = w.diffed
		}
	case "rebase", "revert":
		r.Tracked = !g.has("--continue", "--quit")
	case "pull", "merge", "cherry-pick", "am":
		// Otherwise git itself leaves uncommitted changes alone.
		r.Tracked = g.has("--autostash", "--abort", "--skip", "--rebase", "-r")
	case "bisect", "sparse-checkout":
		r.Tracked = g.first() != "log" && g.first() != "list"
	case "read-tree", "checkout-index":
		r.Tracked = g.has("-u", "-f", "--force")
	case "branch":
		for _, branch := range g.operands {
			if g.has("-D", "-f", "--force") {
				w.rewrite(Rewrite{Selection: r.Selection, Branch: branch, Keep: "HEAD"})
			}
		}
	case "worktree":
		w.worktree(g)
	}
	w.rewrite(r)
}

func (w *walker) checkout(g gitCommand) {
	paths := existing(g.dir, g.operands)
	branch, resets := g.value("-B", "-C", "--force-create")
	creates := resets || g.has("-b", "-c", "--create", "--orphan", "--detach")
	switch end := slices.Index(g.args, "--"); {
	case g.name == "restore" && g.has("-S", "--staged") && !g.has("-W", "--worktree"):
		return
	case g.name == "switch" || creates:
		paths = nil
	case g.name == "restore":
		paths = g.operands
	case end >= 0:
		paths = g.args[end+1:]
	case len(g.operands) > 1 && paths == nil:
		paths = g.operands[1:]
	}
	w.writeAll(g.dir, existing(g.dir, paths), false)
	forced := g.has("-f", "--force", "--discard-changes", "-p", "--patch", "--pathspec-from-file")
	r := Rewrite{Selection: Selection{Dir: g.dir, Paths: paths, Tracked: forced || creates || len(g.operands) > 0}}
	if r.Untracked = len(paths) == 0 && (creates || len(g.operands) > 0); r.Untracked && !creates && !forced {
		r.To = g.first()
	}
	if resets && g.first() != "" {
		r.Branch, r.Keep = branch, g.first()
	}
	w.rewrite(r)
}

func (w *walker) stash(g gitCommand) {
	u, paths := Unstash{Dir: g.dir}, g.operands
	switch verb := g.first(); verb {
	case "list", "show", "create", "store":
		return
	case "pop", "apply", "drop", "branch", "clear":
		if refs := g.operands[1:]; len(refs) > 0 && (verb != "branch" || len(refs) > 1) {
			u.Ref = refs[len(refs)-1]
		}
		if last := len(w.Stashes) - 1; last >= 0 && u.Ref == "" {
			u.After = &w.Stashes[last]
		}
		// To apply a stash by its name takes nothing from its owner, and is no accident.
		if u.All = verb == "clear"; verb != "apply" || u.Ref == "" {
			w.Unstashes = append(w.Unstashes, u)
		}
		return
	case "save":
		paths = nil
	case "push":
		paths = paths[1:]
	}
	all := g.has("-a", "--all")
	s := Selection{Dir: g.dir, Paths: pathspecs(paths), Tracked: true, Untracked: all || g.has("-u", "--include-untracked"), Ignored: all}
	w.Stashes = append(w.Stashes, s)
	w.rewrite(Rewrite{Selection: s})
}

// existing tells paths from the names of commits.
func existing(dir string, words []string) []string {
	var paths []string
	for _, word := range words {
		path, _ := resolve(dir, word)
		if _, err := os.Lstat(path); err == nil || word == ":/" {
			paths = append(paths, word)
		}
	}
	return paths
}
