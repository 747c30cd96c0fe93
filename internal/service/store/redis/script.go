package redis

import (
	"embed"
	"fmt"
	"io/fs"
	"regexp"
	"slices"
	"strings"
	"sync"

	goredis "github.com/redis/go-redis/v9"
)

//go:embed lua
var luaFiles embed.FS

// script is a Lua script with its source, for a Redis that does not have it.
type script struct {
	source, sha string
	// function does the same, if it is not empty, on a node that has the library.
	function string
}

// The scripts, each put together on first use.
var (
	readyScript         = sync.OnceValue(func() *script { return newScript(luaFile("ready"), "") })
	registerScript      = sync.OnceValue(func() *script { return newScript(luaFile("register"), "") })
	applyScript         = sync.OnceValue(func() *script { return rulesScript("#!lua", "_apply") })
	applyWhenFullScript = sync.OnceValue(func() *script { return rulesScript("#!lua flags=allow-oom", "_apply_when_full") })
)

func newScript(source, function string) *script {
	return &script{source: source, sha: goredis.NewScript(source).Hash(), function: function}
}

func rulesScript(shebang, function string) *script {
	return newScript(shebang+"\nlocal function define()\n"+assemble()+"end\nreturn define()(KEYS, ARGV)\n", rulesLibrary().name+function)
}

// baseRules are the files that every run needs, and whose locals all others see.
var baseRules = []string{"txn", "record", "tables", "overlap", "life", "run"}

// assemble joins the rules and the operations into the body of a Lua function, which
// returns one that takes the keys and the arguments. A script pays on every run for
// each function that it defines, so each file beyond the base runs only when it is
// first wanted.
func assemble() string {
	var b strings.Builder
	for _, name := range baseRules {
		b.WriteString(luaFile("rules/"+name) + "\n")
	}
	b.WriteString("setmetatable(t, { __index = function(_, missing)\n")
	defined := regexp.MustCompile(`(?m)^function t\.(\w+)`)
	for _, name := range luaNames("rules") {
		if slices.Contains(baseRules, name) {
			continue
		}
		var tests []string
		for _, match := range defined.FindAllStringSubmatch(luaFile("rules/"+name), -1) {
			tests = append(tests, fmt.Sprintf("missing == %q", match[1]))
		}
		fmt.Fprintf(&b, "if %s then\n%send\n", strings.Join(tests, "\nor "), luaFile("rules/"+name))
	}
	b.WriteString("return rawget(t, missing)\nend })\nreturn t.runner(function(operation)\n")
	for _, name := range luaNames("ops") {
		fmt.Fprintf(&b, "if operation == %q then\n%send\n", name, luaFile("ops/"+name))
	}
	return b.String() + "end)\n"
}

func luaNames(dir string) []string {
	entries, err := fs.ReadDir(luaFiles, "lua/"+dir)
	if err != nil {
		panic(err)
	}
	var names []string
	for _, entry := range entries {
		names = append(names, strings.TrimSuffix(entry.Name(), ".lua"))
	}
	return names
}

func luaFile(name string) string {
	text, err := luaFiles.ReadFile("lua/" + name + ".lua")
	if err != nil {
		panic(err)
	}
	return string(text)
}
