package prompt_test

import (
	"strings"
	"testing"

	"github.com/leasefence/leasefence/internal/agent/harness/prompt"
	"github.com/leasefence/leasefence/internal/agent/harness/scrub"
)

func TestRuleFitsWhereHarnessesCutInstructions(t *testing.T) {
	first, _, _ := strings.Cut(prompt.Rule, "\n")
	if len(first) > 512 || len(prompt.Rule) > 2000 {
		t.Errorf("the first paragraph has %d bytes and the rule %d", len(first), len(prompt.Rule))
	}
	for _, step := range []string{"FENCED", "never a merge conflict", "stop your plan", "drop every belief", "re-read", "re-plan", "acquire anew"} {
		if !strings.Contains(first, step) {
			t.Errorf("the first paragraph lacks %q", step)
		}
	}
}

func TestScrubbingLeavesTheInstructionsWhole(t *testing.T) {
	for _, text := range []string{prompt.Rule, prompt.Summariser} {
		if removed := scrub.Claims(text, "").Removed; removed != nil {
			t.Errorf("removed %q", removed)
		}
	}
}
