package client

import (
	"fmt"
	"strings"
	"time"

	"github.com/leasefence/leasefence/api"
)

// Status is where one holder stands at one moment.
type Status struct {
	Holder string `json:"holder"`
	// AsOf is when it was read.
	AsOf time.Time `json:"as_of"`
	// Leases are held or lapsed, as the service said at AsOf.
	Leases []api.Lease `json:"leases"`
	// Parked resources were released for an approval and not yet taken back.
	Parked []string `json:"parked"`
	// Fenced resources were lost, and their state has not been read since.
	Fenced []string `json:"fenced"`
	// Changed resources are not as they were read, and must be read again.
	Changed []string `json:"changed,omitzero"`
	// Problem says why the leases could not be confirmed, if they could not.
	Problem string `json:"problem,omitzero"`
}

// Bounds that keep a status small beside the rest of a model's context.
const (
	maxStatusLines = 12
	maxStatusBytes = 300
)

// String returns the status as text for a model's context. It is bounded, and
// names are quoted so that they cannot pass for instructions.
func (s Status) String() string {
	var lines []string
	for _, resource := range s.Fenced {
		lines = append(lines, fmt.Sprintf("FENCED: you lost %s. Read its state and re-plan before any acquire or write.", quoted(resource)))
	}
	for _, resource := range s.Changed {
		lines = append(lines, fmt.Sprintf("CHANGED: %s is not as you read it. Read it again before you write it.", quoted(resource)))
	}
	live := 0
	for _, lease := range s.Leases {
		if lease.State == api.StateHeld {
			live++
		}
		lines = append(lines, leaseLine(lease))
	}
	for _, resource := range s.Parked {
		lines = append(lines, fmt.Sprintf("PARKED: %s was released for an approval. You get it back only if no other holder has had it since.", quoted(resource)))
	}
	if extra := len(lines) - maxStatusLines; extra > 0 {
		lines = append(lines[:maxStatusLines], fmt.Sprintf("And %d more.", extra))
	}
	switch {
	case s.Problem != "":
		lines = append(lines, "UNKNOWN: your leases could not be confirmed, so assume that you hold none. Cause: "+quoted(s.Problem))
	case live == 0:
		lines = append(lines, "You hold no lease.")
	}
	return fmt.Sprintf("[Leasefence status of %s as of %s. It replaces every earlier statement about leases and locks.]\n%s\n[End of Leasefence status]",
		quoted(s.Holder), s.AsOf.UTC().Format(time.RFC3339), strings.Join(lines, "\n"))
}

func leaseLine(lease api.Lease) string {
	names, deadline := quoted(lease.Resources...), lease.ExpiresAt.UTC().Format(time.RFC3339)
	if lease.Mode == api.ModeShared {
		names += " (shared, so it allows no write)"
	}
	if lease.State == api.StateHeld {
		return fmt.Sprintf("You hold %s, token %d, until %s unless a tool call renews it.", names, lease.Token, deadline)
	}
	return fmt.Sprintf("LAPSED: %s, token %d, at %s. It resumes only if nobody takes it first.", names, lease.Token, deadline)
}

func quoted(texts ...string) string {
	var b strings.Builder
	for i, text := range texts {
		if b.Len() > maxStatusBytes {
			fmt.Fprintf(&b, " and %d more", len(texts)-i)
			break
		}
		if i > 0 {
			b.WriteString(", ")
		}
		fmt.Fprintf(&b, "%q", api.Clip(text, maxStatusBytes))
	}
	return b.String()
}
