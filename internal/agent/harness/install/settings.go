package install

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/leasefence/leasefence/internal/agent/harness/hooks"
)

const program = "leasefence"

// ourProgram matches the program under any folder, since a user may have made
// the path absolute.
const ourProgram = `(^|[\s/\\"'])` + program + `(\.exe)?["']?`

type handler struct {
	Type    string `json:"type"`
	Command string `json:"command"`
	Timeout int64  `json:"timeout"`
}

func hooksPart(path string, h *hooks.Harness) part {
	ours := regexp.MustCompile(ourProgram + `\s+hook\s+` + h.Name + `\b`)
	runsUs := func(n node) bool { return ours.MatchString(n.at("command").text()) }
	add := func(d *document) error {
		for _, event := range h.Events() {
			if slices.ContainsFunc(d.at("hooks", event).children(), func(group node) bool {
				everything := slices.Contains([]string{"", "*", ".*"}, group.at("matcher").text())
				return everything && slices.ContainsFunc(d.at("hooks", event, group.key, "hooks").children(), runsUs)
			}) {
				continue
			}
			entry := handler{Type: "command", Command: program + " hook " + h.Name, Timeout: int64(h.Timeout(event).Seconds())}
			if h == hooks.Gemini {
				entry.Timeout = h.Timeout(event).Milliseconds()
			}
			if err := d.push([]string{"hooks", event}, map[string]any{"hooks": []handler{entry}}); err != nil {
				return err
			}
		}
		return nil
	}
	remove := func(d *document) error {
		for path := findHandler(d, runsUs); path != nil; path = findHandler(d, runsUs) {
			d.drop(path...)
		}
		return nil
	}
	return part{what: "hooks", path: path, add: editJSON(add), remove: editJSON(remove)}
}

// findHandler returns the path of a matching handler, or that of its group if
// it is alone there.
func findHandler(d *document, matches func(node) bool) []string {
	for _, event := range d.at("hooks").children() {
		for _, group := range d.at("hooks", event.key).children() {
			path := []string{"hooks", event.key, group.key}
			handlers := d.at(append(path, "hooks")...).children()
			switch i := slices.IndexFunc(handlers, matches); {
			case i < 0:
			case len(handlers) == 1:
				return path
			default:
				return append(path, "hooks", handlers[i].key)
			}
		}
	}
	return nil
}

type server struct {
	Type    string            `json:"type,omitempty"`
	Command string            `json:"command"`
	Args    []string          `json:"args"`
	Env     map[string]string `json:"env,omitempty"`
}

func startsOurServer(command string, args []string) bool {
	return regexp.MustCompile(ourProgram + `\s+mcp\b`).MatchString(command + " " + strings.Join(args, " "))
}

var errNameTaken = fmt.Errorf("it already has an MCP server named %q that does not run `%s mcp`; rename or remove that one", hooks.ServerName, program)

func serverPart(path string, entry server) part {
	entry.Command, entry.Args = program, append([]string{"mcp"}, entry.Args...)
	at := []string{"mcpServers", hooks.ServerName}
	ours := func(n node) bool {
		var args []string
		for _, arg := range n.at("args").children() {
			args = append(args, arg.text())
		}
		return startsOurServer(n.at("command").text(), args)
	}
	add := func(d *document) error {
		switch existing := d.at(at...); {
		case !existing.exists():
			return d.put(at[:1], at[1], entry)
		case !ours(existing):
			return errNameTaken
		}
		env := append(slices.Clip(at), "env")
		for _, name := range slices.Sorted(maps.Keys(entry.Env)) {
			if d.at(append(env, name)...).exists() {
				continue
			}
			if err := d.put(env, name, entry.Env[name]); err != nil {
				return err
			}
		}
		return nil
	}
	remove := func(d *document) error {
		if ours(d.at(at...)) {
			d.drop(at...)
		}
		return nil
	}
	return part{what: "MCP server", path: path, add: editJSON(add), remove: editJSON(remove)}
}
