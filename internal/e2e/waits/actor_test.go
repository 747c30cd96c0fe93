//go:build unix

package waits

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/leasefence/leasefence/internal/testkit"
)

// actor plays one scene in one world, as a holder of its own.
type actor struct {
	*world
	t          *testing.T
	scene, dir string
	env        []string
	rows       []*row
}

func (w *world) actor(t *testing.T, scene string) *actor {
	return &actor{world: w, t: t, scene: scene, dir: w.ours.Dir, env: append(slices.Clip(w.env), "LEASEFENCE_HOLDER="+scene)}
}

// step is something to wait for. It is a process, unless it has a call.
type step struct {
	name string
	// covers has the commands, events, tools and routes that it runs.
	covers     []string
	argv, env  []string
	dir, stdin string
	call       func() string
	// want must be in its output, and refused says that it is a hook's denial.
	want    string
	refused bool
}

func (s step) as(note string) step      { s.name += ", " + note; return s }
func (s step) in(dir string) step       { s.dir = dir; return s }
func (s step) given(stdin string) step  { s.stdin = stdin; return s }
func (s step) saying(want string) step  { s.want = want; return s }
func (s step) running(name string) step { s.covers = append(slices.Clip(s.covers), name); return s }

// command is a program whose first words name the step.
func (a *actor) command(name string, args ...string) step {
	return step{name: name, argv: append(strings.Fields(name), args...), env: a.env, dir: a.dir}
}

func (a *actor) lf(command string, args ...string) step {
	s := a.command(command, args...).running(command)
	s.argv = append([]string{a.program}, s.argv...)
	return s
}

// do takes a step that must succeed, and returns its standard output.
func (a *actor) do(s step) string {
	a.t.Helper()
	output, _, _ := a.take(s)
	return output
}

func (a *actor) take(s step) (output string, took, cpu time.Duration) {
	a.t.Helper()
	if s.call != nil {
		began := time.Now()
		output = s.call()
		return output, time.Since(began), 0
	}
	ctx, cancel := context.WithTimeout(context.Background(), 2*testkit.Patience)
	defer cancel()
	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, s.argv[0], s.argv[1:]...)
	cmd.Dir, cmd.Env, cmd.Stdin, cmd.Stdout, cmd.Stderr = s.dir, s.env, strings.NewReader(s.stdin), &stdout, &stderr
	began := time.Now()
	err := cmd.Run()
	took, output = time.Since(began), stdout.String()
	denied := slices.Contains(s.covers, "hook") && strings.Contains(output, `"deny"`)
	if err != nil || denied != s.refused || !strings.Contains(output+stderr.String(), s.want) {
		a.t.Fatalf("%s, with %d files: %v, wanting %q\n%.3000s\n%.3000s", s.name, a.files, err, s.want, output, &stderr)
	}
	return output, took, cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()
}

// beside times a plain command and then ours, whose standard output it returns. Steps of
// one group share a line of the manual's table.
func (a *actor) beside(plain step, group string, ours step) string {
	a.t.Helper()
	i := slices.IndexFunc(a.rows, func(r *row) bool { return r.name == ours.name })
	if i < 0 {
		i, a.rows = len(a.rows), append(a.rows, &row{scene: a.scene, group: group, name: ours.name, beside: plain.name, covers: ours.covers})
	}
	_, base, _ := a.take(plain)
	output, took, cpu := a.take(ours)
	r := a.rows[i]
	r.plain, r.ours, r.cpu = append(r.plain, base), append(r.ours, took), append(r.cpu, cpu)
	return output
}

// time is beside for steps that wrap nothing. It returns the last one's output.
func (a *actor) time(group string, steps ...step) (output string) {
	a.t.Helper()
	for _, s := range steps {
		output = a.beside(a.lf("version"), group, s)
	}
	return output
}

func (a *actor) write(dir, path, text string) {
	a.t.Helper()
	must(a.t, os.WriteFile(filepath.Join(dir, path), []byte(text), 0o644))
}

// commit makes the same commit in both clones.
func (a *actor) commit(path, text string) {
	a.t.Helper()
	for _, dir := range []string{a.ours.Dir, a.plain.Dir} {
		a.write(dir, path, text)
		a.do(a.command("git add", path).in(dir))
		a.do(a.command("git commit", "--quiet", "--message", "Change "+path).in(dir))
	}
}

// change commits a file that is not protected.
func (a *actor) change() {
	a.serial++
	a.commit("src/0/0.go", fmt.Sprintf("package p0 // change %d\n", a.serial))
}

// nextMigration is the file that would follow the last in the folder.
func (a *actor) nextMigration() (path, text string) {
	entries, err := os.ReadDir(filepath.Join(a.ours.Dir, folder))
	must(a.t, err)
	return migration(len(entries)+1, "step")
}

// restorePlan undoes the scene's edits of the plan, once it is over.
func (a *actor) restorePlan() {
	a.t.Cleanup(func() { a.do(a.command("git checkout", "--quiet", plan)) })
}
