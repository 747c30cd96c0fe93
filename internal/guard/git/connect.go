package git

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/gofrs/flock"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/guard/git/fenceref"
	"github.com/leasefence/leasefence/internal/guard/git/gitcmd"
	"github.com/leasefence/leasefence/internal/guard/git/wire"
)

// Connect lists the remote's refs for a plain git push, and keeps the connection
// for the push that follows, until Close. From here on git may ask for a password.
func (r *Remote) Connect(ctx context.Context, echo io.Writer) (map[string]string, error) {
	if err := r.locate(ctx); err != nil {
		return nil, err
	}
	r.git.Prompt = true
	r.rememberLogin(ctx)
	host := r.host()
	host.Git.Echo = echo
	r.reader().Prepare(ctx, logCommand(incomingOptions...)...)
	session, err := host.Open(ctx)
	switch {
	case errors.Is(err, wire.ErrUnsupported):
		r.listed, err = r.List(ctx)
	case err != nil:
		return nil, r.failure("connect to", err)
	default:
		r.session, r.listed = session, session.Refs
	}
	refs := r.listed
	r.listed = maps.Clone(refs)
	return refs, err
}

// List returns every ref that the remote shows a reader.
func (r *Remote) List(ctx context.Context) (map[string]string, error) { return r.list(ctx, "refs/") }

// rememberLogin lets a user with no credential helper type a password once,
// though a fenced push makes several connections. It is kept in memory until Close.
func (r *Remote) rememberLogin(ctx context.Context) {
	helped := slices.ContainsFunc(slices.Collect(maps.Keys(r.settings)), func(key string) bool {
		return strings.HasPrefix(key, "credential.") && strings.HasSuffix(key, ".helper")
	})
	if helped || !strings.HasPrefix(r.pushURL, "http") || runtime.GOOS == "windows" {
		return
	}
	// A folder whose lock is free was left by a push that was killed.
	const prefix = "lf-login"
	left, _ := filepath.Glob(filepath.Join(os.TempDir(), prefix+"*", "lock"))
	for _, file := range left {
		lock := flock.New(file)
		if free, _ := lock.TryLock(); free {
			r.forgetLogin(ctx, lock)
		}
	}
	dir, err := os.MkdirTemp("", prefix)
	if err != nil {
		return
	}
	r.login = flock.New(filepath.Join(dir, "lock"))
	// The limit on the path of a socket is 104 bytes on some systems.
	if r.login.Lock() == nil && len(dir) <= 90 {
		r.git = r.git.With("credential.helper=cache --timeout=600 --socket=" + api.ShellQuote(filepath.Join(dir, "s")))
	}
}

func (r *Remote) forgetLogin(ctx context.Context, lock *flock.Flock) {
	socket := filepath.Join(filepath.Dir(lock.Path()), "s")
	if _, err := os.Lstat(socket); err == nil {
		_, _ = r.git.Run(context.WithoutCancel(ctx), "credential-cache", "--socket="+socket, "exit")
	}
	_ = os.RemoveAll(filepath.Dir(socket))
	_ = lock.Close()
}

// HangUp ends the connection, once the remote has said all that it has to.
func (r *Remote) HangUp() {
	if r.session != nil {
		r.session.Close()
		r.session = nil
	}
}

// Close ends what Connect, Local and Expect began.
func (r *Remote) Close(ctx context.Context) {
	r.git.Ahead.Close()
	if r.HangUp(); r.login != nil {
		r.forgetLogin(ctx, r.login)
	}
}

// Expect has git start on what the push of one ref will need, beside the checks and the
// taking of a lease. The move is as for Resolve.
func (r *Remote) Expect(ctx context.Context, move Move, guarded bool, options Options) {
	if guarded {
		r.foresee(ctx, move)
	}
	if options.Atomic = options.Atomic || guarded; r.session != nil {
		r.session.Expect(ctx, options)
	}
}

// Expect is Remote.Expect for a push from where this clone last saw the fence put the branch.
func (b *Branch) Expect(ctx context.Context, sha string) {
	if tip := b.remote.cachedTip(b.fenceRef); fenceref.IsSHA(tip.New) {
		b.remote.foresee(ctx, Move{Old: tip.New, New: sha})
	}
}

// Resolve replaces the New of each move, which is any revision, by its SHA.
func (r *Remote) Resolve(ctx context.Context, moves []Move) error {
	r.sources = map[string]string{}
	var sources []string
	for _, move := range moves {
		r.sources[move.Ref], sources = move.New, append(sources, move.New)
	}
	q := r.inquire()
	// The usual push of one branch needs its commits listed anyway, and the first is its tip.
	if move := &moves[0]; len(moves) == 1 && move.Old != "" && (move.New == "HEAD" || strings.HasPrefix(move.New, fenceref.Heads)) {
		if added, _ := q.incoming(ctx, *move); len(added) > 0 && q.err == nil {
			asked := func() string { return question(span([]string{move.New}, move.Old), logCommand(incomingOptions...)) }
			answer, _ := r.answers.Load(asked())
			move.New = added[0].SHA
			r.answers.Store(asked(), answer)
			return nil
		}
	}
	output := q.ask(ctx, span(sources), "cat-file", "--batch-check=%(objectname)")
	shas := strings.Split(output, "\n")
	for i := range moves {
		if sources[i] == "" {
			continue
		}
		if len(shas) == 0 || shas[0] == "" || !fenceref.IsSHA(shas[0]) {
			return cmp.Or(q.err, fmt.Errorf("what was to be pushed is no longer there: %s", gitcmd.Brief(output)))
		}
		moves[i].New, shas = shas[0], shas[1:]
	}
	return q.err
}

// NeedsForce returns git's reason against a move that is not forward, or "".
func (r *Remote) NeedsForce(ctx context.Context, move Move) string {
	if move.Old == "" || move.New == "" {
		return ""
	}
	if _, forward := r.inquire().incoming(ctx, move); forward {
		return ""
	} else if !r.has(ctx, move.Old) {
		return "fetch first"
	}
	return "needs force"
}

// Pass pushes refs that no fence guards. A refusal of some is a *RejectedError.
func (r *Remote) Pass(ctx context.Context, moves []Move, options Options) error {
	answer := r.send(ctx, options, moves...)
	if answer.dropped && !answer.turnedAway() {
		answer = r.send(ctx, options, moves...)
	}
	if answer.err == nil {
		return nil
	}
	return &RejectedError{answer.reasons, r.failure("push to", errors.New(answer.words())).Error()}
}

// NewPaths returns those of the files, from the project's root, that matter and are
// changed by the commits which moves would add to the remote.
func (r *Remote) NewPaths(ctx context.Context, moves []Move, matters func(path string) bool) ([]string, error) {
	pick := func(changes []change) (paths []string) {
		for _, file := range slices.Sorted(maps.Keys(filesOf(changes...))) {
			if path, inside := strings.CutPrefix(file, r.prefix); inside && matters(path) {
				paths = append(paths, path)
			}
		}
		return paths
	}
	q := r.inquire()
	// Most pushes end here, which is much quicker in a clone with thousands of branches.
	if len(moves) == 1 && moves[0].Old != "" {
		if added, _ := q.incoming(ctx, moves[0]); pick(added) == nil {
			return nil, q.err
		}
	}
	var tips, known []string
	for _, move := range moves {
		tips, known = append(tips, move.New), append(known, move.Old)
	}
	paths := pick(q.changes(ctx, span(tips, known...), "--name-only", "-c", "--not", "--remotes="+r.name))
	return paths, q.err
}
