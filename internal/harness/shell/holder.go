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
const holderCommands = "acquire migrate push read release renew run scrub seal state status write"

// Has reports whether the call has one of these flags.
func (c Call) Has(flags ...string) bool { return c.flags.has(flags...) }

func (w *walker) leasefence(c command) {
	own, inner := c.args[1:], []string(nil)
	if end := slices.Index(own, "--"); end >= 0 {
		own, inner = own[:end], own[end+1:]
	}
	found, words := mixedOptions(own, "--api-key --ca-file --config --expect --holder --namespace --note --purpose --state-dir --ttl --url --wait")
	call := Call{Holder: cmp.Or(found["--holder"], c.vars[holderVariable]), flags: found, inRun: len(c.under) > 0, flagAt: c.flagAt}
	if len(words) > 0 {
		call.Name, call.Operands = words[0], words[1:]
	}
	for _, flag := range settingFlags {
		_, set := c.vars["LEASEFENCE_"+strings.ToUpper(strings.ReplaceAll(flag[len("--"):], "-", "_"))]
		call.Elsewhere = call.Elsewhere || (flag != "--holder" && (set || found.has(flag)))
	}
	w.Calls = append(w.Calls, call)

	switch call.Name {
	case "push":
		w.Pushes = append(w.Pushes, Push{Dir: c.dir, Refs: pathspecs(call.Operands), Fenced: true})
	case "run":
		c.scope = c.clone()
		c.under = append(slices.Clip(c.under), call)
		w.wrapped(c, inner)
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
		if call.Holder != "" || call.inRun || !among(call.Name, holderCommands) {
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
