// Package gitcmd runs the git program, and keeps the credentials in a remote's
// URL out of what git says. It imports only api and text.
package gitcmd

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/leasefence/leasefence/api"
)

// Git runs commands in one repository.
type Git struct {
	Dir string
	// Options go before the subcommand.
	Options []string
	// Prompt lets git ask for a password at the terminal.
	Prompt bool
	// Hurried lets nothing at all ask for one, and does not wait for an ssh that outlives git.
	Hurried bool
	// Echo, if set, is shown progress and the remote's messages as they come.
	Echo io.Writer
	// Ahead is needed for Prepare.
	Ahead *Ahead
}

// With returns g with further settings, each as KEY=VALUE.
func (g Git) With(settings ...string) Git {
	g.Options = slices.Clip(g.Options)
	for _, setting := range settings {
		g.Options = append(g.Options, "-c", setting)
	}
	return g
}

// Error is a git command that did not succeed.
type Error struct {
	Command string
	// Code is the exit code, or -1 if git did not exit by itself.
	Code int
	// Said is git's standard error, without the credentials of any URL.
	Said string
	Err  error
}

func (e *Error) Error() string {
	if said := Brief(e.Said); said != "" {
		return fmt.Sprintf("git %s: %s", e.Command, said)
	}
	return fmt.Sprintf("git %s: %v", e.Command, e.Err)
}

func (e *Error) Unwrap() error { return e.Err }

// ExitedWith reports whether err is git's exit with that code.
func ExitedWith(err error, code int) bool {
	failure, ok := errors.AsType[*Error](err)
	return ok && failure.Code == code
}

// Run returns a command's standard output without its last newline, even if
// the command fails. The error is an *Error.
func (g Git) Run(ctx context.Context, args ...string) (string, error) {
	return g.Feed(ctx, "", args...)
}

// Feed is Run with a standard input.
func (g Git) Feed(ctx context.Context, input string, args ...string) (string, error) {
	p := g.Start(ctx, args...)
	p.Stderr.EchoTo(g.Echo)
	go func() {
		_, _ = io.WriteString(p.In, input)
		_, _ = p.In.Close(), p.wait()
		_ = p.Out.SetReadDeadline(time.Now().Add(p.cmd.WaitDelay))
	}()
	var printed bytes.Buffer
	if _, err := printed.ReadFrom(p.Out); err != nil {
		// This process may have been stopped past the deadline, with output yet to read.
		_ = p.Out.SetReadDeadline(time.Now().Add(time.Second))
		_, _ = printed.ReadFrom(p.Out)
	}
	output, err := strings.TrimSuffix(printed.String(), "\n"), p.Wait()
	if err == nil || errors.Is(err, exec.ErrWaitDelay) {
		return output, nil
	}
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return output, &Error{Command: args[0], Code: p.cmd.ProcessState.ExitCode(), Said: p.Stderr.String(), Err: err}
}

// Fetch quietly brings in SHAs or refspecs from a remote, and does nothing else that
// the user's settings would add. A SHA moves no ref: moving a remote-tracking branch
// would disarm a person's own --force-with-lease.
func (g Git) Fetch(ctx context.Context, remote string, wanted []string, flags ...string) error {
	quiet := strings.Fields("fetch --quiet --no-tags --no-prune --no-write-fetch-head --no-recurse-submodules --no-auto-gc")
	_, err := g.Feed(ctx, strings.Join(wanted, "\n")+"\n", slices.Concat(quiet, flags, []string{"--stdin", "--", remote})...)
	return err
}

// Configure changes the repository's own config, by an action of git config and its
// arguments at a time. To unset what is not set is no error.
func (g Git) Configure(ctx context.Context, steps ...[]string) error {
	const notSet = 5
	for _, step := range steps {
		_, err := g.Run(ctx, append([]string{"config", "--local", step[0], "--"}, step[1:]...)...)
		if err != nil && (step[0] != "--unset-all" || !ExitedWith(err, notSet)) {
			return err
		}
	}
	return nil
}

// Set is the step of Configure that gives a key one value, or none if that is empty.
func Set(key, value string) []string {
	if value == "" {
		return []string{"--unset-all", key}
	}
	return []string{"--replace-all", key, value}
}

// Command returns a git command for the caller to start.
func (g Git) Command(ctx context.Context, args ...string) *exec.Cmd {
	// Replacement objects could make a rewrite look like a fast-forward.
	cmd := exec.CommandContext(ctx, "git", slices.Concat([]string{"--no-replace-objects"}, g.Options, args)...)
	cmd.Dir = g.Dir
	// Messages are matched, so they stay untranslated.
	cmd.Env = append(os.Environ(), "LANGUAGE=C", "LC_MESSAGES=C")
	if !g.Prompt {
		// The user's own environment comes later, and so wins.
		cmd.Env = slices.Insert(cmd.Env, 0, "GIT_TERMINAL_PROMPT=0")
	}
	// An ssh master or a credential daemon may keep the pipes open for hours.
	if cmd.WaitDelay = 5 * time.Second; g.Hurried {
		cmd.Env = append(cmd.Env, "GIT_TERMINAL_PROMPT=0", "SSH_ASKPASS_REQUIRE=force", "SSH_ASKPASS=false", "GCM_INTERACTIVE=never")
		cmd.WaitDelay = time.Second / 4
	}
	return Gently(cmd)
}

// Gently has a command that is cancelled ended by a signal after which git removes its locks.
func Gently(cmd *exec.Cmd) *exec.Cmd {
	if runtime.GOOS != "windows" {
		cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	}
	return cmd
}

// Brief makes one bounded, printable line of what git said. It keeps the end,
// where the cause is after a hook's long output.
func Brief(said string) string {
	const maxLines, maxLineBytes = 12, 700
	var kept []string
	for line := range strings.Lines(said) {
		line = strings.TrimSpace(line)
		if line != "" && line != "remote:" && !strings.HasPrefix(line, "hint:") {
			kept = append(kept, api.Clip(api.Printable(line), maxLineBytes))
		}
	}
	return strings.Join(kept[max(0, len(kept)-maxLines):], " | ")
}

// Refs parses lines of an object id, white space and a ref's name.
func Refs(listing string) map[string]string {
	refs := map[string]string{}
	for line := range strings.Lines(listing) {
		if i := strings.IndexAny(line, " \t"); i > 0 {
			refs[strings.TrimRight(line[i+1:], "\r\n")] = line[:i]
		}
	}
	return refs
}
