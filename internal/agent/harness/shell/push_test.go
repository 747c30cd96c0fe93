package shell_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/leasefence/leasefence/internal/agent/harness/shell"
	"github.com/leasefence/leasefence/internal/testkit"
)

func git(t *testing.T, dir string, args ...string) string {
	t.Helper()
	cmd := exec.Command(testkit.Program(t, "git", "git", "git"), args...)
	cmd.Dir = dir
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("git %q: %v\n%s", args, err, out)
	}
	return strings.TrimSpace(string(out))
}

// repo returns a checkout of the branch "topic", beside a bare "remote.git".
func repo(t *testing.T) string {
	t.Helper()
	top := t.TempDir()
	t.Setenv("GIT_CONFIG_GLOBAL", os.DevNull)
	t.Setenv("GIT_CONFIG_NOSYSTEM", "1")
	git(t, top, "init", "-q", "--bare", "remote.git")
	git(t, top, "init", "-q", "-b", "topic", "work")
	dir := filepath.Join(top, "work")
	for _, setting := range [][2]string{
		{"user.name", "agent"}, {"user.email", "agent@example.invalid"},
		{"alias.pf", "push --force"}, {"alias.again", "pf"}, {"alias.up", "push"}, {"alias.st", "status -s"},
		{"alias.ship", `!f() { git push "$@"; }; f`},
	} {
		git(t, dir, "config", setting[0], setting[1])
	}
	git(t, dir, "remote", "add", "origin", "../remote.git")
	git(t, dir, "commit", "-q", "--allow-empty", "-m", "first")
	git(t, dir, "branch", "feat/x")
	return dir
}

func forces(effects shell.Effects) bool {
	return slices.ContainsFunc(effects.Pushes, func(p shell.Push) bool { return p.Force != "" })
}

// Each form is also run, so the list holds only what really destroys work.
func TestFormsThatDestroyARemoteCommitAreForcing(t *testing.T) {
	dir := repo(t)
	remote := filepath.Join(dir, "..", "remote.git")
	theirs := git(t, dir, "commit-tree", "-p", "HEAD", "-m", "theirs", "HEAD^{tree}")
	for _, command := range []string{
		"git push -f origin feat/x",
		"git push -uf origin feat/x",
		"git push origin feat/x --force",
		"git push --force-w origin feat/x",
		"git push --force-with-lease origin feat/x",
		"git push --force-with-lease=feat/x origin feat/x",
		"git push --force-with-lease=feat/x:origin/feat/x origin feat/x",
		"git push origin +feat/x",
		"git push origin -- +topic:feat/x",
		"git push origin :feat/x",
		"git push -d origin feat/x",
		"git push --del origin feat/x",
		"git push --mirror origin",
		"git push --mir origin",
		"git push --prune origin 'refs/heads/none/*:refs/heads/feat/*'",
		"git push --dry-run --no-dry-run -f origin feat/x",
		"git -c remote.origin.push=+refs/heads/feat/x push origin",
		"git -c 'remote.origin.push=+refs/heads/*:refs/heads/*' push origin feat/x",
		"git -c remote.origin.mirror=true push origin",
		"M=yes git --config-env remote.origin.mirror=M push origin",
		"GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0=remote.origin.mirror GIT_CONFIG_VALUE_0=1 git push origin",
		`export GIT_CONFIG_PARAMETERS="'remote.origin.push=+feat/x'"; git push origin`,
		"git pf origin feat/x",
		"git again origin feat/x",
		"git up -f origin feat/x",
		"git ship --force origin feat/x",
		"git -c alias.x='push -f' x origin feat/x",
		"git config alias.new 'push -f' && git new origin feat/x",
		"git send-pack --force ../remote.git feat/x",
	} {
		git(t, dir, "push", "-qf", "origin", theirs+":refs/heads/feat/x")
		if !forces(shell.Analyze(t.Context(), command, dir)) {
			t.Errorf("not seen as forcing: %s", command)
		}
		run := exec.Command("sh", "-c", command)
		run.Dir = dir
		out, _ := run.CombinedOutput()
		if git(t, remote, "for-each-ref", "--format=%(objectname)", "refs/heads/feat/x") == theirs {
			t.Errorf("%s left the remote branch alone:\n%s", command, out)
		}
	}
}

func TestAForcedPushIsFoundHoweverItIsWrapped(t *testing.T) {
	dir := repo(t)
	for _, command := range []string{
		"make && git push -f", "false || git push -f", "true; git push -f &", "git push -f 2>&1 | tail -1",
		"(cd . && git push -f)", "{ git push -f; }", "! git push -f", "time git push -f",
		"if true; then :; else git push -f; fi", "while ! git push -f; do sleep 1; done",
		"case x in x) git push -f;; esac", "for o in -v -f; do git push $o; done",
		"echo $(git push -f)", "x=`git push -f`", "cat <(git push -f)", "[[ -n $(git push -f) ]]", "cat <<E\n$(git push -f)\nE",
		"sh -c 'git push -f'", `bash -o pipefail -lc "sh -c 'git push -f'"`, `sh -c 'git push "$1"' _ -f`,
		"eval git push -f", "echo 'git push -f' | bash", "bash <<'E'\ngit push -f\nE", "sh <<< 'git push -f'",
		"env -i A=b git push -f", "env -S 'git push' -f", "sudo -u me git push -f", "command git push -f", "exec git push -f",
		"timeout -k 1 30 nice -n 5 nohup git push -f", "flock /tmp/l git push -f", "flock /tmp/l -c 'git push -f'",
		"echo topic | xargs git push -f origin", "echo -f | xargs -I{} git push {}", `find . -exec git push -f \;`,
		"leasefence run db -- git push -f", "trap 'git push -f' EXIT", "watch -n 5 git push -f",
		"/usr/bin/git push -f", "git.exe push -f", `\git "pu"sh '-f'`, `git push $'\x2df'`, "git push -{v,f}", "$(which git) push -f",
		"git -C . --no-pager push -f", "git \\\n  push \\\n  --force", "git rebase -x 'git push -f' main", "git submodule foreach git push -f",
		"F=--force; git push $F", "git push ${UNSET_FLAG:---force}", `a=(push -f); git "${a[@]}"`, "G='git push'; $G -f",
		`p() { git push "$@"; }; p -f`, "alias p='git push'\np -f",
		"git push -f\nif then (", "pwsh -Command git push -f", "if ($?) { git push --force }",
		"cd not-yet && git -c alias.x='push -f' x",
	} {
		if !forces(shell.Analyze(t.Context(), command, dir)) {
			t.Errorf("not seen as forcing: %s", command)
		}
	}
}

func TestHarmlessCommandsForceNothing(t *testing.T) {
	dir := repo(t)
	for _, command := range []string{
		"git push", "git push -u origin topic", "git push --follow-tags", "git push --no-verify", "git up", "git st",
		"git push -n -f", "git push --dry-run --force", "git push --force --no-force", "git push --force-if-includes", "git push --help",
		"git push -o -f", "git push -ofast", "git push --push-option --force", "git push origin fix-f", "git push origin a+b",
		"git push --force-with-lease=topic:0123456789abcdef0123456789abcdef01234567", "git push --force-with-lease=new: origin new",
		"git -c remote.origin.mirror=false push", "git -c remote.other.mirror=true push origin",
		"git fetch -f", "git stash push -f", "git checkout -f topic", "git commit -m 'never git push --force'", "git log --grep 'push -f'",
		"echo git push -f", "grep -r 'git push --force' .", "# git push -f", "cat > notes <<'E'\ngit push -f\n$(git push -f)\nE",
		"git commit -m \"$(cat <<'E'\ngit push --force is out\nE\n)\"", "git push && rm -f x", "command -v git push -f",
		"leasefence push --delete", "docker push -f x", "", "f() { f; }; f", "echo ${(U)x} {1..99999999}",
	} {
		if effects := shell.Analyze(t.Context(), command, dir); forces(effects) || effects.Incomplete {
			t.Errorf("%s: %+v", command, effects)
		}
	}
}

func TestAPushNamesTheBranchesThatItMoves(t *testing.T) {
	dir := repo(t)
	for command, want := range map[string]string{
		"git push":                                       "topic",
		"git push -u origin HEAD":                        "topic",
		"git push origin HEAD:feat/y":                    "feat/y",
		"git push origin @:refs/heads/feat/y main":       "feat/y main",
		"git push --all":                                 "feat/x topic",
		"git push origin :":                              "feat/x topic",
		"git push origin 'refs/heads/feat/*'":            "feat/x",
		"git push --tags":                                "",
		"git push origin tag v1 refs/tags/v2":            "",
		`git push origin "$(git branch --show-current)"`: "topic",
		"B=feat/é; git push origin $B":                   "feat/é",
		"git switch -c feat/new && git push origin HEAD": "feat/new",
		"git checkout feat/x && git push":                "feat/x",
		"git -c push.default=matching push":              "feat/x topic",
		"git -c remote.origin.push=HEAD:feat/z push":     "feat/z",
		"git push origin $(cat name)":                    "?",
		"read b; git push origin $b":                     "?",
		". ./env; git push origin $FROM_THAT_FILE":       "?",
		"cd $(mktemp -d) && git push":                    "?",
		"git -c push.default=upstream -c branch.topic.merge=refs/heads/feat/up push": "topic feat/up",
	} {
		pushes := shell.Analyze(t.Context(), command, dir).Pushes
		if len(pushes) != 1 {
			t.Fatalf("%s: %+v", command, pushes)
		}
		got := strings.Join(pushes[0].Branches, " ")
		if pushes[0].Unknown {
			got += "?"
		}
		if got != want {
			t.Errorf("%s: moves %q, want %q", command, got, want)
		}
	}
}

func TestACommandTooDeepToFollowSaysSo(t *testing.T) {
	dir := repo(t)
	for _, command := range []string{
		strings.Repeat("eval ", 40) + "git push -f",
		"for a in {1..99}; do for b in {1..99}; do for c in {1..99}; do :; done; done; done; git push -f",
	} {
		if !shell.Analyze(t.Context(), command, dir).Incomplete {
			t.Errorf("taken as complete: %s", command)
		}
	}
}
