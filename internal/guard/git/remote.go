// Package git fences pushes to a branch. The fence is a ref on the remote that
// moves in the same atomic push as the branch, so any host that takes custom
// refs refuses a stale token with no hook of ours. It imports api, guard,
// project and its own subpackages.
package git

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/gofrs/flock"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/guard/git/fenceref"
	"github.com/leasefence/leasefence/internal/guard/git/gitcmd"
	"github.com/leasefence/leasefence/internal/guard/git/wire"
)

// listTimeout keeps a silent host from hanging a command. Transfers have no
// limit of their own, since their size is the user's.
const listTimeout = 2 * time.Minute

// ErrNoRemote matches the INVALID for a folder that is in no repository, or
// whose repository lacks the remote.
var ErrNoRemote = errors.New("no git remote")

type noRemoteError struct{ invalid *api.Error }

func (e noRemoteError) Error() string   { return e.invalid.Error() }
func (e noRemoteError) Unwrap() []error { return []error{e.invalid, ErrNoRemote} }

// Remote is one remote of one checkout. It serves one command, and is not safe
// for concurrent use.
type Remote struct {
	// Beside is the other refs that are about to move with a branch.
	Beside []Move

	name string
	git  gitcmd.Git
	// reader is the git of ask, which never changes.
	reader gitcmd.Git

	// The rest is looked up on first use.
	commonDir string
	fetchURL  string
	pushURL   string
	settings  settings
	author    fenceref.Author

	// prefix is the project's folder in the work tree, with a slash after it.
	prefix string

	// session is what Connect opened, until a push has used it. Listed is its list,
	// moved on by this command's pushes, until the remote turns out to differ.
	session *wire.Session
	listed  map[string]string
	// sources has the local revision behind each ref of a plain git push.
	sources map[string]string
	// answers has a function that returns each answer of ask, until a fetch may have changed it.
	answers sync.Map
	// opens has the keys of the branches that SealWithPush was called for.
	opens []string
	// login locks the folder of the cache that Connect set up, if it did.
	login *flock.Flock
}

// Open returns the named remote of the checkout in dir. It runs nothing.
func Open(dir, name string) (*Remote, error) {
	if !validRefPart(name) || strings.HasPrefix(name, "-") || strings.Contains(name, "=") {
		return nil, api.Invalidf("remote", "%q is not the name of a git remote", gitcmd.Redact(name, name))
	}
	// A mirror remote would refuse to push named refs.
	git := gitcmd.Git{Dir: dir}.With("remote." + name + ".mirror=false")
	reader := gitcmd.Git{Dir: dir, Options: []string{"--no-literal-pathspecs", "-c", "core.bigFileThreshold=2m"}}
	return &Remote{name: name, git: git, reader: reader}, nil
}

// Name returns the remote's name in the checkout.
func (r *Remote) Name() string { return r.name }

// revParse runs git rev-parse, and takes the repository's folder from the same
// process. It returns the lines that args print.
func (r *Remote) revParse(ctx context.Context, args ...string) ([]string, error) {
	output, err := r.git.Run(ctx, append([]string{"rev-parse", "--git-common-dir", "--show-prefix"}, args...)...)
	if output == "" {
		return nil, r.noRepository(err)
	}
	lines := strings.Split(output, "\n")
	if len(lines) < 2 {
		lines = append(lines, "")
	}
	if r.commonDir, r.prefix = lines[0], lines[1]; !filepath.IsAbs(r.commonDir) {
		r.commonDir = filepath.Join(r.git.Dir, r.commonDir)
	}
	return lines[2:], err
}

func (r *Remote) noRepository(err error) error {
	if failure, ok := errors.AsType[*gitcmd.Error](err); ok && strings.Contains(failure.Said, "not a git repository") {
		return noRemoteError{api.Errorf(api.CodeInvalid, "%s is not in a git repository, and a branch is leased from a checkout of it", r.git.Dir)}
	}
	return err
}

// source names the repository that pushes go to, for a command that reads.
func (r *Remote) source() string {
	if r.pushURL != r.fetchURL {
		return r.pushURL
	}
	return r.name
}

func (r *Remote) host() wire.Host {
	return wire.Host{Git: r.git, Name: r.name, URL: r.pushURL, Setting: r.settings.last}
}

// list returns the remote's refs that start with any of prefixes, and maybe more.
func (r *Remote) list(ctx context.Context, prefixes ...string) (map[string]string, error) {
	if err := r.locate(ctx); err != nil || r.listed != nil {
		return r.listed, err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, listTimeout, fmt.Errorf("no answer in %v", listTimeout))
	defer cancel()
	refs, err := r.host().List(ctx, prefixes)
	if err != nil && causeOf(saidBy(err)) == "" {
		var output string
		output, err = r.unrouted().Run(ctx, "ls-remote", "--refs", "--", r.source())
		refs = gitcmd.Refs(output)
	}
	if err != nil {
		return nil, r.failure("read", err)
	}
	return refs, nil
}

// Fetch brings in objects of the remote's, and changes no ref.
func (r *Remote) Fetch(ctx context.Context, shas []string, flags ...string) error {
	defer r.answers.Clear()
	if err := r.unrouted().Fetch(ctx, r.source(), shas, flags...); err != nil {
		return r.failure("fetch from", err)
	}
	return nil
}

// ask runs a command that only reads, at most once. It alone is safe for concurrent use.
func (r *Remote) ask(ctx context.Context, input string, args ...string) (string, error) {
	answer, _ := r.answers.LoadOrStore(question(input, args), sync.OnceValues(func() (string, error) { return r.reader.Feed(ctx, input, args...) }))
	return answer.(func() (string, error))()
}

func question(input string, args []string) string { return input + strings.Join(args, "\x00") }

// missing returns those of shas that this clone lacks.
func (r *Remote) missing(ctx context.Context, shas ...string) (missing []string) {
	input := span(shas)
	if input == "" {
		return nil
	}
	answers, _ := r.git.Feed(ctx, input, "cat-file", "--batch-check=")
	for answer := range strings.SplitSeq(answers, "\n") {
		if sha, lacking := strings.CutSuffix(answer, " missing"); lacking {
			missing = append(missing, sha)
		}
	}
	return missing
}

func (r *Remote) has(ctx context.Context, sha string) bool { return r.missing(ctx, sha) == nil }

// obtain makes sure that a commit of the remote's is in the checkout.
func (r *Remote) obtain(ctx context.Context, sha string) error {
	if r.has(ctx, sha) {
		return nil
	}
	return r.Fetch(ctx, []string{sha})
}

// tree names this work tree in a step, without showing its path to the remote's readers.
func (r *Remote) tree() string {
	host, _ := os.Hostname()
	return fmt.Sprintf("%.6x", sha256.Sum256([]byte(host+":"+r.git.Dir)))
}

// contains reports whether ancestor is reachable from sha.
func (r *Remote) contains(ctx context.Context, sha, ancestor string) (bool, error) {
	if sha == "" || ancestor == "" || sha == ancestor {
		return sha == ancestor || ancestor == "", nil
	}
	_, err := r.git.Run(ctx, "merge-base", "--is-ancestor", ancestor, sha)
	if gitcmd.ExitedWith(err, 1) {
		return false, nil
	}
	return err == nil, err
}
