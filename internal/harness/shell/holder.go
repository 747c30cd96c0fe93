package shell

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/leasefence/leasefence/api"
)

const holderVariable = "LEASEFENCE_HOLDER"

// holderCommands are the subcommands whose result depends on the holder.
var holderCommands = []string{
	"acquire", "migrate", "push", "read", "release", "renew", "run", "scrub", "seal", "state", "status", "write",
}

// Words returns the subcommand and its operands, without flags and without the
// command of a run.
func (c Call) Words() []string {
	_, words := c.parse()
	return words
}

// Has reports whether the call has one of these flags.
func (c Call) Has(flags ...string) bool {
	found, _ := c.parse()
	return found.has(flags...)
}

func (c Call) parse() (options, []string) {
	own := c.Args
	if end := slices.Index(own, "--"); end >= 0 {
		own = own[:end]
	}
	return mixedOptions(own, "--api-key --ca-file --config --expect --holder --namespace --note --purpose --state-dir --ttl --url --wait")
}

func (w *walker) leasefence(c command) {
	call := Call{Args: c.args[1:], Dir: c.dir, flagAt: c.flagAt}
	found, words := call.parse()
	call.Holder, call.inRun = cmp.Or(found["--holder"], c.vars[holderVariable]), len(c.under) > 0
	for _, flag := range settingFlags {
		_, set := c.vars["LEASEFENCE_"+strings.ToUpper(strings.ReplaceAll(flag[len("--"):], "-", "_"))]
		call.Elsewhere = call.Elsewhere || (flag != "--holder" && (set || found.has(flag)))
	}
	w.Calls = append(w.Calls, call)

	switch end := slices.Index(call.Args, "--"); {
	case len(words) > 0 && words[0] == "push":
		w.Pushes = append(w.Pushes, Push{Dir: c.dir, Refs: pathspecs(words[1:]), Fenced: true})
	case len(words) > 0 && words[0] == "run" && end >= 0:
		c.scope = c.clone()
		c.under = append(slices.Clip(c.under), call)
		w.wrapped(c, call.Args[end+1:])
	}
}

// flagOffset finds the end of leasefence's own arguments in a call.
func flagOffset(expr *syntax.CallExpr) int {
	offset := 0
	for _, word := range expr.Args {
		switch text := word.Lit(); {
		case offset > 0 && text == "--":
			return offset
		case offset > 0 || program(text) == "leasefence":
			offset = int(word.End().Offset())
		}
	}
	return offset
}

// WithHolder returns the analysed command, changed so that its calls of
// leasefence act as holder, and whether any needed that. The flag goes last,
// so that a user's permission rule for the start of the command still matches.
// If pushes is set, its git pushes act as holder too.
func (e Effects) WithHolder(command, holder string, pushes bool) (string, bool) {
	exported := "export " + holderVariable + "=" + api.ShellQuote(holder) + "; " + command
	if pushes && slices.ContainsFunc(e.Pushes, func(p Push) bool { return !p.Fenced }) {
		return exported, true
	}
	var offsets []int
	for _, call := range e.Calls {
		if words := call.Words(); call.Holder != "" || call.inRun || len(words) == 0 || !slices.Contains(holderCommands, words[0]) {
			continue
		}
		if call.flagAt == 0 {
			return exported, true
		}
		offsets = append(offsets, call.flagAt)
	}
	slices.Sort(offsets)
	var b strings.Builder
	done := 0
	for _, offset := range slices.Compact(offsets) {
		b.WriteString(command[done:offset] + " --holder " + api.ShellQuote(holder))
		done = offset
	}
	return b.String() + command[done:], len(offsets) > 0
}

// IsOnly reports whether a command is one run of leasefence with one of these
// subcommands, in plain words, and with the user's own settings.
func IsOnly(command string, subcommands []string) bool {
	words := strings.Fields(command)
	const plain = `^([\w ./:=@,+-]|'[^']*'|"[^"$\x60\\!]*")*$`
	if len(words) < 2 || words[0] != "leasefence" || !slices.Contains(subcommands, words[1]) ||
		!regexp.MustCompile(plain).MatchString(command) {
		return false
	}
	unquoted := strings.NewReplacer(`"`, "", "'", "").Replace(command)
	return !slices.ContainsFunc(settingFlags, func(flag string) bool { return strings.Contains(unquoted, flag) })
}

// settingFlags make leasefence act as another holder, or somewhere else.
var settingFlags = []string{"--api-key", "--ca-file", "--config", "--fresh", "--holder", "--namespace", "--state-dir", "--url"}
