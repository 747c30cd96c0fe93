package shell

import (
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"
)

// quietCommands are git's own commands that push nothing. No alias can take
// such a name, so they need no look at the configuration.
var quietCommands = strings.Fields(`add am apply archive bisect blame cat-file check-ignore cherry cherry-pick clean
	clone commit describe diff diff-tree fetch for-each-ref format-patch fsck gc grep help init log ls-files ls-remote
	ls-tree merge merge-base notes pull range-diff reflog remote reset rev-list rev-parse revert shortlog show show-ref
	stash status symbolic-ref tag update-index version worktree`)

// repoChanges is what earlier parts of the command do to a repository.
type repoChanges struct {
	branch string
	// config is in the form of git's -c options.
	config []string
}

// gitCall is one run of git, with the options that precede its subcommand.
type gitCall struct {
	*walker
	scope   *scope
	global  []string
	changes *repoChanges
}

func (w *walker) git(args []string, s *scope) {
	g := gitCall{walker: w, scope: s.clone()}
	g.run(args)
}

func (g gitCall) run(args []string) {
	if args = g.globalOptions(args); len(args) == 0 {
		return
	}
	dir, root := g.scope.dir, workTree(g.scope.dir)
	if g.repos[root] == nil {
		g.repos[root] = &repoChanges{}
	}
	g.changes = g.repos[root]
	switch name, rest := args[0], args[1:]; name {
	case "push", "send-pack", "http-push":
		g.push(rest)
	case "checkout", "switch":
		g.checkout(name, rest)
	case "branch":
		if found, names := mixedOptions(rest, ""); found.has("-m", "-M", "--move") && len(names) == 1 {
			g.changes.branch = names[0]
		}
	case "config":
		g.configure(rest)
	case "restore":
		if found, paths := mixedOptions(rest, "-s --source"); !found.has("-S", "--staged") || found.has("-W", "--worktree") {
			g.writeAll(dir, paths, false)
		}
	case "rm":
		if found, paths := mixedOptions(rest, ""); !found.has("--cached", "-n", "--dry-run") {
			g.writeAll(dir, paths, found.has("-r"))
		}
	case "mv":
		g.copy(dir, rest, true)
	case "rebase":
		found, _ := mixedOptions(rest, "-x --exec")
		if text, ok := found.value("-x", "--exec"); ok {
			g.inner(text, g.scope)
		}
	case "submodule":
		if i := slices.Index(rest, "foreach"); i >= 0 {
			_, words := leadingOptions(rest[i+1:], "")
			g.inner(strings.Join(words, " "), g.scope)
		}
	default:
		if !slices.Contains(quietCommands, name) {
			g.alias(name, rest)
		}
	}
}

// globalOptions keeps those that choose the repository or its configuration.
func (g *gitCall) globalOptions(args []string) []string {
	valued := []string{"-C", "-c", "--config-env", "--git-dir", "--work-tree", "--namespace", "--attr-source"}
	for len(args) > 0 && isOption(args[0]) {
		found := options{}
		args = found.take(args, valued)
		for name, value := range found {
			switch name {
			case "-C":
				g.scope.dir = enter(g.scope.dir, value)
			case "-c":
				g.global = append(slices.Clip(g.global), "-c", value)
			case "--config-env":
				key, variable, _ := strings.Cut(value, "=")
				g.global = append(slices.Clip(g.global), "-c", key+"="+g.scope.Get(variable).Str)
			case "--git-dir", "--work-tree":
				g.global = append(slices.Clip(g.global), name+"="+value)
			}
		}
	}
	return args
}

func (g gitCall) checkout(name string, args []string) {
	found, operands := mixedOptions(args, "-b -B -c -C --create --force-create --orphan")
	if branch, ok := found.value("-b", "-B", "-c", "-C", "--create", "--force-create", "--orphan"); ok {
		g.changes.branch = branch
		return
	}
	if end := slices.Index(args, "--"); name == "checkout" && end >= 0 {
		g.writeAll(g.scope.dir, args[end+1:], false)
		return
	}
	var paths []string
	for _, operand := range operands {
		if path, ok := resolve(g.scope.dir, operand); ok && name == "checkout" {
			if _, err := os.Lstat(path); err == nil {
				paths = append(paths, path)
			}
		}
	}
	switch {
	case len(paths) > 0:
		g.writeAll(g.scope.dir, paths, false)
	case len(operands) != 1:
	case operands[0] == "-":
		g.changes.branch = unknown
	case found.has("-t", "--track"):
		_, g.changes.branch, _ = strings.Cut(operands[0], "/")
	default:
		g.changes.branch = operands[0]
	}
}

func (g gitCall) configure(args []string) {
	_, words := leadingOptions(args, "-f --file --type")
	if len(words) > 0 && words[0] == "set" {
		_, words = leadingOptions(words[1:], "-f --file --type")
	}
	if len(words) >= 2 && strings.Contains(words[0], ".") {
		g.changes.config = append(g.changes.config, "-c", words[0]+"="+words[1])
	}
}

func (g gitCall) alias(name string, args []string) {
	text := g.config().last("alias." + strings.ToLower(name))
	if source, ok := strings.CutPrefix(text, "!"); ok {
		g.scope.params = args
		g.inner(source+` "$@"`, g.scope)
	} else if text != "" {
		words := strings.Fields(strings.NewReplacer(`"`, "", "'", "").Replace(text))
		g.descend(true, func() { g.run(slices.Concat(words, args)) })
	}
}

// gitConfig holds each key's values in order.
type gitConfig map[string][]string

func (c gitConfig) last(key string) string {
	if values := c[key]; len(values) > 0 {
		return values[len(values)-1]
	}
	return ""
}

// config asks git, which alone knows how files, includes, variables and
// options add up.
func (g gitCall) config() gitConfig {
	listing, ok := g.ask(g.scope.dir, "config", "--list", "-z")
	if !ok {
		// The folder may be one that the command has yet to make.
		listing, _ = g.ask(os.TempDir(), "config", "--list", "-z")
	}
	config := gitConfig{}
	for entry := range strings.SplitSeq(listing, "\x00") {
		key, value, valued := strings.Cut(entry, "\n")
		if !valued {
			value = "true"
		}
		config[key] = append(config[key], value)
	}
	return config
}

// ask runs a git command that only reads. Of the analysed command's variables
// it passes on just those that choose the repository and its configuration.
func (g gitCall) ask(dir string, args ...string) (string, bool) {
	cmd := exec.CommandContext(g.ctx, "git", slices.Concat(g.changes.config, g.global, args)...)
	cmd.Dir, cmd.Env, cmd.WaitDelay = dir, os.Environ(), time.Second
	for name, value := range g.scope.vars {
		if strings.HasPrefix(name, "GIT_CONFIG") || slices.Contains([]string{"GIT_DIR", "HOME", "XDG_CONFIG_HOME"}, name) {
			cmd.Env = append(cmd.Env, name+"="+value)
		}
	}
	out, err := cmd.Output()
	g.Incomplete = g.Incomplete || g.ctx.Err() != nil
	return strings.TrimSuffix(string(out), "\n"), err == nil
}
