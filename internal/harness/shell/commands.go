package shell

import (
	"os"
	"slices"
	"strings"
)

// command is one program with its expanded arguments.
type command struct {
	*scope
	args   []string
	flagAt int
	// spellings are its words as each wrapper so far had them.
	spellings [][]string
}

func (w *walker) run(c command) {
	if w.bytes += 32 * len(c.args); len(c.args) == 0 || w.bytes > maxBytes || w.defined(c) {
		return
	}
	name, rest := program(c.args[0]), c.args[1:]
	c.spellings = append(slices.Clip(c.spellings), c.args)
	if known, inner, ok := unwrap(c.args); ok && len(inner) > 0 {
		found, _ := leadingOptions(rest, known.valued)
		folder, _ := found.value(strings.Fields(known.chdir)...)
		c.scope = c.clone()
		if c.dir = enter(c.dir, folder); known.elsewhere {
			c.dir = unknown
		}
		// Some take the command as one word, as flock -c does.
		if text := inner[0]; strings.Contains(text, " ") && (len(inner) == 1 || !strings.Contains(text, "=")) {
			w.inner(text, c.scope)
		} else if text == "-c" && len(inner) > 1 {
			w.inner(inner[1], c.scope)
		}
		w.wrapped(c, inner)
		return
	}
	w.ran(c)
	c.spellings = nil
	if w.builtin(name, rest, c.scope) {
		return
	}
	switch name {
	case "sh", "bash", "zsh", "dash", "ksh", "ash", "fish":
		w.shell(rest, c.clone())
	case "command":
		if found, args := leadingOptions(rest, ""); !found.has("-v", "-V") {
			w.wrapped(c, args)
		}
	case "xargs":
		w.xargs(c)
	case "git":
		w.git(rest, c.dir)
	case "jj":
		w.jj(rest, c.dir)
	case "find":
		w.find(c)
	case "leasefence":
		w.leasefence(c)
	case "gh":
		if len(rest) > 1 && rest[0] == "pr" && rest[1] == "checkout" {
			w.git([]string{"switch", "--detach"}, c.dir)
		}
	case "patch":
		if found, _ := mixedOptions(rest, "-p -i -d"); found.has("-R", "--reverse") {
			w.git([]string{"apply", "-R"}, c.dir)
		}
	default:
		w.files(name, rest, c.scope)
	}
}

// defined follows a function that the command itself defined. It
// is forgotten meanwhile, since it often calls the program of the same name.
func (w *walker) defined(c command) bool {
	name := c.args[0]
	f, ok := w.functions[name]
	if ok {
		delete(w.functions, name)
		params := c.params
		c.params = c.args[1:]
		w.descend(f.nested, func() { w.statement(f.body, c.scope) })
		c.params, w.functions[name] = params, f
	}
	return ok
}

// wrapped runs args, after any NAME=VALUE words, in a process of their own.
func (w *walker) wrapped(c command, args []string) {
	c.scope = c.clone()
	for len(args) > 0 && strings.Contains(args[0], "=") {
		name, value, _ := strings.Cut(args[0], "=")
		c.set(name, value)
		args = args[1:]
	}
	c.args = args
	w.descend(w.nested, func() { w.run(c) })
}

// builtin follows the commands that change the shell's own state.
func (w *walker) builtin(name string, args []string, s *scope) bool {
	switch name {
	case "cd", "pushd", "set-location":
		_, args = leadingOptions(args, "")
		target := append(slices.Clip(args), os.Getenv("HOME"))[0]
		if target == "-" {
			target = s.oldDir
		}
		if name == "pushd" {
			s.pushed = append(slices.Clip(s.pushed), s.dir)
		}
		s.dir, s.oldDir = enter(s.dir, target), s.dir
	case "popd":
		if last := len(s.pushed) - 1; last >= 0 {
			s.dir, s.pushed = s.pushed[last], s.pushed[:last]
		}
	case "read":
		for _, variable := range args {
			s.set(variable, unknown)
		}
	case "set":
		if len(args) > 0 && args[0] == "--" {
			s.params = args[1:]
		}
	case "shift":
		s.params = s.params[min(1, len(s.params)):]
	case "source", ".":
		s.sourced = true
	case "eval":
		w.inner(strings.Join(args, " "), s)
	case "trap":
		if _, args = leadingOptions(args, ""); len(args) > 1 {
			w.inner(args[0], s.clone())
		}
	default:
		return false
	}
	return true
}

func (w *walker) shell(args []string, s *scope) {
	found, args := leadingOptions(args, "-o -O --rcfile --init-file")
	switch {
	case found.has("-c") && len(args) > 0:
		s.params = args[min(2, len(args)):]
		w.inner(args[0], s)
	case len(args) == 0 || args[0] == "-" || found.has("-s"):
		source := s.stdin
		s.stdin, s.params = "", args
		w.inner(source, s)
	}
}

func (w *walker) xargs(c command) {
	found, args := leadingOptions(c.args[1:], "-a -d -E -I -L -n -P -s")
	input := strings.Fields(c.stdin)
	if len(input) == 0 {
		input = []string{unknown}
	}
	c.flagAt = 0
	mark, ok := found.value("-I")
	if !ok {
		w.wrapped(c, slices.Concat(args, input))
		return
	}
	for _, item := range input[:min(len(input), maxSteps)] {
		w.wrapped(c, w.replaced(args, mark, item))
	}
}

func (w *walker) replaced(args []string, mark, with string) []string {
	result := make([]string, len(args))
	for i, arg := range args {
		if w.bytes += len(arg) + strings.Count(arg, mark)*len(with); w.bytes > maxBytes {
			return nil
		}
		result[i] = strings.ReplaceAll(arg, mark, with)
	}
	return result
}
