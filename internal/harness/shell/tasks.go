package shell

import (
	"cmp"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// TaskRunners are the programs that run a task by its name, and Shells those that run a shell script.
const (
	TaskRunners = "make gmake just npm pnpm yarn bun"
	Shells      = "sh bash zsh dash ksh ash source"
)

func isMake(name string) bool { return name == "make" || name == "gmake" || name == "just" }

// respell adds the spellings of a program that runs a task or a script, and finds the
// file. It is false if nothing would be run.
func (r *Run) respell(args []string) bool {
	if len(args) == 0 {
		return true
	}
	switch name := strings.TrimRight(program(args[0]), "0123456789."); {
	case isMake(name):
		return r.recipes(name, args[1:])
	case among(name, TaskRunners):
		r.packageScript(args[1:])
	case among(name, Shells+" python py php node ruby tsx ts-node") || args[0] == ".":
		found, rest := leadingOptions(args[1:], "-d -o -r -W -X --require --import")
		if len(rest) > 0 && !found.has("-c", "-n", "-l", "--check") {
			r.spellings = append(slices.Clip(r.spellings), rest)
			r.file, _ = resolve(r.Dir, rest[0])
			r.args, r.foreign = rest[1:], name != "" && !among(name, Shells)
		}
	case strings.Contains(args[0], "/"):
		r.file, _ = resolve(r.Dir, args[0])
		r.args = args[1:]
	}
	return true
}

func (r *Run) recipes(name string, args []string) bool {
	found, operands := mixedOptions(args, "-C -d -f -I --directory --file --makefile --justfile")
	dir, _ := found.value("-C", "--directory")
	r.Dir = enter(r.Dir, dir)
	files := []string{"GNUmakefile", "makefile", "Makefile"}
	if name == "just" {
		files = []string{"justfile", "Justfile", ".justfile"}
	} else {
		name = "make"
	}
	if file, ok := found.value("-f", "--file", "--makefile", "--justfile"); ok {
		files = []string{file}
	}
	r.file, _ = resolve(r.Dir, append(existing(r.Dir, files), "")[0])
	for _, target := range operands {
		if variable, value, assigns := strings.Cut(target, "="); assigns {
			r.Vars = maps.Collect(maps.All(r.Vars))
			r.Vars[variable] = value
		} else {
			r.Tasks, r.spellings = append(r.Tasks, target), append(slices.Clip(r.spellings), []string{name, target})
		}
	}
	if r.Tasks == nil {
		r.Tasks = []string{""}
	}
	return !found.has("-n", "-q", "--just-print", "--list", "--show")
}

func (r *Run) packageScript(args []string) {
	found, rest := leadingOptions(args, nodeOptions)
	if len(rest) > 2 && rest[0] == "workspace" {
		rest = rest[2:]
	}
	if len(rest) > 0 && (rest[0] == "run" || rest[0] == "run-script") {
		_, rest = leadingOptions(rest[1:], nodeOptions)
	}
	if len(rest) == 0 {
		return
	}
	dir, _ := found.value("-C", "--prefix", "--dir", "--cwd")
	r.Dir, r.Tasks = enter(r.Dir, dir), rest[:1]
	r.file, _ = resolve(r.Dir, "package.json")
	r.spellings = append(slices.Clip(r.spellings), append([]string{"npm", "run"}, rest...))
	// Yarn, pnpm and Bun run a package's program if they find no such script. Their own
	// subcommands are no programs.
	if !among(rest[0], "add install remove test update") {
		r.spellings = append(r.spellings, rest)
	}
}

// Opens is true of a run that has an inside.
func (r Run) Opens() bool { return r.file != "" }

// Names returns what the run's tasks are called, or its shell script and the arguments
// of that. It is nil for any other run, whose inside cannot be followed.
func (r Run) Names() []string {
	if r.Tasks != nil || r.file == "" || r.foreign {
		return r.Tasks
	}
	first, _, _ := strings.Cut(readText(r.file), "\n")
	isShell := func(word string) bool { return among(program(word), Shells) }
	if strings.HasPrefix(first, "#!") && !slices.ContainsFunc(strings.Fields(first), isShell) {
		return nil
	}
	return append([]string{filepath.Base(r.file)}, r.args...)
}

// Key is the same for two runs that have the same inside.
func (r Run) Key() string {
	return strings.Join(slices.Concat([]string{r.file}, r.Tasks, r.args), "\x00")
}

// Inside returns the effects of the run's tasks, or of its script, as far as the file
// shows them. It runs nothing: even `make -n` would.
func (r Run) Inside() Effects {
	text, source := readText(r.file), ""
	switch {
	case r.Tasks == nil:
		source = text
	case filepath.Base(r.file) == "package.json":
		scripts := gjson.Get(text, "scripts").Map()
		for _, prefix := range []string{"pre", "", "post"} {
			source += "(" + cmp.Or(scripts[prefix+r.Tasks[0]].Str, ":") + "\n)\n"
		}
	default:
		source = parseMakefile(text, r.Dir, r.Vars).commands(r.Tasks, map[string]bool{})
	}
	w := walker{chooses: r.Tasks == nil}
	return w.analyze(source, &scope{dir: r.Dir, vars: r.Vars, params: r.args, shared: true, sourced: true})
}

// readText returns nothing for what is no text file of a size that can be followed.
func readText(path string) string {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() || info.Size() > maxText {
		return ""
	}
	data, _ := os.ReadFile(path)
	if slices.Contains(data, 0) {
		return ""
	}
	return strings.ReplaceAll(string(data), "\r\n", "\n")
}
