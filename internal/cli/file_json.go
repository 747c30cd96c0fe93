package cli

import (
	"bufio"
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"os"
	"unicode/utf8"

	"github.com/leasefence/leasefence/internal/agent"
	"github.com/leasefence/leasefence/internal/agent/files"
)

var errNotText = errors.New("not UTF-8")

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
	if err := eachText(again(), func([]byte) error { return nil }); errors.Is(err, errNotText) {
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

// copyEscaped writes the inside of a JSON string.
func copyEscaped(w io.Writer, r io.Reader) error {
	var quoted bytes.Buffer
	return eachText(r, func(text []byte) error {
		quoted.Reset()
		if err := writeJSON(&quoted, string(text)); err != nil {
			return err
		}
		_, err := w.Write(quoted.Bytes()[len(`"`) : quoted.Len()-len("\"\n")])
		return err
	})
}

// eachText hands on r in pieces that cut no character in two.
func eachText(r io.Reader, use func([]byte) error) error {
	const size = 64 << 10
	for in := bufio.NewReaderSize(r, size); ; {
		piece, err := in.Peek(size)
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		last := len(piece) < size
		if !last {
			end := size - 1
			for end > size-utf8.UTFMax && !utf8.RuneStart(piece[end]) {
				end--
			}
			piece = piece[:end]
		}
		if !utf8.Valid(piece) {
			return errNotText
		}
		if err := use(piece); err != nil || last {
			return err
		}
		_, _ = in.Discard(len(piece))
	}
}
