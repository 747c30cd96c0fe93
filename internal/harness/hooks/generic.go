package hooks

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/leasefence/leasefence/internal/harness/policy"
)

// generic is the dialect of Leasefence's own event format.
func generic(name string) *Harness {
	return &Harness{
		Harness: policy.Harness{Name: name, SpeaksBeforeTool: true, ClosesCalls: true},
		moments: moments{
			"before_model": policy.BeforeModel, "before_tool": policy.BeforeTool, "after_tool": policy.AfterTool,
			"before_approval": policy.BeforeApproval, "after_compaction": policy.Resume,
			"session_start": policy.SessionStart, "turn_end": policy.TurnEnd, "session_end": policy.SessionEnd,
		},
		mcpJoint: "_", encode: encodeGeneric,
	}
}

// parseGeneric refuses what it does not know, since a misspelt "writes" would
// leave every edit unchecked.
func parseGeneric(h *Harness, in input) (event, error) {
	var g struct {
		Event, Session, Agent, Cwd, Call, Command, Tool string
		Reads, Writes                                   []string
		Failed                                          bool
	}
	if in.cut {
		return event{}, fmt.Errorf("the event is larger than %d MiB", policy.MaxEvent>>20)
	}
	decoder := json.NewDecoder(bytes.NewReader(in.raw))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&g); err != nil {
		return event{}, fmt.Errorf("the event is not in the generic format: %s", strings.TrimPrefix(err.Error(), "json: "))
	}
	dir := workingFolder(g.Cwd)
	e := event{name: g.Event, Event: policy.Event{Moment: h.moments[g.Event], Session: g.Session, Subagent: g.Agent, Dir: dir}}
	if e.Moment == policy.Ignored {
		return e, fmt.Errorf("the event %.60q is unknown; it may be %s", g.Event, strings.Join(h.Events(), ", "))
	}
	e.Tool = policy.Tool{ID: cmp.Or(g.Call, g.Command, g.Tool), Command: g.Command, Dir: dir, Failed: g.Failed, Edits: edited(dir, g.Writes...)}
	h.parseMCP(&e.Tool, g.Tool)
	for _, path := range g.Reads {
		e.Tool.Reads = append(e.Tool.Reads, absolute(dir, path))
	}
	return e, nil
}

func encodeGeneric(_ event, a policy.Answer) map[string]any {
	return present(map[string]any{"holder": a.Holder, "deny": a.Denial, "context": a.Context, "warning": a.Warning})
}
