package disk

import (
	"bytes"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	json "github.com/go-json-experiment/json/v1"
)

// LogSuffix ends the name of a file's log.
const LogSuffix = ".log"

// maxLog is the size at which a log starts over, since every reader reads all of it.
const maxLog = 32 << 10

// Logged is a private file that Save wrote, and a log of its later values. Adding to
// that does not wait for the disk, so a kill loses nothing, and a power cut goes back
// to an earlier value, at worst the saved one. Its writers hold a lock, and readers need none.
type Logged struct {
	path       string
	saved, log []byte
}

// ReadLogged reads both, of which either may be absent.
func ReadLogged(path string) (l Logged, err error) {
	l.path = path
	// In the other order, a Save between the two would leave the old value without its log.
	if l.log, err = os.ReadFile(path + LogSuffix); err == nil || errors.Is(err, fs.ErrNotExist) {
		l.saved, err = os.ReadFile(path)
	}
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	return l, err
}

// mark starts each line of the log, and ties it to the saved value that it follows.
func (l Logged) mark() []byte {
	return fmt.Appendf(nil, "\n%t %x ", l.IsSaved(), crc32.ChecksumIEEE(l.saved))
}

// IsSaved reports whether any value is.
func (l Logged) IsSaved() bool { return l.saved != nil }

// Saved is Load of the value that outlasts a power cut.
func (l Logged) Saved(value any) error {
	if !l.IsSaved() {
		return nil
	}
	return decode(l.path, l.saved, value)
}

// Latest is Load of the last value that was written whole.
func (l Logged) Latest(value any) error {
	lines := bytes.Split(l.log, l.mark())
	for i := len(lines) - 1; i > 0; i-- {
		if line, _, _ := bytes.Cut(lines[i], []byte("\n")); json.Valid(line) {
			return decode(l.path+LogSuffix, line, value)
		}
	}
	return l.Saved(value)
}

// Add makes a value the latest. Like Save, it gives the folder a new time.
func (l Logged) Add(value any) error {
	data, err := json.Marshal(envelope{Format: Format, Data: value})
	if err != nil {
		return err
	}
	if data = append(l.mark(), data...); len(l.log) > maxLog {
		return replace(l.path+LogSuffix, data)
	}
	file, err := os.OpenFile(l.path+LogSuffix, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	return errors.Join(err, file.Close(), os.Chtimes(filepath.Dir(l.path), time.Time{}, time.Now()))
}

// Save makes a value the saved one, and the latest.
func (l Logged) Save(value any) error {
	if err := Save(l.path, value, 0o600); err != nil {
		return err
	}
	return os.RemoveAll(l.path + LogSuffix)
}
