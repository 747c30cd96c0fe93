package mcp

import (
	"context"
	"fmt"
	"math"
	"strings"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/agent"
	"github.com/leasefence/leasefence/internal/harness/policy"
	"github.com/leasefence/leasefence/internal/harness/prompt"
)

func (s *server) addLeaseTools() {
	add(s, sdk.Tool{
		Name: "acquire",
		Description: "Take a lease on shared resources before you change them. It returns their fresh state and what earlier holders did: " +
			"read that first, since your goal may be met already. The lease lapses if you make no tool calls. HELD means that someone else has it.",
		Annotations: &sdk.ToolAnnotations{Title: "Acquire a lease", DestructiveHint: new(false), IdempotentHint: true},
	}, policy.Beating(acquire))
	add(s, sdk.Tool{
		Name:        "release",
		Description: "Give up leases as soon as your writes are done, with a note for the next holder. With no resource, it releases all of yours.",
		Annotations: &sdk.ToolAnnotations{Title: "Release leases", DestructiveHint: new(false), IdempotentHint: true},
	}, release)
	add(s, sdk.Tool{
		Name:        "lease_status",
		Description: "Show which leases you hold right now, with the time. Trust this over your memory and any summary. It renews nothing.",
		Annotations: &sdk.ToolAnnotations{Title: "Show your leases", ReadOnlyHint: true},
	}, leaseStatus)
	add(s, sdk.Tool{
		Name: "read_state",
		Description: "Show who has or had a resource, their notes, and what is really in the branch, database or files now. " +
			"After FENCED, call this first and re-plan from it: every acquire and write is refused until you do.",
		Annotations: &sdk.ToolAnnotations{Title: "Read a resource's state", ReadOnlyHint: true},
	}, readState)
}

// named is the one or several resources of a call.
type named struct {
	Resource  string   `json:"resource,omitzero" jsonschema:"a file or folder from the project's root, such as db/migrations, or a branch as git:BRANCH"`
	Resources []string `json:"resources,omitzero" jsonschema:"several resources at once, instead of resource"`
}

// all is nil if there are none.
func (n named) all() []string {
	if n.Resource == "" {
		return append([]string(nil), n.Resources...)
	}
	return append([]string{n.Resource}, n.Resources...)
}

func (n named) required() ([]string, error) {
	if len(n.all()) == 0 {
		return nil, api.Invalidf("resource", "name one, such as db/migrations or git:main")
	}
	return n.all(), nil
}

type acquireArguments struct {
	named
	Shared  bool   `json:"shared,omitzero" jsonschema:"only read, beside other readers"`
	Any     bool   `json:"any,omitzero" jsonschema:"take one of resources, whichever is free"`
	Purpose string `json:"purpose,omitzero" jsonschema:"what you will do, in a line that other agents see"`
	TTLMs   int64  `json:"ttl_ms,omitzero" jsonschema:"how long the lease lasts after each tool call; leave it out for the default"`
	WaitMs  int64  `json:"wait_ms,omitzero" jsonschema:"how long to wait if it is held; keep it under 50000, since a harness may give up on a call after a minute"`
}

func acquire(ctx context.Context, a *agent.Agent, in acquireArguments) (string, error) {
	names, err := in.required()
	if err != nil {
		return "", err
	}
	req := agent.AcquireRequest{Resources: names, Purpose: in.Purpose, Shared: in.Shared, Any: in.Any}
	if req.TTL, err = duration("ttl_ms", in.TTLMs); err != nil {
		return "", err
	}
	if req.Wait, err = duration("wait_ms", in.WaitMs); err != nil {
		return "", err
	}
	acquired, err := a.Acquire(ctx, req)
	if err != nil {
		return "", err
	}
	return acquired.Text(), nil
}

func duration(field string, ms int64) (time.Duration, error) {
	if ms < 0 || ms > math.MaxInt64/int64(time.Millisecond) {
		return 0, api.Invalidf(field, "%d is out of range", ms)
	}
	return time.Duration(ms) * time.Millisecond, nil
}

type releaseArguments struct {
	named
	Note string `json:"note,omitzero" jsonschema:"what you changed and what is left, for the next holder"`
}

func release(ctx context.Context, a *agent.Agent, in releaseArguments) (string, error) {
	released, err := a.Release(ctx, in.all(), in.Note)
	var lines []string
	for _, lease := range released {
		lines = append(lines, fmt.Sprintf("Released %q (token %d).", lease.Resources, lease.Token))
	}
	if lines == nil && err == nil {
		return "You had no such lease to release.", nil
	}
	return strings.Join(lines, "\n"), err
}

func leaseStatus(ctx context.Context, a *agent.Agent, _ struct{}) (string, error) {
	return prompt.Status(ctx, a), nil
}

func readState(ctx context.Context, a *agent.Agent, in named) (string, error) {
	names, err := in.required()
	if err != nil {
		return "", err
	}
	// This is the way out of FENCED, so no loss may stop it. One that the heartbeat finds
	// and that is not read here refuses the next write.
	_ = a.Heartbeat(ctx)
	view, err := a.State(ctx, names...)
	if err != nil {
		return "", err
	}
	return view.Text(), nil
}
