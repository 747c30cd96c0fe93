// Package shell says what a shell command would do, without running it: which
// git pushes it makes, which files it writes and prints, and how it calls
// leasefence. It follows chains, subshells, wrappers and git's aliases, but
// never looks inside a script file or another program.
//
// It reads git's configuration and lists folders, and changes nothing. It
// imports only api from this module.
package shell

import (
	"context"
	"path/filepath"
	"strings"
)

// Effects is what a command would do. Every path is absolute.
type Effects struct {
	Pushes []Push
	Writes []Write
	// Reads are the files whose content the command prints.
	Reads []string
	// Mentions are all the arguments, each taken as a path.
	Mentions []string
	Calls    []Call
	// Incomplete is true if the command is too long or deep to follow to its end.
	Incomplete bool
}

// Write is a file that a command replaces, changes or removes.
type Write struct {
	Path string
	// Tree is true if everything under the path goes with it.
	Tree bool
}

// Call is one run of leasefence.
type Call struct {
	// Args leaves out the program's name.
	Args []string
	Dir  string
	// Holder is empty unless the command itself chooses one.
	Holder string
	// Fresh is true for a run as a new holder.
	Fresh bool
	// inRun is true under `leasefence run`, which hands on its own holder.
	inRun bool
	// flagAt is the offset in the command where a flag can be added, or zero.
	flagAt int
}

// Analyze returns the effects of a command that starts in dir. It takes every
// branch of a condition, so it may list more than one run would do.
func Analyze(ctx context.Context, command, dir string) Effects {
	w := &walker{ctx: ctx, functions: map[string]function{}, aliases: map[string]string{}, repos: map[string]*repoChanges{}}
	w.script(command, &scope{dir: dir, vars: map[string]string{}})
	return w.Effects
}

// Marks stand in a word for what only a run would tell. They are private-use
// characters, which no command has a reason to contain.
const (
	unknown       = "\uE000"
	currentBranch = "\uE001"
)

func known(word string) bool { return !strings.ContainsAny(word, unknown+currentBranch) }

// resolve returns the absolute path that a word names. A name that is partly
// unknown still tells its folder, so the marks become a plain "*".
func resolve(dir, word string) (string, bool) {
	if word == "" || strings.HasPrefix(word, unknown) || (!known(dir) && !filepath.IsAbs(word)) {
		return "", false
	}
	if !known(word) {
		word = strings.NewReplacer(unknown, "*", currentBranch, "*").Replace(word)
	}
	return Resolve(dir, word), true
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
