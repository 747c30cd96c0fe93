// Package demo replays the incident twice, with a lease alone and then fenced,
// and judges each run by what is left in the remote and the database. It is
// handed a running service, and imports only api and the agent side.
package demo

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"

	"github.com/leasefence/leasefence/api"
)

// The namespaces of the two runs. The fenced one is what the web page opens on.
const (
	AloneNamespace  = "lease-alone"
	FencedNamespace = "default"
)

// Config is what the demo is handed.
type Config struct {
	// URL is a service with an empty store, no clock floor, and Clock as its clock.
	URL   string
	Clock *Clock
	// Dir is an empty folder, for the caller to remove.
	Dir string
	// Postgres, if set, is the URL of a server on which to make and drop databases.
	Postgres string
}

// Report is what happened in both runs.
type Report struct {
	// Agents is "scripted": no model takes part.
	Agents string `json:"agents"`
	// Database is "SQLite" or "PostgreSQL".
	Database   string `json:"database"`
	LeaseAlone Run    `json:"lease_alone"`
	Fenced     Run    `json:"fenced"`
}

// Run is one replay of the incident.
type Run struct {
	Namespace string `json:"namespace"`
	Steps     []Step `json:"steps"`
	// Remote and Database are what was found after the last step.
	Remote   Finding `json:"remote"`
	Database Finding `json:"database"`
}

// Step is one thing that an agent did.
type Step struct {
	// AtMs is the service's clock, counted from the first grant.
	AtMs   int64  `json:"at_ms"`
	Holder string `json:"holder"`
	Action string `json:"action"`
	// Outcome is set on a stale attempt, and Reason if that was FENCED.
	Outcome Outcome    `json:"outcome,omitzero"`
	Reason  api.Reason `json:"reason,omitzero"`
}

// Outcome is what came of a stale attempt.
type Outcome string

// The outcomes.
const (
	OutcomeAccepted Outcome = "accepted"
	OutcomeFenced   Outcome = "fenced"
)

// Finding compares a resource with how agent-B left it.
type Finding struct {
	Intact bool   `json:"intact"`
	Detail string `json:"detail"`
}

// Check is nil if the lease alone lost agent-B's work in both places, and the
// fences refused every stale attempt and kept it in both.
func (r Report) Check() error {
	for _, step := range r.Fenced.Steps {
		if step.Outcome == OutcomeAccepted {
			return fmt.Errorf("the demo failed: a fence let this through: %s %s", step.Holder, step.Action)
		}
	}
	switch {
	case !r.Fenced.Remote.Intact || !r.Fenced.Database.Intact:
		return errors.New("the demo failed: agent-B's work was lost in spite of the fences")
	case r.LeaseAlone.Remote.Intact || r.LeaseAlone.Database.Intact:
		return errors.New("the demo failed: with a lease alone, the incident did not happen")
	}
	return nil
}

// Play replays the incident. While it runs, it changes this process's
// environment, which is the only way to reach the git that the guards start.
func Play(ctx context.Context, cfg Config) (Report, error) {
	if _, err := exec.LookPath("git"); err != nil {
		return Report{}, errors.New("the demo needs git, and there is none on PATH")
	}
	report := Report{Agents: "scripted", Database: "SQLite"}
	if cfg.Postgres != "" {
		report.Database = "PostgreSQL"
	}
	restore, err := isolateGit(cfg)
	if err != nil {
		return report, err
	}
	defer restore()
	defer cfg.Clock.release()

	// Both runs are in the past, so that the clock never has to go back.
	start := cfg.Clock.Now().Add(-2 * runLength)
	alone := &scene{cfg: cfg, start: start, dir: filepath.Join(cfg.Dir, "alone"), run: Run{Namespace: AloneNamespace}}
	if report.LeaseAlone, err = alone.perform(ctx, (*scene).playAlone); err != nil {
		return report, err
	}
	fenced := &scene{cfg: cfg, start: start.Add(runLength), dir: filepath.Join(cfg.Dir, "fenced"), run: Run{Namespace: FencedNamespace}}
	report.Fenced, err = fenced.perform(ctx, (*scene).playFenced)
	return report, err
}
