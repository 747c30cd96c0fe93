// Package hooks translates the hook events of coding agents for package policy, and
// its answers back. It decides nothing.
package hooks

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/tidwall/gjson"

	"github.com/leasefence/leasefence/internal/harness/policy"
	"github.com/leasefence/leasefence/internal/text"
)

// CursorFile holds Cursor's own hooks.
const CursorFile = ".cursor/hooks.json"

// input is an event's members. If it was longer than policy.MaxEvent, they are
// those that began before it was cut.
type input struct {
	raw    []byte
	fields map[string]gjson.Result
	cut    bool
}

func readInput(r io.Reader) (input, error) {
	r = text.Reader(r)
	raw, err := io.ReadAll(io.LimitReader(r, policy.MaxEvent))
	// A harness may take a closed pipe for a hook that failed.
	rest, _ := io.Copy(io.Discard, r)
	event := gjson.ParseBytes(raw)
	if err != nil || !event.IsObject() || (rest == 0 && !json.Valid(raw)) {
		return input{}, errors.New("the event on standard input is not a JSON object")
	}
	return input{raw: raw, fields: event.Map(), cut: rest > 0}, nil
}

// Handle returns what the hook prints for one event. It fails only on input that is
// no event at all.
func (h *Harness) Handle(ctx context.Context, stdin io.Reader, settings policy.Settings) ([]byte, error) {
	in, err := readInput(stdin)
	if err != nil {
		return nil, err
	}
	if in.fields[policy.KeeperField].Exists() {
		return nil, policy.Keep(ctx, in.fields["holder"].Str, in.fields["dir"].Str, settings)
	}
	// Cursor and Copilot also run Claude Code's hooks.
	switch {
	case h != Claude:
	case in.fields["cursor_version"].Exists():
		if cursorHasOwnHooks(in) {
			return Cursor.render(event{}, policy.Answer{})
		}
		// Its events have Claude Code's names, but for the first letter.
		if name := in.fields["hook_event_name"].Str; name != "" {
			in.fields["hook_event_name"] = gjson.Result{Type: gjson.String, Str: strings.ToLower(name[:1]) + name[1:]}
		}
		h = Cursor
	case os.Getenv("COPILOT_PROJECT_DIR") != "" && !in.fields["permission_mode"].Exists():
		if _, err := os.Stat(filepath.Join(os.Getenv("COPILOT_PROJECT_DIR"), CopilotFile)); err == nil {
			return nil, nil
		}
		h = Copilot
	}
	parse := parseVendor
	if h.tools == nil {
		parse = parseGeneric
	}
	e, err := parse(h, in)
	if err != nil {
		return nil, err
	}
	// Leasefence's own format names the holder in every answer.
	if h.tools == nil && e.Session == "" {
		settings = sync.OnceValues(settings)
		if options, err := settings(); err == nil && options.Holder == "" {
			return nil, errors.New(`the event has no "session", and LEASEFENCE_HOLDER is not set`)
		}
	}
	e.Harness, e.Timeout = h.Harness, h.Timeout(e.name)
	return h.render(e, policy.Decide(ctx, e.Event, settings))
}

func cursorHasOwnHooks(in input) bool {
	own, _ := os.ReadFile(filepath.Join(in.fields["workspace_roots"].Get("0").Str, CursorFile))
	return strings.Contains(string(own), "hook "+Cursor.Name)
}
