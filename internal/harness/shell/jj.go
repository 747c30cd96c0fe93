package shell

import "slices"

// jj follows Jujutsu, whose working-copy commit is what git calls uncommitted.
func (w *walker) jj(args []string, dir string) {
	found, words := mixedOptions(args, "-R --repository --config --at-op --color -m --message -f --from -t --into --to -c --changes-in")
	repository, _ := found.value("-R", "--repository")
	if dir = enter(dir, repository); len(words) == 0 || !known(dir) || onlyLooks(args) || found.has("--ignore-working-copy") {
		return
	}
	all := Selection{Dir: dir, Tracked: true, Untracked: true}
	name, operands := words[0], words[1:]
	if among(name, "git op operation sparse workspace") && len(operands) > 0 {
		name, operands = name+" "+operands[0], operands[1:]
	}
	switch name {
	case "git push":
		w.Pushes = append(w.Pushes, Push{Dir: dir})
	case "new":
		// On top of the working copy, it leaves the files as they are.
		if !found.has("--no-edit") && len(operands) > 0 && !slices.Contains(operands, "@") {
			w.rewrite(Rewrite{Selection: all})
		}
	case "restore":
		// Any other operand is an expression for a set of files.
		if len(existing(dir, operands)) == len(operands) {
			all.Paths = operands
		}
		w.rewrite(Rewrite{Selection: all})
	case "abandon", "edit", "next", "prev", "rebase", "undo", "redo", "op restore", "op revert", "op undo",
		"operation restore", "operation revert", "operation undo", "sparse set", "workspace update-stale":
		w.rewrite(Rewrite{Selection: all})
	}
}
