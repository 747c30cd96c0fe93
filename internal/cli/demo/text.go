package demo

import (
	"fmt"
	"strings"
)

// Text tells both runs, within 80 columns. The fenced run's story is the same
// until agent-A wakes, and is told from there unless it differs.
func (r Report) Text() string {
	var b strings.Builder
	fmt.Fprintf(&b, "Two scripted agents (no model runs) share a git branch and a %s database.\n", r.Database)
	b.WriteString("The service, git and the database are real. The clock is fast-forwarded.\n")

	b.WriteString("\n1. With a lease alone\n")
	r.LeaseAlone.write(&b, r.LeaseAlone.Steps)

	b.WriteString("\n2. With Leasefence: the same story, until\n")
	steps := r.Fenced.Steps
	for alone := r.LeaseAlone.Steps; len(steps) > 1 && len(alone) > 1 && steps[0] == alone[0] && steps[1] == alone[1]; {
		steps, alone = steps[1:], alone[1:]
	}
	r.Fenced.write(&b, steps)
	return b.String()
}

func (r Run) write(b *strings.Builder, steps []Step) {
	const tried = 47
	for _, step := range steps {
		action := step.Action
		switch step.Outcome {
		case OutcomeAccepted:
			action = fmt.Sprintf("%-*s accepted", tried, action)
		case OutcomeFenced:
			action = fmt.Sprintf("%-*s FENCED (%s)", tried, action, step.Reason)
		}
		seconds := step.AtMs / 1000
		fmt.Fprintf(b, "  %2d:%02d  %s  %s\n", seconds/60, seconds%60, strings.TrimPrefix(step.Holder, "agent-"), action)
	}
	fmt.Fprintf(b, "\n  remote    %s\n  database  %s\n", r.Remote.Detail, r.Database.Detail)
	switch {
	case r.Remote.Intact && r.Database.Intact:
		b.WriteString("  verdict   B's work is INTACT\n")
	case r.Remote.Intact || r.Database.Intact:
		b.WriteString("  verdict   B's work is PARTLY DESTROYED\n")
	default:
		b.WriteString("  verdict   B's work is DESTROYED\n")
	}
}
