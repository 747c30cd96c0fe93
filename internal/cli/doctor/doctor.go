// Package doctor examines a set-up from where an agent stands, and says which
// guarantee each resource really has. It takes no lease and changes nothing. It
// imports api and the agent side.
package doctor

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/agent"
	"github.com/leasefence/leasefence/internal/agent/project"
)

// Status is the result of a check.
type Status string

// The statuses, best first.
const (
	OK Status = "ok"
	// Warn is something that works, with less than the usual promise.
	Warn Status = "warn"
	// Fail is something that will stop an agent, or is not as it was set up.
	Fail Status = "fail"
)

// Check is one finding.
type Check struct {
	Status Status `json:"status"`
	// Area is service, store, key, clock, project, holder, remote, branch,
	// database, file, tokens or harness.
	Area string `json:"area"`
	// Subject is the URL, resource, remote or harness, where an area has several.
	Subject string `json:"subject,omitzero"`
	// Guarantee is set on a remote or a resource that could be examined.
	Guarantee string `json:"guarantee,omitzero"`
	Detail    string `json:"detail"`
	// Command would mend the fault or strengthen the guarantee.
	Command string `json:"command,omitzero"`
}

// Report is every check, and the worst of their statuses.
type Report struct {
	Status Status  `json:"status"`
	Checks []Check `json:"checks"`
}

// Examine makes every check that it can: a service that is down does not hide a
// fault in a database, nor a broken project file one in the service.
func Examine(ctx context.Context, opts agent.Options) Report {
	p, err := project.Find(opts.Dir)
	if err != nil {
		checks, _ := examineService(ctx, opts.Client, nil)
		return newReport(append(checks, failed("project", "", err)))
	}
	opts.Client.Namespace = cmp.Or(opts.Client.Namespace, p.Namespace)
	checks, service := examineService(ctx, opts.Client, p.Resources)
	checks = append(checks, describeProject(ctx, p))

	// Only the service's checks need its URL, so a bad one is no reason to stop.
	opts.Client.URLs = nil
	a, err := agent.Open(opts)
	if err != nil {
		return newReport(append(checks, failed("holder", "", err)))
	}
	harnesses, hooked := examineHarnesses(p)
	parts := []func() []Check{func() []Check { return examineRemote(ctx, a) }}
	for _, r := range p.Resources {
		if r.Database != nil {
			parts = append(parts, func() []Check { return examineDatabase(ctx, a, r) })
		}
	}
	parts = append(parts,
		func() []Check { return examineFiles(ctx, a, hooked) },
		func() []Check { return examineTokens(ctx, a, service) })
	return newReport(slices.Concat(checks, []Check{examineHolder(a)}, together(parts), harnesses))
}

// together keeps hosts that do not answer from adding up their timeouts.
func together(parts []func() []Check) []Check {
	results := make([][]Check, len(parts))
	var running sync.WaitGroup
	for i, part := range parts {
		running.Go(func() { results[i] = part() })
	}
	running.Wait()
	return slices.Concat(results...)
}

func newReport(checks []Check) Report {
	r := Report{Status: OK, Checks: checks}
	for i, c := range checks {
		// A resource that cannot be read has said why.
		if c.Area == "tokens" && slices.ContainsFunc(checks[:i], func(o Check) bool { return o.Status == Fail && strings.HasSuffix(c.Detail, o.Detail) }) {
			checks[i].Detail, _, _ = strings.Cut(c.Detail, ": ")
		}
	}
	for _, status := range []Status{Warn, Fail} {
		if r.count(status) > 0 {
			r.Status = status
		}
	}
	return r
}

func (r Report) count(status Status) (n int) {
	for _, c := range r.Checks {
		if c.Status == status {
			n++
		}
	}
	return n
}

func finding(status Status, area, subject, format string, args ...any) Check {
	return Check{Status: status, Area: area, Subject: subject, Detail: fmt.Sprintf(format, args...)}
}

func failed(area, subject string, err error) Check { return finding(Fail, area, subject, "%v", err) }

func (c Check) with(command string) Check {
	c.Command = command
	return c
}

// Text is a line for each check and each command, and a count of the faults.
func (r Report) Text() string {
	return fmt.Sprintf("%s\n%d failed, %d warned, %d ok\n", r.Lines(), r.count(Fail), r.count(Warn), r.count(OK))
}

// Lines is Text without the count.
func (r Report) Lines() string {
	var b strings.Builder
	line := func(status, area, text string) {
		fmt.Fprintf(&b, "%-4s  %-8s  %s\n", status, area, api.Printable(text))
	}
	for _, c := range r.Checks {
		text := strings.ReplaceAll(c.Detail, "\n", " ")
		if c.Guarantee != "" {
			text = "[" + c.Guarantee + "] " + text
		}
		if c.Subject != "" {
			text = c.Subject + ": " + text
		}
		status, advice := strings.ToUpper(string(c.Status)), "fix: "
		if c.Status == OK {
			status, advice = string(OK), "stronger: "
		}
		if line(status, c.Area, text); c.Command != "" {
			line("", "", advice+c.Command)
		}
	}
	return b.String()
}
