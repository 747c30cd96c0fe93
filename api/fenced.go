package api

import (
	"fmt"
	"strings"
)

// Reason says why a request was FENCED, or HELD at once.
type Reason string

// The reasons. Only the command gives unread and conflict.
const (
	ReasonSuperseded Reason = "superseded"
	ReasonReleased   Reason = "released"
	ReasonRevoked    Reason = "revoked"
	ReasonReset      Reason = "reset"
	ReasonMaxHold    Reason = "max_hold"
	ReasonNotCovered Reason = "not_covered"
	ReasonUnknown    Reason = "unknown"
	ReasonReadOnly   Reason = "read_only"
	ReasonChanged    Reason = "changed"
	ReasonUnread     Reason = "unread"
	ReasonConflict   Reason = "conflict"
)

// ReasonDeadlock comes with HELD, for a wait that would close a cycle of holders.
const ReasonDeadlock Reason = "deadlock"

// Reasons lists every reason for FENCED.
func Reasons() []Reason {
	return []Reason{
		ReasonSuperseded, ReasonReleased, ReasonRevoked, ReasonReset, ReasonMaxHold,
		ReasonNotCovered, ReasonUnknown, ReasonChanged, ReasonUnread, ReasonReadOnly, ReasonConflict,
	}
}

// Refusal is what is known about a FENCED request. All but Reason is optional.
type Refusal struct {
	Reason   Reason `json:"reason,omitzero"`
	Resource string `json:"resource,omitzero"`
	// Token is the refused one.
	Token Token `json:"token,omitzero"`
	// CurrentToken is the newest token on the resource, and CurrentHolder who
	// was granted it. That lease may have ended since.
	CurrentToken  Token  `json:"current_token,omitzero"`
	CurrentHolder string `json:"current_holder,omitzero"`
}

// Fenced returns the FENCED error for a refusal, with the advice that fits its
// reason. Each of facts is a further sentence on what was found.
func Fenced(r Refusal, facts ...string) *Error {
	sentences := []string{r.cause()}
	if r.CurrentHolder != "" && r.Reason != ReasonChanged {
		sentences = append(sentences, fmt.Sprintf("It was last granted to %q.", r.CurrentHolder))
	}
	return Refuse(r, strings.Join(append(sentences, facts...), " "), r.advice())
}

// Refuse returns a FENCED that has its own cause and its own remedy.
func Refuse(r Refusal, cause, advice string) *Error {
	e := Errorf(CodeFenced, "%s", cause)
	e.Refusal = r
	return e.Advise(advice)
}

// Advise replaces the remedy that a FENCED gives, and returns e.
func (e *Error) Advise(advice string) *Error {
	e.Message = "FENCED: " + e.Detail + " This is NOT transient. " + advice
	return e
}

// Add tells in a FENCED what others have changed.
func (e *Error) Add(changes []Change) {
	if len(changes) > 0 {
		detail := e.Detail + " " + Summary(changes)
		e.Changes, e.Detail, e.Message = changes, detail, strings.Replace(e.Message, e.Detail, detail, 1)
	}
}

// Changed returns the FENCED for a write over changes that its author has not seen.
func Changed(resource string, changes []Change, facts ...string) *Error {
	r := Refusal{Reason: ReasonChanged, Resource: resource}
	for _, c := range changes {
		if !c.Unknown {
			r.CurrentHolder, r.CurrentToken = c.Holder, c.Token
		}
	}
	cause := fmt.Sprintf("nothing was written, because %q has changes that you have not seen. %s", resource, Summary(changes))
	e := Refuse(r, strings.Join(append([]string{cause}, facts...), " "), r.advice())
	e.Changes = changes
	return e
}

func (r Refusal) cause() string {
	resource := "this resource"
	if r.Resource != "" {
		resource = fmt.Sprintf("%q", r.Resource)
	}
	lost := "you no longer own " + resource + ": "
	switch r.Reason {
	case ReasonSuperseded:
		return lost + "your lease ran out, and another holder took over."
	case ReasonReleased:
		return lost + "your lease was released."
	case ReasonRevoked:
		return lost + "your lease was revoked by an operator."
	case ReasonReset:
		return lost + "your lease cannot be trusted, because the lease store restarted or lost data and a newer grant may be missing from it."
	case ReasonMaxHold:
		return lost + "your lease reached the maximum hold time."
	case ReasonNotCovered:
		return "you do not own " + resource + ": the lease is for other resources or another holder."
	case ReasonReadOnly:
		return "you may not write to " + resource + ": your lease is shared, and so only for reading."
	case ReasonChanged:
		return "this write would overwrite work in " + resource + " that you have not seen."
	case ReasonConflict:
		return "your migration in " + resource + " collides with another."
	case ReasonUnread:
		return lost + "your lease was lost, and you have not read the state since."
	default:
		return "you do not own " + resource + ": your lease is not on record. It was never issued here, or is older than the history kept."
	}
}

func (r Refusal) advice() string {
	read := "Call read_state (in a shell: `leasefence state " + ShellResource(r.Resource) + "`) and re-plan from what it shows."
	const stop = " If your goal is already met, report that and stop."
	switch r.Reason {
	case ReasonReadOnly:
		return "Do not retry. To write, release it and acquire an exclusive lease. " + read
	case ReasonChanged:
		return "A retry is refused too. " + read + stop + " Otherwise build on that work, and do not undo it."
	case ReasonConflict:
		return "A retry is refused too. Check first whether your change is still needed. If it is, put it after the other."
	default:
		return "Do not retry or work around it. Your plan is stale, and so is any summary saying that you hold a lease or lock. " + read + stop
	}
}

// ShellResource returns a resource as the last argument of a shell command.
func ShellResource(name string) string {
	switch {
	case name == "":
		return "RESOURCE"
	case name[0] == '-':
		return "-- " + ShellQuote(name)
	}
	return ShellQuote(name)
}
