package hooks

import (
	"encoding/json"
	"strings"

	"github.com/leasefence/leasefence/api"
)

// maxText is under what Claude Code and Codex pass on to a model in full.
const maxText = 8000

// answer is what a hook says. It has no way to say "allow", which in Claude
// Code skips the user's permission prompt.
type answer struct {
	// denial refuses the tool call, and is shown to the model.
	denial string
	// context is shown to the model.
	context string
	// warning is shown to the user.
	warning string
	// input replaces the tool's whole input.
	input json.RawMessage
	// messages replace the conversation for one request.
	messages []json.RawMessage
}

func paragraphs(texts ...string) string {
	var kept []string
	for _, text := range texts {
		if text = strings.TrimSpace(text); text != "" {
			kept = append(kept, text)
		}
	}
	return strings.Join(kept, "\n\n")
}

// render returns the hook's standard output, which is empty if it has nothing
// to say.
func (h *Harness) render(e event, a answer) ([]byte, error) {
	if e.moment == beforeCompaction {
		// Claude Code hands plain text to its summariser.
		return []byte(a.context + "\n"), nil
	}
	a.denial, a.context = api.Clip(a.denial, maxText), api.Clip(a.context, maxText)
	fields := h.encode(e, a)
	if a.warning != "" {
		fields["systemMessage"] = a.warning
	}
	if len(fields) == 0 {
		return nil, nil
	}
	out, err := json.Marshal(fields)
	return append(out, '\n'), err
}

// encodeClaude also serves Codex, which runs the tool if an answer has a field
// that it does not know.
func encodeClaude(e event, a answer) map[string]any {
	if a.denial != "" {
		return specific(e, map[string]any{"permissionDecision": "deny", "permissionDecisionReason": a.denial})
	}
	fields := map[string]any{}
	if a.context != "" {
		fields["additionalContext"] = a.context
	}
	if a.input != nil {
		fields["updatedInput"] = a.input
	}
	return specific(e, fields)
}

func encodeGemini(e event, a answer) map[string]any {
	if a.denial != "" {
		return map[string]any{"decision": "deny", "reason": a.denial}
	}
	fields := map[string]any{}
	if a.context != "" {
		fields["additionalContext"] = a.context
	}
	if a.input != nil {
		fields["tool_input"] = a.input
	}
	if a.messages != nil {
		// The request's other parts stay as they are only if they are left out.
		fields["llm_request"] = map[string]any{"messages": a.messages}
	}
	return specific(e, fields)
}

func specific(e event, fields map[string]any) map[string]any {
	if len(fields) == 0 {
		return fields
	}
	fields["hookEventName"] = e.name
	return map[string]any{"hookSpecificOutput": fields}
}
