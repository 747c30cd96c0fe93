package install

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/tailscale/hujson"

	"github.com/leasefence/leasefence/internal/harness/hooks"
)

const onPath = "command -v " + program + " >/dev/null"

// Every harness denies a call whose hook exits 2 and says why.
const (
	failed = " && exit; echo 'Leasefence could not check this call, so it was not made. " +
		"Ask the user to run: leasefence doctor' >&2; exit 2"
	absent = " && exit; echo 'Leasefence guards this clone, but its program is not on PATH. " +
		"Ask the user to put it back.' >&2; exit 2"
)

// hookFile is the hooks of one harness in one file.
type hookFile struct {
	*hooks.Harness
	path string
	// gate is the shell's words that end a hook where it does not apply.
	gate string
	// personal tells the hooks of a user's folder by their gate, since the user's own
	// may run leasefence too.
	personal bool
}

func (f hookFile) plain() string { return program + " hook " + f.Name }

// beforeTool is the event whose hook can deny a call.
func (f hookFile) beforeTool() string {
	events := f.Events()
	return events[slices.IndexFunc(events, func(event string) bool {
		return event == "BeforeTool" || strings.EqualFold(event, "PreToolUse")
	})]
}

// command passes where the program is missing, and denies a call if the program dies.
func (f hookFile) command(event string) string {
	pass := "exit 0"
	if f.Harness == hooks.Cursor {
		// Cursor may block on output that is not JSON.
		pass = "exec echo {}"
	}
	command := f.gate + onPath + " || " + pass + "; " + f.plain()
	if event == f.beforeTool() {
		command += failed
	}
	return command
}

// runsHook also knows a hook that the user adjusted.
func (f hookFile) runsHook(command string) bool {
	return (!f.personal || strings.HasPrefix(command, f.gate)) &&
		regexp.MustCompile(ourProgram+`\s+hook\s+`+f.Name+`\b`).MatchString(command)
}

// hooks registers the hook for each event.
func (f hookFile) hooks() part { return f.handlers("hooks", f.Events(), f.command, f.runsHook) }

// required denies every call where the program is missing. It is never committed.
func (f hookFile) required() part {
	return f.only("check for the program", []string{f.beforeTool()}, f.gate+onPath+absent)
}

func (f hookFile) only(what string, events []string, command string) part {
	return f.handlers(what, events, func(string) string { return command }, func(found string) bool { return found == command })
}

// update replaces the bare command of earlier releases, which stops a person who
// lacks the program.
func (f hookFile) update() part {
	return f.amend("hooks that pass without the program", func(d *document, at []string) {
		if command := d.at(at...).at("command"); command.text() == f.plain() {
			command.value.Value = hujson.Literal(strconv.Quote(f.command(at[1])))
		}
	})
}

// block has Claude Code deny a call whose hook is late, or is killed with its shell.
func (f hookFile) block() part {
	return f.amend("onFailure", func(d *document, at []string) {
		if at[1] == f.beforeTool() {
			d.put("block", append(at, "onFailure")...)
		}
	})
}

// amend edits the handlers that run the hook. The edits go when the handlers do.
func (f hookFile) amend(what string, change func(d *document, at []string)) part {
	return part{what: what, path: f.path, optional: true, remove: unchanged, add: editJSON(func(d *document) {
		for _, at := range findHandlers(d, f.runsHook) {
			change(d, at)
		}
	})}
}

// flat harnesses list handlers where the others list groups of them.
func (f hookFile) flat() bool { return f.Harness == hooks.Copilot || f.Harness == hooks.Cursor }

type handler struct {
	Type       string `json:"type,omitempty"`
	Command    string `json:"command"`
	Timeout    int64  `json:"timeout,omitempty"`
	TimeoutSec int64  `json:"timeoutSec,omitempty"`
}

func (f hookFile) entry(event, command string) any {
	one := handler{Type: "command", Command: command, Timeout: int64(f.Timeout(event).Seconds())}
	switch f.Harness {
	case hooks.Gemini:
		one.Timeout = f.Timeout(event).Milliseconds()
	case hooks.Copilot:
		one.Timeout, one.TimeoutSec = 0, one.Timeout
	}
	if f.flat() {
		return one
	}
	return map[string]any{"hooks": []handler{one}}
}

func (f hookFile) handlers(what string, events []string, command func(event string) string, ours func(string) bool) part {
	add := func(d *document) {
		if f.flat() {
			d.put(1, "version")
		}
		there := findHandlers(d, ours)
		for _, event := range events {
			if !slices.ContainsFunc(there, func(at []string) bool {
				return at[1] == event && slices.Contains([]string{"", "*", ".*"}, d.at(at[:3]...).at("matcher").text())
			}) {
				d.push(f.entry(event, command(event)), "hooks", event)
			}
		}
	}
	remove := func(d *document) {
		for _, at := range slices.Backward(findHandlers(d, ours)) {
			// A handler that is alone in its group takes the group with it.
			if len(d.at(at[:3]...).at("hooks").children()) == 1 {
				at = at[:3]
			}
			if d.drop(at...); f.flat() && len(d.children()) == 1 && d.at("version").exists() {
				d.drop("version")
			}
		}
	}
	return part{what: what, path: f.path, add: editJSON(add), remove: editJSON(remove)}
}

// findHandlers returns the path of each handler whose command matches: "hooks", the
// event, a position and, within a group, "hooks" and another position.
func findHandlers(d *document, matches func(command string) bool) (found [][]string) {
	for _, event := range d.at("hooks").children() {
		for _, group := range event.children() {
			if matches(group.at("command").text()) {
				found = append(found, []string{"hooks", event.key, group.key})
			}
			for _, one := range group.at("hooks").children() {
				if matches(one.at("command").text()) {
					found = append(found, []string{"hooks", event.key, group.key, "hooks", one.key})
				}
			}
		}
	}
	return found
}
