package receive

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/guard/git/fenceref"
)

const (
	// ticketLife is how long the ticket of a push that never finished is kept.
	ticketLife = 7 * 24 * time.Hour
	// drainLimit bounds a seal's wait, since a crash leaves a ref's lock behind.
	drainLimit = 30 * time.Second
)

// ticket carries what pre-receive allowed to reference-transaction, which runs
// with the ref locked but sees no push options.
type ticket struct {
	Version int    `json:"version"`
	Ref     string `json:"ref"`
	New     string `json:"new"`
	// Token is zero on the ticket of a seal.
	Token api.Token `json:"token,omitzero"`
}

func (h hook) ownTickets() string { return fmt.Sprintf("%s%d-", ticketPrefix, h.pid) }

func (h hook) ticketPath(ref string) string {
	return filepath.Join(h.gitDir, h.ownTickets()+digest(ref)[:32])
}

func (h hook) writeTickets(tickets []ticket) error {
	for _, t := range tickets {
		t.Version = formatVersion
		data, _ := json.Marshal(t)
		if err := os.WriteFile(h.ticketPath(t.Ref), data, 0o644); err != nil {
			return fmt.Errorf("leasefence: refusing a push that could not be checked again: %w", err)
		}
	}
	return nil
}

// sweepTickets removes those of pushes that failed, and of an earlier process
// with this one's id.
func (h hook) sweepTickets() {
	removeTickets(h.gitDir, func(file fs.FileInfo) bool {
		return strings.HasPrefix(file.Name(), h.ownTickets()) || time.Since(file.ModTime()) > ticketLife
	})
}

func removeTickets(gitDir string, spent func(fs.FileInfo) bool) {
	entries, _ := os.ReadDir(gitDir)
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), ticketPrefix) {
			continue
		}
		if file, err := entry.Info(); err == nil && spent(file) {
			_ = os.Remove(filepath.Join(gitDir, entry.Name()))
		}
	}
}

// ticketFor returns the zero ticket for an update that pre-receive did not see.
func (h hook) ticketFor(u update) (ticket, error) {
	var t ticket
	err := readVersioned(h.ticketPath(u.Ref), &t)
	if errors.Is(err, fs.ErrNotExist) || err == nil && t.New != u.New {
		return ticket{}, nil
	}
	return t, err
}

// recheck refuses a branch whose fence was raised after pre-receive passed it.
func (h hook) recheck(ctx context.Context) error {
	for _, u := range h.updates {
		t, err := h.ticketFor(u)
		if err != nil {
			return err
		}
		// A fence that moves in the same transaction is locked where pre-receive saw it.
		fenceRef := fenceref.Of(u.Ref)
		if t.Token == 0 || slices.ContainsFunc(h.updates, func(other update) bool { return other.Ref == fenceRef }) {
			continue
		}
		tip, err := fenceref.Load(ctx, h.git, fenceRef)
		if err != nil {
			return fmt.Errorf("leasefence: the fence of %q: %w", u.Ref, err)
		}
		if tip.Token != t.Token {
			return superseded(u.Ref, t.Token, tip)
		}
	}
	return nil
}

// committed spends the tickets. It holds back a seal's reply while the branch
// is locked: a push that passed recheck just before the seal then lands before
// the new holder reads, and any later one meets the new token.
func (h hook) committed(ctx context.Context) {
	for _, u := range h.updates {
		t, err := h.ticketFor(u)
		if err != nil || t.Ref == "" {
			continue
		}
		_ = os.Remove(h.ticketPath(u.Ref))
		deadline := time.Now().Add(drainLimit)
		for t.Token == 0 && h.branchLocked(u.Ref) && ctx.Err() == nil && time.Now().Before(deadline) {
			time.Sleep(10 * time.Millisecond)
		}
	}
}

// branchLocked reports whether a transaction holds any branch of a fence.
func (h hook) branchLocked(fenceRef string) (locked bool) {
	_ = fs.WalkDir(os.DirFS(h.gitDir), "refs/heads", func(path string, _ fs.DirEntry, _ error) error {
		ref, isLock := strings.CutSuffix(path, ".lock")
		locked = locked || isLock && fenceref.Of(ref) == fenceRef
		return nil
	})
	return locked
}
