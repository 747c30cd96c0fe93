// Package shell guesses what a shell command would do, without running it: which
// programs it starts, which files it writes and prints, what it does to a work tree,
// and how it calls leasefence. It follows chains, subshells and wrappers, and looks
// inside a Makefile, a package script or a script file only when asked.
//
// It reads files, asks find what it would choose, and changes nothing. It imports only api from this module.
package shell

import (
	"os"
	"path/filepath"
	"strings"
)

// Effects is what a command would do. Every path is absolute.
type Effects struct {
	Writes []Write
	// Reads are the files whose content the command prints.
	Reads    []string
	Runs     []Run
	Rewrites []Rewrite
	// Stashes and Commits are what it would stash, and add or commit.
	Stashes, Commits []Selection
	Unstashes        []Unstash
	Pushes           []Push
	// Reroutes is true if it changes where git pushes to, or pushes to a URL.
	Reroutes bool
	Calls    []Call
	// Incomplete is true if the command is past Limits.
	Incomplete bool
}

// Write is a file that a command replaces, changes or removes.
type Write struct {
	Path string
	// Tree is true if everything under the path goes with it.
	Tree bool
	// Removes is true if the command cannot make the file.
	Removes bool
}

// Call is one run of leasefence.
type Call struct {
	// Name is the subcommand. Operands leave out flags, and the command of a run.
	Name     string
	Operands []string
	flags    options
	// Holder is empty unless the command itself chooses one.
	Holder string
	// Elsewhere is true for a run as a new holder, or with another service,
	// namespace or state folder.
	Elsewhere bool
	// inRun is true under `leasefence run`, which hands on its own holder.
	inRun bool
	// flagAt is the offset in the command where a flag can be added, or zero.
	flagAt int
}

// Analyze returns the effects of a command that starts in dir. It takes every
// branch of a condition, so it may list more than one run would do.
func Analyze(command, dir string) Effects {
	w := walker{finds: map[string]func() []string{}}
	return w.analyze(command, &scope{dir: dir, vars: map[string]string{}})
}

func (w *walker) analyze(command string, s *scope) Effects {
	w.source, w.functions = command, map[string]function{}
	s.spent = &w.bytes
	w.script(command, s)
	w.Incomplete = w.Incomplete || w.bytes > maxBytes
	return w.Effects
}

// unknown stands in a word for what only a run would tell. It is a private-use
// character, which no command has a reason to contain.
const unknown = "\uE000"

// Vague is true if only a run would tell all of a word.
func Vague(word string) bool { return !known(word) }

func known(word string) bool { return !strings.Contains(word, unknown) }

// resolve returns the absolute path that a word names. A name that is partly
// unknown still tells its folder, so the mark becomes a plain "*".
func resolve(dir, word string) (string, bool) {
	if word == "" || strings.HasPrefix(word, unknown) || (!known(dir) && !filepath.IsAbs(word)) {
		return "", false
	}
	return Resolve(dir, strings.ReplaceAll(word, unknown, "*")), true
}

// Resolve makes a path absolute as the system does, where ".." after a link
// leads to the folder above the link's target.
func Resolve(dir, path string) string {
	if !filepath.IsAbs(path) {
		path = dir + "/" + path
	}
	if i := strings.LastIndex(filepath.ToSlash(path)+"/", "/../"); i >= 0 {
		if above, err := filepath.EvalSymlinks(path[:i+len("/..")]); err == nil {
			return filepath.Join(above, path[i+len("/.."):])
		}
	}
	return filepath.Clean(path)
}

// WorkTree returns the root of the git work tree that a path is in, or "".
func WorkTree(dir string) string {
	for ; known(dir) && dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Lstat(filepath.Join(dir, ".git")); err == nil {
			return dir
		}
	}
	return ""
}

// enter returns the folder that a change of directory leads to.
func enter(dir, word string) string {
	if word == "" {
		return dir
	}
	if path, ok := resolve(dir, word); ok && known(word) {
		return path
	}
	return unknown
}

// program is a command's name without folder, case or Windows suffix.
func program(word string) string {
	name := word[strings.LastIndexAny(word, `/\`)+1:]
	return strings.TrimSuffix(strings.ToLower(name), ".exe")
}

// among reports whether a word is in a list that has spaces between.
func among(word, list string) bool {
	return word != "" && !strings.Contains(word, " ") && strings.Contains(" "+list+" ", " "+word+" ")
}

// Words lists those of which a command must have one, or else a sign such as ">"
// or "$", to have any effect but Reads, Commits and Runs in its own folder.
func Words() []string {
	return strings.Fields(`leasefence rm cp mv ln install rsync tee sponge unlink shred touch truncate dd sed gsed perl ruby
		apply applypatch patch delete cd pushd push pack pushurl config remote reset clean stash checkout switch restore branch
		worktree rebase revert pull merge cherry am bisect tree jj`)
}
