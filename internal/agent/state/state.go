// Package state keeps what a holder knows on disk, and the locks between its
// commands. It decides nothing, and imports api, holder and disk.
package state

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	json "github.com/go-json-experiment/json/v1"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/disk"
	"github.com/leasefence/leasefence/internal/holder"
)

const (
	stateName   = "state.json"
	privateFile = 0o600
	privateDir  = 0o700
	// lockLimit bounds the wait for another command's change to a file.
	lockLimit = 30 * time.Second
	// holderLife is how long an unused holder's folder is kept. It is well over
	// the time for which the service keeps a lease on record.
	holderLife = 90 * 24 * time.Hour
)

// Folder is one holder's. It is made on first use.
type Folder struct {
	Path                    string
	base, namespace, holder string
}

// Open returns a holder's folder under base. It touches no file.
func Open(base, namespace, holder string) Folder {
	return Folder{Path: filepath.Join(base, "holders", Digest(namespace, holder)), base: base, namespace: namespace, holder: holder}
}

// Digest turns users' text into a file name.
func Digest(parts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(parts, "\x00")))
	return hex.EncodeToString(sum[:16])
}

// Exists is false for a holder that has never noted anything.
func (f Folder) Exists() bool { return exists(f.Path) }

func exists(path string) bool {
	_, err := os.Stat(path)
	return !errors.Is(err, fs.ErrNotExist)
}

// Make makes the folder if need be. It then removes long unused ones, since
// harnesses make a new holder for each conversation.
func (f Folder) Make() error {
	if f.Exists() {
		return nil
	}
	DefaultAddress(f.base).begin()
	f.forgetTrees()
	entries, _ := os.ReadDir(filepath.Dir(f.Path))
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && len(entry.Name()) == len(Digest()) && time.Since(info.ModTime()) > holderLife {
			_ = os.RemoveAll(filepath.Join(filepath.Dir(f.Path), entry.Name()))
		}
	}
	if err := os.MkdirAll(f.Path, privateDir); err != nil {
		return fmt.Errorf("making the holder's state folder (LEASEFENCE_STATE_DIR moves it): %w", err)
	}
	return nil
}

// Load returns the state as it was last changed. It takes no lock.
func (f Folder) Load() (*holder.State, error) {
	s, _, err := f.load()
	return s, err
}

func (f Folder) load() (*holder.State, disk.Logged, error) {
	path, s := filepath.Join(f.Path, stateName), &holder.State{}
	file, err := disk.ReadLogged(path)
	if !file.IsSaved() {
		s.Holder, s.Namespace = f.holder, f.namespace
	}
	if err == nil {
		err = file.Latest(s)
	}
	if err == nil {
		if err = s.Check(); err == nil && s.Holder == "" {
			err = errors.New("it names no holder")
		}
		if err != nil {
			err = disk.Damaged(path, err)
		}
	}
	if errors.Is(err, disk.ErrDamaged) {
		err = fmt.Errorf("%w. It may have recorded a lost lease, so then run `leasefence state` on what you were working on", err)
	}
	return s, file, err
}

// Update changes the state under its lock. It takes no context: what has happened
// must be noted even if the caller has given up. If change returns true, what a
// refusal rests on is synced. The rest only has to outlast a kill.
func (f Folder) Update(change func(*holder.State) (sync bool)) error {
	return f.locked(func() error { return f.change(change) })
}

func (f Folder) locked(do func() error) error {
	if err := f.Make(); err != nil {
		return err
	}
	unlock, err := f.lock("state").Take(context.Background(), lockLimit)
	if err != nil {
		return fmt.Errorf("locking the holder's state: %w", err)
	}
	defer unlock()
	return do()
}

func (f Folder) change(change func(*holder.State) bool) error {
	s, file, err := f.load()
	if err != nil {
		return err
	}
	before, _ := json.Marshal(s)
	s.Jobs = slices.DeleteFunc(s.Jobs, f.dead)
	notes, err := f.importNotes(s)
	if err != nil {
		return err
	}
	var saved holder.State
	if sync := change(s); notes != "" || (sync && (file.Saved(&saved) != nil || s.Outgrows(&saved))) {
		err = file.Save(s)
	} else if after, _ := json.Marshal(s); !bytes.Equal(before, after) {
		err = file.Add(s)
	}
	if err != nil {
		return fmt.Errorf("saving the holder's state: %w", err)
	}
	return os.RemoveAll(notes)
}

// importNotes takes in the file that the first release's hooks kept, and returns
// its path if there is one.
func (f Folder) importNotes(s *holder.State) (string, error) {
	path := filepath.Join(f.Path, "hooks.json")
	if !exists(path) {
		return "", nil
	}
	notes := struct {
		*holder.Harness
		Looked *map[string]api.Token `json:"looked"`
	}{&s.Harness, &s.Met}
	return path, errors.Join(disk.Load(path, &notes), s.Check())
}

// LastRead returns what the holder last read or wrote in the place with a key.
func (f Folder) LastRead(key string) (holder.LastRead, error) {
	seen, _, err := f.lastRead(key)
	return seen, err
}

func (f Folder) lastRead(key string) (seen holder.LastRead, file disk.Logged, err error) {
	if file, err = disk.ReadLogged(filepath.Join(f.Path, "seen-"+key+".json")); err == nil {
		err = file.Latest(&seen)
	}
	return seen, file, err
}

// UpdateLastRead changes that, and the state with it. The state is saved first, so that
// a kill cannot leave a read on record without what holds it back.
func (f Folder) UpdateLastRead(key string, change func(*holder.State, holder.LastRead) holder.LastRead) error {
	return f.locked(func() error {
		before, file, err := f.lastRead(key)
		if err != nil {
			return err
		}
		var after holder.LastRead
		err = f.change(func(s *holder.State) bool { after = change(s, before); return false })
		switch {
		case err != nil, after.Equal(before):
			return err
		case file.IsSaved():
			// An older read only gets a write refused. With none at all, a hook would let an edit pass.
			return file.Add(after)
		}
		return file.Save(after)
	})
}

// SavedBy returns when another holder on this machine last changed its state, or zero.
func (f Folder) SavedBy(other string) time.Time {
	for _, name := range []string{stateName + disk.LogSuffix, stateName} {
		if info, err := os.Stat(filepath.Join(Open(f.base, f.namespace, other).Path, name)); err == nil {
			return info.ModTime()
		}
	}
	return time.Time{}
}
