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
}

// The scripts, each put together on first use.
var (
	readyScript         = lazyScript(func() string { return luaFile("ready") })
	registerScript      = lazyScript(func() string { return luaFile("register") })
	applyScript         = lazyScript(func() string { return "#!lua\n" + assemble() })
	applyWhenFullScript = lazyScript(func() string { return "#!lua flags=allow-oom\n" + assemble() })
)

func lazyScript(source func() string) func() *script {
	return sync.OnceValue(func() *script {
		text := source()
		return &script{source: text, sha: goredis.NewScript(text).Hash()}
	})
}

// baseRules are the files that every run needs, and whose locals all others see.
var baseRules = []string{"txn", "record", "tables", "overlap", "life", "run"}

// assemble joins the rules and the operations. Defining a function costs time on
// every run, so each file beyond the base runs only when it is first wanted.
func assemble() string {
	var b strings.Builder
	for _, name := range baseRules {
		b.WriteString(luaFile("rules/"+name) + "\n")
	}
	b.WriteString("setmetatable(t, { __index = function(_, wanted)\n")
	defined := regexp.MustCompile(`(?m)^function t\.(\w+)`)
	for _, name := range luaNames("rules") {
		if slices.Contains(baseRules, name) {
			continue
		}
		var tests []string
		for _, match := range defined.FindAllStringSubmatch(luaFile("rules/"+name), -1) {
			tests = append(tests, fmt.Sprintf("wanted == %q", match[1]))
		}
		fmt.Fprintf(&b, "if %s then\n%send\n", strings.Join(tests, "\nor "), luaFile("rules/"+name))
	}
	b.WriteString("return rawget(t, wanted)\nend })\nreturn t.run(function(operation)\n")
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
