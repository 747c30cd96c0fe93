package cli

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"os"

	"golang.org/x/text/encoding"
	"golang.org/x/text/transform"

	"github.com/leasefence/leasefence/internal/agent"
	"github.com/leasefence/leasefence/internal/agent/files"
)

// readAsJSON prints a file as one object, in bounded memory. The hash and the
// encoding come before the content and depend on all of it, so it is copied first.
func readAsJSON(w io.Writer, a *agent.Agent, path string) error {
	content, err := os.CreateTemp("", "leasefence-read-")
	if err != nil {
		return fmt.Errorf("--json needs a temporary file: %w", err)
	}
	// Where an open file can be removed, no copy outlives a kill or a closed pipe.
	_ = os.Remove(content.Name())
	defer func() { _, _ = content.Close(), os.Remove(content.Name()) }()
	read, err := files.Read(a, path, content)
	if err != nil {
		return err
	}
	again := func() io.Reader { return io.NewSectionReader(content, 0, read.Size) }
	result := struct {
		files.Result
		Text   *string `json:"content,omitzero"`
		Binary *string `json:"content_base64,omitzero"`
	}{Result: read, Text: new("")}
	encode := copyEscaped
	if _, err := io.Copy(io.Discard, transform.NewReader(again(), encoding.UTF8Validator)); errors.Is(err, encoding.ErrInvalidUTF8) {
		result.Text, result.Binary, encode = nil, new(""), copyBase64
	} else if err != nil {
		return err
	}
	// The content goes between the quotes of the last field.
	const end = "\"}\n"
	var empty bytes.Buffer
	if err := writeJSON(&empty, result); err != nil {
		return err
	}
	out := bufio.NewWriter(w)
	_, _ = out.Write(bytes.TrimSuffix(empty.Bytes(), []byte(end)))
	if err := encode(out, again()); err != nil {
		return err
	}
	fmt.Fprint(out, end)
	return out.Flush()
}

func copyBase64(w io.Writer, r io.Reader) error {
	encoder := base64.NewEncoder(base64.StdEncoding, w)
	_, err := io.Copy(encoder, r)
	return errors.Join(err, encoder.Close())
}

// copyEscaped writes the inside of a JSON string. The validator hands on only whole
// characters, in pieces far smaller than this one.
func copyEscaped(w io.Writer, r io.Reader) error {
	whole := transform.NewReader(r, encoding.UTF8Validator)
	var quoted bytes.Buffer
	for piece := make([]byte, 64<<10); ; quoted.Reset() {
		n, err := whole.Read(piece)
		_ = writeJSON(&quoted, string(piece[:n]))
		_, failed := w.Write(quoted.Bytes()[len(`"`) : quoted.Len()-len("\"\n")])
		if errors.Is(err, io.EOF) {
			return failed
		} else if err != nil || failed != nil {
			return cmp.Or(err, failed)
		}
	}
}
