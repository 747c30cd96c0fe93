package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode"
	"unicode/utf16"

	"github.com/spf13/cobra"

	"github.com/leasefence/leasefence/api"
)

const jsonFlag = "json"

// Exit codes, from sysexits.h.
const (
	exitFailure     = 1
	exitInvalid     = 64
	exitUnavailable = 69
	exitHeld        = 75
	exitFenced      = 77
)

// codeFailed is the code, under --json, of a failure that has no other.
const codeFailed api.Code = "FAILED"

// exitStatus ends the process with that code and prints nothing more.
type exitStatus int

func (s exitStatus) Error() string { return fmt.Sprintf("exit status %d", int(s)) }

func wantsJSON(cmd *cobra.Command) bool {
	on, err := cmd.Flags().GetBool(jsonFlag)
	return err == nil && on
}

// printResult writes result to stdout as JSON under --json, and otherwise what
// text writes. Text passes users' words through api.Printable or %q.
func printResult(cmd *cobra.Command, result any, text func(w io.Writer)) error {
	if wantsJSON(cmd) {
		return writeJSON(cmd.OutOrStdout(), result)
	}
	var b strings.Builder
	text(&b)
	_, err := io.WriteString(cmd.OutOrStdout(), b.String())
	return err
}

// printText is printResult for a text that is at hand.
func printText(cmd *cobra.Command, result any, text string) error {
	return printResult(cmd, result, func(w io.Writer) { fmt.Fprint(w, text) })
}

// printLines prints a text that may have several lines, and anything in them.
func printLines(w io.Writer, text string) {
	for line := range strings.Lines(text) {
		fmt.Fprintln(w, api.Printable(strings.ReplaceAll(strings.TrimRight(line, "\r\n"), "\t", "  ")))
	}
}

// writeJSON also escapes the controls that JSON allows and a terminal obeys,
// such as U+009B and U+202E. They can only be inside a string.
func writeJSON(w io.Writer, value any) error {
	var encoded, safe strings.Builder
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return err
	}
	for _, r := range encoded.String() {
		if r == '\n' || unicode.IsGraphic(r) {
			safe.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&safe, `\u%04x`, unit)
		}
	}
	_, err := io.WriteString(w, safe.String())
	return err
}

// report prints a command's error and returns its exit code.
func report(cmd *cobra.Command, stderr io.Writer, err error) int {
	if status, ok := errors.AsType[exitStatus](err); ok {
		return int(status)
	}
	p := problem(err)
	blameFlag(cmd, p)
	if wantsJSON(cmd) {
		_ = writeJSON(stderr, p)
	} else {
		printLines(stderr, err.Error())
	}
	return exitCode(p.Code)
}

// blameFlag makes an error about a TTL or a wait name the flag that gave it. Its
// field stays, since programs read that.
func blameFlag(cmd *cobra.Command, p *api.Error) {
	if flag := strings.TrimSuffix(p.Field, "_ms"); (flag == "ttl" || flag == "wait") && cmd.Flags().Changed(flag) {
		p.Detail = "--" + flag + ": " + strings.TrimPrefix(p.Detail, p.Field+": ")
	}
}

// problem returns err in the shape of the service's errors.
func problem(err error) *api.Error {
	if p, ok := errors.AsType[*api.Error](err); ok {
		return p
	}
	return &api.Error{Code: codeFailed, Title: "Failed", Detail: err.Error()}
}

func exitCode(code api.Code) int {
	switch code {
	case api.CodeFenced:
		return exitFenced
	case api.CodeHeld, api.CodeLapsed:
		return exitHeld
	case api.CodeInvalid:
		return exitInvalid
	case api.CodeOverloaded, api.CodeUnavailable:
		return exitUnavailable
	default:
		return exitFailure
	}
}
