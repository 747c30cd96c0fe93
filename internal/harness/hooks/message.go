package hooks

import (
	"bytes"
	"fmt"
	"io"
	"os"
)

// codexMessage names the message of the model that a call came in, since Codex
// has no event for one. Its transcript lists all of a message's calls before any
// of their results, so the last result before the call marks the message. It
// returns "" if it cannot tell.
func codexMessage(transcript, call string) string {
	file, err := os.Open(transcript)
	if err != nil || call == "" {
		return ""
	}
	defer func() { _ = file.Close() }()
	const window = 1 << 20
	size, _ := file.Seek(0, io.SeekEnd)
	from := max(size-window, 0)
	tail, _ := io.ReadAll(io.NewSectionReader(file, from, window))
	tail, _, _ = bytes.Cut(tail, []byte(`"call_id":"`+call+`"`))
	if result := bytes.LastIndex(tail, []byte(`_call_output"`)); result >= 0 {
		return fmt.Sprint(from + int64(result))
	}
	return ""
}
