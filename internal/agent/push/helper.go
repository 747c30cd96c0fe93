package push

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/agent"
	"github.com/leasefence/leasefence/internal/agent/project"
	"github.com/leasefence/leasefence/internal/guard/git"
	"github.com/leasefence/leasefence/internal/guard/git/fenceref"
)

// takeOverOption is the push option that allows dropping or undoing others' commits.
const takeOverOption = "take-over"

// Serve speaks git's remote helper protocol for the named remote, until git is
// done. Git has done its own checks and run the pre-push hook by the time that
// it hands over the refs. Messages for the user go to stderr.
func Serve(ctx context.Context, opts agent.Options, name, label string, stdin io.Reader, stdout, stderr io.Writer) error {
	a, remote, ours, err := reach(ctx, opts, name, label)
	if err != nil {
		return err
	}
	defer remote.Close(ctx)
	// Git says nothing while it waits for an answer, so the end of its input then
	// means that it was killed. The push is given up, and its lease released.
	pushing, giveUp := context.WithCancel(ctx)
	defer giveUp()
	lines := make(chan string)
	go func() {
		defer close(lines)
		defer giveUp()
		for in := bufio.NewScanner(stdin); in.Scan(); {
			lines <- in.Text()
		}
	}()
	h := &helper{plain: plain{agent: a, remote: remote, foreign: !ours, stderr: stderr, forced: map[string]bool{}}, lines: lines, out: bufio.NewWriter(stdout)}
	h.options.Echo = stderr
	for {
		var command string
		select {
		case command = <-lines:
		case <-ctx.Done():
		}
		if command == "" {
			// Git may have turned the push down by itself, with advice to pull.
			if h.refused == nil {
				_ = h.refuse(ctx)
			}
			h.explain(h.lost)
			return nil
		}
		if err := errors.Join(h.answer(pushing, command), h.out.Flush()); err != nil {
			return err
		}
	}
}

// reach returns the remote that a push is for, and whether that is the project's. A
// push to another needs no agent, and so no project file that can be read.
func reach(ctx context.Context, opts agent.Options, name, label string) (a *agent.Agent, remote *git.Remote, ours bool, err error) {
	a, unopened := agent.Open(opts)
	if unopened == nil {
		remote = git.Of(a.Project)
	} else if names := slices.Collect(maps.Values(project.InstalledRemotes(opts.Dir))); len(names) == 1 {
		remote = git.Open(opts.Dir, names[0])
	} else {
		return nil, nil, false, unopened
	}
	remote, ours, err = remote.Reached(ctx, name, label)
	switch {
	case err != nil || ours && unopened != nil:
		return nil, nil, false, cmp.Or(unopened, err)
	case ours && remote.Name() == a.Project.Remote:
		remote.Refresh(ctx)
	case ours:
		a.Project.Remote = remote.Name()
	}
	return a, remote, ours, nil
}

type helper struct {
	plain
	lines <-chan string
	out   *bufio.Writer
}

func (h *helper) answer(ctx context.Context, command string) error {
	switch verb, rest, _ := strings.Cut(command, " "); {
	case verb == "capabilities":
		fmt.Fprint(h.out, "push\nfetch\noption\nobject-format\n\n")
	case verb == "option":
		fmt.Fprintln(h.out, h.option(rest))
	case command == "list for-push":
		if err := h.begin(ctx); err != nil {
			return err
		}
		h.list(h.refs)
	case verb == "list":
		refs, err := h.remote.List(ctx)
		if err != nil {
			return err
		}
		h.list(refs)
	case verb == "fetch":
		var shas []string
		for _, wanted := range h.batch(verb, rest) {
			sha, _, _ := strings.Cut(wanted, " ")
			shas = append(shas, sha)
		}
		if err := h.remote.Fetch(ctx, shas); err != nil {
			return err
		}
		fmt.Fprintln(h.out)
	case verb == "push":
		return h.pushRefspecs(ctx, h.batch(verb, rest))
	default:
		return api.Errorf(api.CodeInvalid, "%.80q is not a command of git's to a remote helper; git runs this by itself after `leasefence install git`", command)
	}
	return nil
}

// batch returns first, and the argument of each like command up to an empty line.
func (h *helper) batch(verb, first string) []string {
	for all := []string{first}; ; {
		argument, more := strings.CutPrefix(<-h.lines, verb+" ")
		if !more {
			return all
		}
		all = append(all, argument)
	}
}

func (h *helper) option(setting string) string {
	name, value, _ := strings.Cut(setting, " ")
	if unquoted, err := strconv.Unquote(value); err == nil && value[0] == '"' {
		value = unquoted
	}
	switch name {
	case "atomic":
		h.options.Atomic = value == "true"
	case "progress":
		h.options.Progress = value == "true"
	case "dry-run":
		h.dryRun = value == "true"
	case "pushcert":
		h.options.Signed = value
	case "push-option":
		if value == takeOverOption {
			h.takeOver = true
		} else {
			h.options.PushOptions = append(h.options.PushOptions, value)
		}
	case "cas":
		// Git has checked --force-with-lease against the list, and every ref moves
		// only from where the list had it.
		ref, _, _ := strings.Cut(value, ":")
		h.forced[ref] = true
	case "force-if-includes", "object-format", "verbosity":
	default:
		return "unsupported"
	}
	return "ok"
}

// list leaves out our own refs, which --mirror and --prune would delete.
func (h *helper) list(refs map[string]string) {
	const sha256Digits = 64
	for i, ref := range slices.Sorted(maps.Keys(refs)) {
		if i == 0 && len(refs[ref]) == sha256Digits {
			fmt.Fprintln(h.out, ":object-format sha256")
		}
		if !strings.HasPrefix(ref, fenceref.Own) {
			_, _ = h.out.WriteString(refs[ref] + " " + ref + "\n")
		}
	}
	fmt.Fprintln(h.out)
}

func (h *helper) pushRefspecs(ctx context.Context, refspecs []string) error {
	var moves []git.Move
	for _, refspec := range refspecs {
		// The source is any revision, and so may hold a colon.
		colon := strings.LastIndexByte(refspec, ':')
		source, forced := strings.CutPrefix(refspec[:max(colon, 0)], "+")
		ref := refspec[colon+1:]
		moves, h.forced[ref] = append(moves, git.Move{Ref: ref, Old: h.refs[ref], New: source}), h.forced[ref] || forced
	}
	if len(moves) == 1 && !h.dryRun {
		h.remote.Expect(ctx, moves[0], h.guarded(moves[0].Ref), h.options)
	}
	if err := h.remote.Resolve(ctx, moves); err != nil {
		return err
	}
	refused := h.push(ctx, moves)
	h.remote.HangUp()
	for _, move := range moves {
		if reason := refused[move.Ref]; reason != "" {
			fmt.Fprintf(h.out, "error %s %s\n", move.Ref, api.Printable(strings.TrimLeft(reason, `"`)))
		} else {
			fmt.Fprintf(h.out, "ok %s\n", move.Ref)
		}
	}
	fmt.Fprintln(h.out)
	return nil
}
