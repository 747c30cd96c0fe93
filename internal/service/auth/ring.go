package auth

import (
	"bytes"
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"fmt"
	"log/slog"
	"os"
	"sync/atomic"
	"time"

	"github.com/leasefence/leasefence/api"
)

const reloadEvery = time.Second

// Ring is the keys of a file, kept up to date with it.
type Ring struct {
	path string
	keys atomic.Pointer[[]*Key]
	// data is the file as it was last read.
	data  []byte
	stale atomic.Bool
}

// StaleKeys says what is so while Stale is true.
const StaleKeys = "the keys file cannot be used, so the keys from before stay in force"

// Stale reports whether the file was unreadable or wrong when it was last read.
func (r *Ring) Stale() bool { return r.stale.Load() }

// Load reads the keys file.
func Load(path string) (*Ring, error) {
	r := &Ring{path: path}
	if _, err := r.reload(); err != nil {
		return nil, api.Errorf(api.CodeInvalid, "%v", err)
	}
	return r, nil
}

// Watch rereads the file until ctx ends. While the file is unreadable or wrong,
// the keys stay as they were: an editor's half-saved file must not lock every
// agent out until its leases lapse.
func (r *Ring) Watch(ctx context.Context, log *slog.Logger) {
	reported := ""
	for ticks := time.Tick(reloadEvery); ; {
		select {
		case <-ticks:
		case <-ctx.Done():
			return
		}
		changed, err := r.reload()
		r.stale.Store(err != nil)
		switch {
		case err != nil && err.Error() != reported:
			reported = err.Error()
			log.Error(StaleKeys, "error", err)
		case changed, err == nil && reported != "":
			reported = ""
			log.Info("reloaded the keys file", "keys", len(*r.keys.Load()))
		}
	}
}

func (r *Ring) reload() (changed bool, err error) {
	data, err := os.ReadFile(r.path)
	if err != nil {
		return false, fmt.Errorf("keys file: %w", err)
	}
	if r.data != nil && bytes.Equal(data, r.data) {
		return false, nil
	}
	keys, err := parse(data)
	if err != nil {
		return false, fmt.Errorf("keys file %s: %w", r.path, err)
	}
	r.data = data
	r.keys.Store(&keys)
	return true, nil
}

// Find returns the key with this secret, or nil. It takes the same time
// whichever key matches, and however nearly.
func (r *Ring) Find(secret string) *Key {
	digest := sha256.Sum256([]byte(secret))
	var found *Key
	for _, key := range *r.keys.Load() {
		if subtle.ConstantTimeCompare(digest[:], key.digest) == 1 {
			found = key
		}
	}
	return found
}
