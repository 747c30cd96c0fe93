package git

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/guard/git/gitcmd"
)

// PrePush returns the Hook of a PushRequest that runs the checkout's pre-push
// hook as git push would for the local branch of this name, or nil if there is none.
func (b *Branch) PrePush(ctx context.Context, sha string, output io.Writer) (func(old string) error, error) {
	r := b.remote
	if err := r.locate(ctx); err != nil {
		return nil, err
	}
	hook := filepath.Join(r.commonDir, "hooks", "pre-push")
	if r.settings.last("core.hookspath") != "" {
		lines, err := r.revParse(ctx, "--git-path", "hooks/pre-push")
		if err != nil {
			return nil, err
		}
		if hook = lines[0]; !filepath.IsAbs(hook) {
			hook = filepath.Join(r.git.Dir, hook)
		}
	}
	if info, err := os.Stat(hook); err != nil || info.Mode()&0o111 == 0 && runtime.GOOS != "windows" {
		return nil, nil //nolint:nilerr // git takes a hook that it cannot find for none
	}
	return func(old string) error {
		absent, local := strings.Repeat("0", max(len(sha), len(old))), b.ref
		if sha == "" {
			local = "(delete)"
		}
		// As an alias it gets git's own folder, PATH and shell.
		cmd := exec.CommandContext(ctx, "git", "-c", "alias.leasefence-pre-push=!"+api.ShellQuote(filepath.ToSlash(hook)), "leasefence-pre-push", r.name, r.pushURL)
		cmd.Dir, cmd.Stdout, cmd.Stderr = r.git.Dir, output, output
		cmd.Stdin = strings.NewReader(fmt.Sprintln(local, cmp.Or(sha, absent), b.ref, cmp.Or(old, absent)))
		if err := cmd.Run(); err != nil {
			return fmt.Errorf("the pre-push hook stopped the push of %q (%w). Nothing was pushed, and the lease is not the cause", branchName(b.ref), err)
		}
		return nil
	}, nil
}

// SetUpstream makes the local branch of this name track the remote's.
func (b *Branch) SetUpstream(ctx context.Context) error {
	section := "branch." + branchName(b.ref)
	return b.remote.git.Configure(ctx, gitcmd.Set(section+".remote", b.remote.name), gitcmd.Set(section+".merge", b.ref))
}
