package redis

import (
	"embed"
	"fmt"
	"slices"
	"strings"
	"sync"

	goredis "github.com/redis/go-redis/v9"
)

//go:embed lua
var luaFiles embed.FS

// recipe says how an operation's script is put together. Redis has no way for
// one script to call another, so each carries the rule files that it uses.
type recipe struct {
	// rules are those that it usually needs, beyond baseRules.
	rules []string
	// whenFull lets it run on a Redis that is out of memory, because it only
	// reads or frees.
	whenFull bool
}

var (
	baseRules = []string{"txn", "record", "tables", "overlap", "life", "run"}
	// otherRules are defined only when first called, since defining a function
	// costs time on every run of a script.
	otherRules = []string{"grant", "holder", "list", "queue", "condition", "fence", "break"}

	recipes = map[string]recipe{
		"acquire": {rules: []string{"grant"}},
		"renew":   {rules: []string{"holder"}},
		"claim":   {rules: []string{"holder"}},
		"check":   {rules: []string{"holder"}},
		"report":  {rules: []string{"holder"}},
		"release": {rules: []string{"holder"}, whenFull: true},
		"leave":   {whenFull: true},
		"revoke":  {whenFull: true},
		"floor":   {},
		"break":   {whenFull: true},
		"sweep":   {whenFull: true},
		"list":    {whenFull: true},
		"state":   {whenFull: true},
		"events":  {whenFull: true},
	}
)

// script is a Lua script with its source, for a Redis that does not have it.
type script struct {
	source, sha string
}

func newScript(source string) *script {
	return &script{source: source, sha: goredis.NewScript(source).Hash()}
}

// scripts has every script by name.
var scripts = sync.OnceValue(func() map[string]*script {
	all := map[string]*script{"register": newScript(luaFile("register")), "ready": newScript(luaFile("ready"))}
	for name, r := range recipes {
		all[name] = newScript(r.assemble(name))
	}
	return all
})

func (r recipe) assemble(name string) string {
	var b strings.Builder
	b.WriteString("#!lua")
	if r.whenFull {
		b.WriteString(" flags=allow-oom")
	}
	for _, rules := range slices.Concat(baseRules, r.rules) {
		b.WriteString("\n" + luaFile("rules/"+rules))
	}
	b.WriteString("\nsetmetatable(t, { __index = function(_, wanted)\nsetmetatable(t, nil)\n")
	for _, rules := range otherRules {
		if !slices.Contains(r.rules, rules) {
			fmt.Fprintf(&b, "do\n%s\nend\n", luaFile("rules/"+rules))
		}
	}
	b.WriteString("return t[wanted]\nend })\n" + luaFile("ops/"+name))
	return b.String()
}

func luaFile(name string) string {
	text, err := luaFiles.ReadFile("lua/" + name + ".lua")
	if err != nil {
		panic(err)
	}
	return string(text)
}
