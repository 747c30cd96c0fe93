package install

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/leasefence/leasefence/internal/harness/hooks"
)

const program = "leasefence"

// ourProgram matches the program under any folder, since a user may have made
// the path absolute.
const ourProgram = `(^|[\s/\\"'])` + program + `(\.exe)?["']?`

// leasesOnly keeps the MCP server's list of tools short: where hooks run, a
// harness's own tools are fenced.
const leasesOnly = "--leases-only"

// listPart keeps items in a list of strings.
func listPart(what, path string, at, items []string) part {
	add := func(d *document) {
		for _, item := range items {
			if !slices.Contains(d.at(at...).texts(), item) {
				d.push(item, at...)
			}
		}
	}
	remove := func(d *document) {
		for _, item := range items {
			if i := slices.Index(d.at(at...).texts(), item); i >= 0 {
				d.drop(append(slices.Clip(at), strconv.Itoa(i))...)
			}
		}
	}
	return part{what: what, path: path, add: editJSON(add), remove: editJSON(remove)}
}

type server struct {
	Type    string            `json:"type,omitempty"`
	Command string            `json:"command"`
	Args    []string          `json:"args"`
	Env     map[string]string `json:"env,omitempty"`
	Tools   []string          `json:"includeTools,omitempty"`
}

func serverPart(path string, entry server) part {
	const servers, name = "mcpServers", hooks.ServerName
	entry.Command, entry.Args = program, append([]string{"mcp", leasesOnly}, entry.Args...)
	ours := func(n node) bool {
		return regexp.MustCompile(ourProgram + `\s+mcp\b`).MatchString(n.at("command").text() + " " + strings.Join(n.at("args").texts(), " "))
	}
	add := func(d *document) {
		if d.put(entry, servers, name); d.err == nil && !ours(d.at(servers, name)) {
			d.err = fmt.Errorf("it already has an MCP server named %q that does not run `%s mcp`; rename or remove that one", name, program)
		}
		for _, variable := range slices.Sorted(maps.Keys(entry.Env)) {
			d.put(entry.Env[variable], servers, name, "env", variable)
		}
	}
	remove := func(d *document) {
		if ours(d.at(servers, name)) {
			d.drop(servers, name)
		}
	}
	return part{what: "MCP server", path: path, add: editJSON(add), remove: editJSON(remove)}
}
