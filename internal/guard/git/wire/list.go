package wire

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
)

// The packets that end a message and part its sections.
const (
	flush     = "0000"
	delimiter = "0001"
)

// packets returns one for each of lines, after start.
func packets(start string, lines ...string) string {
	var text strings.Builder
	for _, line := range lines {
		fmt.Fprintf(&text, "%04x%s%s\n", len(start)+len(line)+5, start, line)
	}
	return text.String()
}

// readPacket returns io.EOF for a flush.
func readPacket(from io.Reader) ([]byte, error) {
	var header [4]byte
	if _, err := io.ReadFull(from, header[:]); err != nil {
		return nil, io.ErrUnexpectedEOF
	}
	size, err := strconv.ParseUint(string(header[:]), 16, 16)
	switch {
	case err == nil && size == 0:
		return nil, io.EOF
	case err != nil || size < 4:
		return nil, fmt.Errorf("%q does not start one of git's packets", header)
	}
	data := make([]byte, size-4)
	if _, err := io.ReadFull(from, data); err != nil {
		return nil, io.ErrUnexpectedEOF
	}
	return data, nil
}

// readMessage returns the lines up to a flush.
func readMessage(from io.Reader) (lines []string, err error) {
	for {
		data, err := readPacket(from)
		if errors.Is(err, io.EOF) {
			return lines, nil
		} else if err != nil {
			return nil, err
		}
		line := strings.TrimSuffix(string(data), "\n")
		if said, refused := strings.CutPrefix(line, "ERR "); refused {
			return nil, fmt.Errorf("remote error: %s", said)
		}
		lines = append(lines, line)
	}
}

// refsOf picks the refs from lines of an object id and a name.
func refsOf(lines []string) map[string]string {
	refs := make(map[string]string, len(lines))
	for _, line := range lines {
		line, _, _ = strings.Cut(line, "\x00")
		id, rest, _ := strings.Cut(line, " ")
		if ref, _, _ := strings.Cut(rest, " "); strings.HasPrefix(ref, "refs/") && !strings.HasSuffix(ref, "^{}") {
			refs[ref] = id
		}
	}
	return refs
}

// List returns the refs that start with any of prefixes. A host that lacks
// version 2 of git's protocol sends others too.
func (h Host) List(ctx context.Context, prefixes []string) (map[string]string, error) {
	h.Git = h.Git.With("protocol.version=2")
	c, err := h.dial(ctx, "upload-pack")
	if err != nil {
		return nil, err
	}
	goodbye := flush
	if c.helper {
		goodbye = ""
		c.send("stateless-connect git-upload-pack\n")
		if answer, err := c.out.ReadString('\n'); err != nil {
			return nil, c.failed(err)
		} else if answer != "\n" {
			c.close("")
			return nil, ErrUnsupported
		}
	}
	lines, err := readMessage(c.out)
	if err == nil && len(lines) > 0 && lines[0] == "version 2" {
		c.send(listRequest(lines, prefixes))
		lines, err = readMessage(c.out)
	}
	if err != nil {
		return nil, c.failed(err)
	}
	c.close(goodbye)
	return refsOf(lines), nil
}

func listRequest(capabilities, prefixes []string) string {
	format := slices.DeleteFunc(capabilities, func(c string) bool { return !strings.HasPrefix(c, "object-format=") })
	return packets("", "command=ls-refs") + packets("", format...) + delimiter + packets("ref-prefix ", prefixes...) + flush
}
