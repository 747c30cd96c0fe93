package git

import (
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

func (r *Remote) hangUp() {
	if r.session != nil {
		r.session.Close()
		r.session = nil
	}
}

// Close ends what Connect began.
func (r *Remote) Close(ctx context.Context) {
	if r.hangUp(); r.login != nil {
		r.forgetLogin(ctx, r.login)
	}
}

// Resolve returns the moves that git's refspecs ask of the remote as it was listed.
func (r *Remote) Resolve(ctx context.Context, refspecs []string, listed map[string]string) ([]Move, error) {
	r.sources = map[string]string{}
	var moves []Move
	var sources []string
	for _, refspec := range refspecs {
		// The source is any revision, and so may hold a colon.
		colon := strings.LastIndexByte(refspec, ':')
		source, ref := strings.TrimPrefix(refspec[:max(colon, 0)], "+"), refspec[colon+1:]
		r.sources[ref], moves, sources = source, append(moves, Move{Ref: ref, Old: listed[ref]}), append(sources, source)
	}
	// The usual push of one branch needs its commits listed anyway, and the first is its tip.
	if len(moves) == 1 && moves[0].Old != "" && (sources[0] == "HEAD" || strings.HasPrefix(sources[0], fenceref.Heads)) {
		if added, _, _ := r.incoming(ctx, Move{Old: moves[0].Old, New: sources[0]}); len(added) > 0 {
			moves[0].New = added[0].SHA
			asked := func(tip string) string {
				return question(span([]string{tip}, moves[0].Old), logCommand(incomingOptions...))
			}
			answer, _ := r.answers.Load(asked(sources[0]))
			r.answers.Store(asked(moves[0].New), answer)
			return moves, nil
		}
	}
	output, err := r.git.Feed(ctx, span(sources), "cat-file", "--batch-check=%(objectname)")
	shas := strings.Split(output, "\n")
	for i := range moves {
		if sources[i] == "" || err != nil {
			continue
		}
		if len(shas) == 0 || shas[0] == "" || !fenceref.IsSHA(shas[0]) {
			return nil, fmt.Errorf("what was to be pushed is no longer there: %s", gitcmd.Brief(output))
		}
		moves[i].New, shas = shas[0], shas[1:]
	}
	return moves, err
}

// NeedsForce returns git's reason against a move that is not forward, or "".
func (r *Remote) NeedsForce(ctx context.Context, move Move) string {
	if move.Old == "" || move.New == "" {
		return ""
	}
	if _, forward, _ := r.incoming(ctx, move); forward {
		return ""
	} else if !r.has(ctx, move.Old) {
		return "fetch first"
	}
	return "needs force"
}

// Contains reports whether ancestor is known here and reachable from sha.
func (r *Remote) Contains(ctx context.Context, sha, ancestor string) bool {
	contained, _ := r.contains(ctx, sha, ancestor)
	return contained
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
func (r *Remote) NewPaths(ctx context.Context, moves []Move, matters func(path string) bool) (paths []string, err error) {
	pick := func(changes []change) {
		for file := range filesOf(changes...) {
			if path, inside := strings.CutPrefix(file, r.prefix); inside && matters(path) {
				paths = append(paths, path)
			}
		}
	}
	// Most pushes end here, which is much quicker in a clone with thousands of branches.
	if len(moves) == 1 && moves[0].Old != "" {
		added, _, err := r.incoming(ctx, moves[0])
		if pick(added); len(paths) == 0 {
			return nil, err
		}
	}
	var tips, known []string
	for _, move := range moves {
		tips, known = append(tips, move.New), append(known, move.Old)
	}
	added, err := r.changes(ctx, span(tips, known...), "--name-only", "-c", "--not", "--remotes="+r.name)
	paths = nil
	pick(added)
	slices.Sort(paths)
	return paths, err
}
