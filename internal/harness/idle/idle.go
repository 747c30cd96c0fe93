// Package idle ends a hook that has nothing to do, before the packages of the
// service and the guards are initialised, which takes most of a hook's time.
//
// It decides nothing. A full hook that finds its holder idle leaves a Pass, and a
// later call is skipped only if the pass still holds and the call is plainly
// harmless. In any doubt the full hook runs.
//
// Go initialises a package once its imports are ready, so this one imports only the
// journal and the standard library.
package idle

import (
	"cmp"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/leasefence/leasefence/internal/agent/session/journal"
)

// Consumed is the start of standard input, which the full hook must read first.
var Consumed []byte

func init() {
	if len(os.Args) != 3 || os.Args[1] != "hook" {
		return
	}
	if Consumed, _ = io.ReadAll(io.LimitReader(os.Stdin, 256<<10)); Skips(os.Args[2], Consumed) {
		os.Exit(0)
	}
}

// Pass lets a session's harmless calls skip the full hook.
type Pass struct {
	// Root is the project's, Dir the session's working folder, and Tree its work tree.
	Root, Dir, Tree string
	// Journal is still told of each call.
	Journal journal.Journal
	// Words make a command suspect, and Names a path or a command. They are in lower case.
	Words, Names []string
	// Stamps has the times of the files and folders whose change ends the pass.
	Stamps map[string]int64
}

// Scripts is the word of a pass that makes a command suspect if it may run a script.
const Scripts = "./"

// Path is where a session's pass is kept, or empty if its id is no file name.
func Path(harness, session string) string {
	base := os.Getenv("LEASEFENCE_STATE_DIR")
	if home := os.Getenv("HOME"); base == "" && home != "" {
		base = cmp.Or(os.Getenv("XDG_STATE_HOME"), home+"/.local/state") + "/leasefence"
	}
	if session == "" || !only(session, "-_") || !strings.HasPrefix(base, "/") {
		return ""
	}
	return base + "/sessions/" + harness + "-" + session + ".pass"
}

// Watch has the pass end when a file or folder is no longer as it is now.
func (p *Pass) Watch(path string) {
	if p.Stamps == nil {
		p.Stamps = map[string]int64{}
	}
	p.Stamps[path] = stamp(path)
}

func stamp(path string) int64 {
	info, err := os.Stat(path)
	if err != nil {
		return 0
	}
	return info.ModTime().UnixNano()
}

// Save leaves the pass at a path, if it can.
func (p *Pass) Save(path string) {
	next := path + "." + strconv.Itoa(os.Getpid())
	if data, err := json.Marshal(p); err == nil && os.WriteFile(next, data, 0o600) == nil {
		_ = os.Rename(next, path)
	}
}

// Holds returns the pass at a path if it is still good for a working folder, or else nil.
func Holds(path, dir string) *Pass {
	var p Pass
	if data, err := os.ReadFile(path); err != nil || json.Unmarshal(data, &p) != nil || p.Dir != dir || p.Names == nil {
		return nil
	}
	for path, was := range p.Stamps {
		if stamp(path) != was {
			return nil
		}
	}
	return &p
}

// Skips reports whether an event is a tool call that its session's pass covers, and then
// notes the call in the journal.
func Skips(harness string, event []byte) bool {
	var e struct {
		Name     string `json:"hook_event_name"`
		Session  string `json:"session_id"`
		Subagent string `json:"agent_id"`
		Dir      string `json:"cwd"`
		Tool     string `json:"tool_name"`
		Input    struct {
			Command string `json:"command"`
			Dir     string `json:"dir_path"`
			Path    string `json:"file_path"`
		} `json:"tool_input"`
	}
	if json.Unmarshal(event, &e) != nil || e.Subagent != "" || !among(e.Name, "PreToolUse PostToolUse BeforeTool AfterTool") {
		return false
	}
	p, after := Holds(Path(harness, e.Session), e.Dir), among(e.Name, "PostToolUse AfterTool")
	switch {
	case p == nil:
		return false
	case among(e.Tool, "Bash run_shell_command") && e.Input.Dir == "" && p.plainCommand(e.Input.Command):
		if after {
			p.Journal.Ended("")
		} else {
			p.Journal.Began("", p.Tree)
		}
	case among(e.Tool, "Write Edit write_file replace") && p.plainPath(e.Input.Path):
		if after {
			p.Journal.Wrote(e.Input.Path)
		}
	default:
		return (among(e.Tool, "Read read_file") && p.plainPath(e.Input.Path)) ||
			among(e.Tool, "Grep Glob WebFetch WebSearch TodoWrite glob grep_search list_directory update_plan")
	}
	return true
}

func (p *Pass) plainCommand(command string) bool {
	command = strings.NewReplacer("2>&1 ", " ", ">/dev/null ", " ", `"`, "", "'", "").Replace(command + " ")
	return strings.TrimSpace(command) != "" && only(command, " _./:=,@+%|&;-") && !mentions(command, slices.Concat(p.Words, p.Names)) &&
		(!slices.Contains(p.Words, Scripts) || !p.namesScript(command))
}

func (p *Pass) namesScript(command string) bool {
	words := strings.FieldsFunc(command, func(r rune) bool { return strings.ContainsRune(" |&;", r) })
	sourced := slices.Contains(words, ".")
	return slices.ContainsFunc(words, func(word string) bool {
		if !filepath.IsAbs(word) {
			word = p.Dir + "/" + word
		}
		info, err := os.Stat(word)
		return err == nil && !info.IsDir() && (sourced || info.Mode()&0o111 != 0)
	})
}

// plainPath wants a file in the project itself, with no link and no other project on the way.
func (p *Pass) plainPath(path string) bool {
	rest, inside := strings.CutPrefix(path, p.Root+"/")
	if !inside || path != filepath.Clean(path) || !only(rest, " _./@+-") || strings.Contains("/"+rest, "/.") || mentions(rest, p.Names) {
		return false
	}
	for at := path; at != p.Root; at = filepath.Dir(at) {
		if info, err := os.Lstat(at); (err == nil && info.Mode()&os.ModeSymlink != 0) || stamp(at+"/.leasefence.yaml") != 0 {
			return false
		}
	}
	return true
}

func isSeparator(r rune) bool { return (r < 'a' || r > 'z') && (r < '0' || r > '9') }

// Split returns the words of a text, as a pass compares them.
func Split(text string) []string { return strings.FieldsFunc(strings.ToLower(text), isSeparator) }

func mentions(text string, words []string) bool {
	return slices.ContainsFunc(Split(text), func(word string) bool { return slices.Contains(words, word) })
}

func among(word, words string) bool { return slices.Contains(strings.Fields(words), word) }

// only reports whether a text has nothing but ASCII letters, digits and these signs.
func only(text, signs string) bool {
	return !strings.ContainsFunc(strings.ToLower(text), func(r rune) bool { return isSeparator(r) && !strings.ContainsRune(signs, r) })
}
