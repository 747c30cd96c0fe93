package receive

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"time"
)

// overrideRecord is one line of the log of overrides.
type overrideRecord struct {
	Version int       `json:"version"`
	At      time.Time `json:"at"`
	// User is who the host says is pushing.
	User    string   `json:"user"`
	Reason  string   `json:"reason"`
	Updates []update `json:"updates"`
}

// override lets an admin's push through once it is on record. It takes a key,
// because a way through that anyone could name is one that a model would take.
func (h hook) override(s settings, options map[string]string) error {
	switch {
	case digest(options[optionAdmin]) != s.AdminDigest:
		return errors.New("leasefence: that is not this repository's admin key")
	case options[optionReason] == "":
		return fmt.Errorf("leasefence: an override is recorded with its reason: add -o %s=TEXT", optionReason)
	}
	record := overrideRecord{formatVersion, time.Now().UTC().Truncate(time.Second), pusher(), options[optionReason], h.updates}
	if err := h.appendToLog(record); err != nil {
		return fmt.Errorf("leasefence: refusing an override that cannot be recorded: %w", err)
	}
	return nil
}

func pusher() string {
	if name := os.Getenv("REMOTE_USER"); name != "" {
		return name
	}
	if account, err := user.Current(); err == nil {
		return account.Username
	}
	return ""
}

func (h hook) appendToLog(record overrideRecord) error {
	log, err := os.OpenFile(filepath.Join(h.gitDir, overrideLog), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	if err != nil {
		return err
	}
	// In a repository that a group shares, the next admin may be another user.
	if dir, err := os.Stat(h.gitDir); err == nil {
		_ = log.Chmod(dir.Mode().Perm() & 0o666)
	}
	return errors.Join(json.NewEncoder(log).Encode(record), log.Sync(), log.Close())
}
