package gitcmd

import (
	"bytes"
	"io"
	"slices"
	"strings"
	"sync"
)

// Stderr collects what a command says.
type Stderr struct {
	mu     sync.Mutex
	to     io.Writer
	said   []byte
	echoed int
}

func (s *Stderr) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.said = append(s.said, p...)
	s.echo()
	return len(p), nil
}

// EchoTo has w, unless it is nil, shown each line but git's own verdicts, which are
// about refs and retries that the user never asked for.
func (s *Stderr) EchoTo(w io.Writer) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.to = w
	s.echo()
}

func (s *Stderr) echo() {
	for s.to != nil {
		end := bytes.IndexAny(s.said[s.echoed:], "\r\n") + 1
		if end == 0 {
			return
		}
		line := string(s.said[s.echoed : s.echoed+end])
		s.echoed += end
		if !slices.ContainsFunc([]string{"error: ", "fatal: ", "hint:"}, func(start string) bool { return strings.HasPrefix(line, start) }) {
			_, _ = io.WriteString(s.to, Redact(line))
		}
	}
}

// String returns all that was said, without the credentials of any URL.
func (s *Stderr) String() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return Redact(string(s.said))
}
