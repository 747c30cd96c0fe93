package agent

import (
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/leasefence/leasefence/api"
)

// line returns the command that asks for the same, and waits for it.
func (req AcquireRequest) line(verb string, flags ...string) string {
	words := append([]string{"leasefence", verb}, flags...)
	for _, name := range req.Resources {
		if strings.HasPrefix(name, "-") {
			name = "./" + name
		}
		words = append(words, name)
	}
	flag := func(given bool, flag ...string) {
		if given {
			words = append(words, flag...)
		}
	}
	flag(req.Shared, "--shared")
	flag(req.Files, "--files")
	flag(req.Any, "--any")
	flag(req.TTL != 0, "--ttl", req.TTL.String())
	flag(req.Purpose != "", "--purpose", req.Purpose)
	flag(true, "--wait", strings.Replace(max(req.Wait, 5*time.Minute).String(), "m0s", "m", 1))
	flag(req.Command != nil, slices.Concat([]string{"--"}, req.Command)...)
	for i, word := range words {
		words[i] = api.ShellQuote(word)
	}
	return api.Printable(strings.Join(words, " "))
}

// waitLine is for a write. One of a file must not queue for the database too, which
// would keep the folder's holder from testing its own migration.
func (a *Agent) waitLine(r api.Resource, action api.Action) string {
	return AcquireRequest{Resources: []string{r.Name}, Files: action == api.ActionEdit && a.hasDatabase(r)}.line("acquire")
}

// withWait gives a HELD that is about another holder the command that waits for it.
func withWait(err error, line string) error {
	const longest = 1000
	held, ok := errors.AsType[*api.Error](err)
	if ok && held.Code == api.CodeHeld && held.Reason == "" && len(held.HeldBy)+len(held.Waiters) > 0 && len(line) <= longest {
		held.Detail = strings.TrimSuffix(held.Detail, api.HeldAdvice) + ". Do other work, or wait for it with: " + line
	}
	return err
}
