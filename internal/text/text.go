// Package text turns the bytes of users' files and requests into UTF-8, and
// points at what was pasted into them by mistake. It imports nothing from this module.
package text

import (
	"io"
	"regexp"
	"sync"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Reader reads UTF-8, or whichever Unicode form a byte-order mark names. The
// mark is dropped, and bytes with no mark pass unchanged.
func Reader(r io.Reader) io.Reader { return transform.NewReader(r, decoder()) }

// Decode is Reader for bytes in memory.
func Decode(data []byte) []byte {
	// The decoders replace what they cannot read, and never fail.
	decoded, _, _ := transform.Bytes(decoder(), data)
	return decoded
}

func decoder() transform.Transformer { return unicode.BOMOverride(transform.Nop) }

// Pattern compiles a regular expression on first use. Every command pays for what is
// done as the program starts.
func Pattern(expr string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(expr) })
}
