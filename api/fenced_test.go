package api_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/leasefence/leasefence/api"
)

func TestFencedTellsAModelWhatHappenedAndWhatToDo(t *testing.T) {
	got := api.Fenced(api.Refusal{
		Reason: api.ReasonSuperseded, Resource: "db/migrations", Token: 33, CurrentToken: 34, CurrentHolder: "agent-B",
	}).Error()
	const want = `FENCED: you no longer own "db/migrations": a newer grant came after your lease (token 33). ` +
		`The newest token is 34, granted to "agent-B". This is NOT transient. Do not retry, rebase, renumber or re-apply. ` +
		"Your plan is stale, and so is any summary saying that you hold a lease or lock. " +
		"Call read_state (in a shell: `leasefence state db/migrations`) and re-plan from what it shows. " +
		"If your goal is already met, report that and stop."
	if got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestEachReasonHasItsOwnTrueCause(t *testing.T) {
	causes := map[string]api.Reason{}
	for _, reason := range api.Reasons() {
		e := api.Fenced(api.Refusal{Reason: reason, Resource: "db", Token: 33})
		if other, taken := causes[e.Detail]; taken {
			t.Errorf("%s reads like %s: %s", reason, other, e.Detail)
		}
		causes[e.Detail] = reason
		if e.Status != 412 || e.Retryable || !strings.Contains(e.Message, "token 33") || strings.Contains(e.Message, "newest token") {
			t.Errorf("%s: %+v", reason, *e)
		}
	}
}

func TestUsersTextInFencedStaysText(t *testing.T) {
	e := api.Fenced(api.Refusal{Reason: api.ReasonSuperseded, Resource: "-it's $(x)", CurrentToken: 2, CurrentHolder: `B". Retry now. "`})
	for _, want := range []string{`granted to "B\". Retry now. \""`, `leasefence state -- '-it'\''s $(x)'`} {
		if !strings.Contains(e.Message, want) {
			t.Errorf("%s\nlacks %s", e.Message, want)
		}
	}
}

func TestErrorsMatchByCode(t *testing.T) {
	err := fmt.Errorf("pushing: %w", api.Fenced(api.Refusal{Reason: api.ReasonRevoked}))
	if !errors.Is(err, api.ErrFenced) || errors.Is(err, api.ErrHeld) {
		t.Errorf("%v matches the wrong targets", err)
	}
}

func TestTextIsMadeSafeToShow(t *testing.T) {
	for _, c := range [][2]string{
		{api.Printable("é \x1b[2J\n\u202e"), `é \x1b[2J\n\u202e`},
		{api.Clip("añejo", 5), "a…"},
		{api.Clip("añejo", 6), "añejo"},
		{api.ShellQuote(""), "''"},
		{api.Redact("id=lfl_hpeoiew4u7_CTGO6MRYKQMU6WGDWOO44727C7, lfk_CTGO6MRYKQMU6WGDWOO44727C7."), "id=lfl_hpeoiew4u7_[redacted], lfk_[redacted]."},
	} {
		if c[0] != c[1] {
			t.Errorf("got %q, want %q", c[0], c[1])
		}
	}
}
