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
	"github.com/leasefence/leasefence/internal/agent/project"
	"github.com/leasefence/leasefence/internal/guard/git/gitcmd"
	"github.com/leasefence/leasefence/internal/guard/git/wire"
)

// listTimeout keeps a silent host from hanging a command. Transfers have no
// limit of their own, since their size is the user's.
const listTimeout = 2 * time.Minute

// ErrNoRemote matches the INVALID for a folder that is in no repository, or
// whose repository lacks the remote.
var ErrNoRemote = errors.New("no git remote")

// Remote is one remote of one checkout. It serves one command, and is not safe
// for concurrent use.
type Remote struct {
	// Beside is the other refs that are about to move with a branch.
	Beside []Move

	// name is the remote's, and named what the project file calls it.
	name, named string
	git         gitcmd.Git

	// The rest is looked up on first use.
	commonDir string
	fetchURL  string
	pushURL   string
	settings  settings
	// wasRouted is true if git has said that a push comes to the helper, under these settings.
	wasRouted bool

	// prefix is the project's folder in the work tree, with a slash after it.
	prefix string

	// session is what Connect opened, until HangUp. Listed is its list,
	// moved on by this command's pushes, until the remote turns out to differ.
	session *wire.Session
	listed  map[string]string
	// sources has the local revision behind each ref of a plain git push.
	sources map[string]string
	// answers has a function that returns each answer to an inquiry, until a fetch may have changed it.
	answers sync.Map
	// opens has the keys of the branches that SealWithPush was called for.
	opens []string
	// login locks the folder of the cache that Connect set up, if it did.
	login *flock.Flock
}

// Open returns the named remote of the checkout in dir. It runs nothing.
func Open(dir, name string) *Remote {
	return &Remote{name: name, named: name, git: gitcmd.Git{Dir: dir, Ahead: &gitcmd.Ahead{}}}
}

// Of returns a project's remote.
func Of(p *project.Project) *Remote {
	r := Open(p.Root, p.Remote)
	r.named = p.NamedRemote
	return r
}

// Name returns the remote's name in the checkout.
func (r *Remote) Name() string { return r.name }

// revParse runs git rev-parse, and takes the repository's folder from the same
// process. It returns the lines that args print.
func (r *Remote) revParse(ctx context.Context, args ...string) ([]string, error) {
	output, err := r.git.Run(ctx, append([]string{"rev-parse", "--git-common-dir", "--show-prefix"}, args...)...)
	switch {
	case output == "" && err != nil && mentions(saidBy(err), "not a git repository"):
		invalid := api.Errorf(api.CodeInvalid, "%s is not in a git repository, and a branch is leased from a checkout of it", r.git.Dir)
		return nil, marked{invalid, ErrNoRemote}
	case output == "":
		return nil, err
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

// tree names this work tree in a step, without showing its path to the remote's readers.
func (r *Remote) tree() string {
	host, _ := os.Hostname()
	return fmt.Sprintf("%.6x", sha256.Sum256([]byte(host+":"+r.git.Dir)))
}
