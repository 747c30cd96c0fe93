package hooks_test

import (
	"bytes"
	"context"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/leasefence/leasefence/internal/agent"
	"github.com/leasefence/leasefence/internal/harness/hooks"
)

func (s *session) deniesAsOutage(o outcome, cause string) {
	s.Helper()
	s.denies(o, "UNAVAILABLE", "outage", cause)
	if strings.Contains(o.shown, "FENCED") {
		s.Fatalf("an outage is worded as a fence: %s", o.shown)
	}
}

func TestAnOutageDeniesProtectedWritesAndNothingElse(t *testing.T) {
	inHarness(t, hooks.Gemini, func(_ *testing.T, w *world, h *hooks.Harness) {
		holding, idle := w.session(h, "holding"), w.session(h, "idle")
		holding.passes(holding.edit(plan, "before\n"))
		w.service.Stop()
		for _, s := range []*session{holding, idle} {
			s.deniesAsOutage(s.edit(plan, "during\n"), "cannot reach")
			s.passes(s.edit("free.txt", "x\n"))
			s.passes(s.read(plan), "before")
		}
		w.wantText(holding.compact("Work so far."), "assume that you hold none")
		holding.endTurn()
	})
}

func TestAnOutageIsToldOnceAndAgainWhenItOutlastsALease(t *testing.T) {
	inHarness(t, hooks.Claude, func(t *testing.T, w *world, h *hooks.Harness) {
		a := w.session(h, "a")
		a.passes(a.sh("leasefence acquire docs --ttl 6m"))
		warnings := func(want int) {
			t.Helper()
			got := 0
			for _, event := range slices.Repeat([]string{"PreToolUse", "PostToolUse"}, 3) {
				if a.send(event, object{"tool_name": "Bash", "tool_input": object{"command": "true"}}).warning != "" {
					got++
				}
			}
			if got != want {
				t.Errorf("%d warnings, want %d", got, want)
			}
		}
		w.down.Store(true)
		w.advance(3 * time.Minute)
		warnings(1)
		a.deniesAsOutage(a.edit(plan, "x\n"), "Cause: ")
		w.advance(4 * time.Minute)
		warnings(1)
		w.down.Store(false)
		w.advance(time.Minute)
		a.passes(a.edit(plan, "x\n"))
		warnings(0)
		w.down.Store(true)
		w.advance(3 * time.Minute)
		warnings(1)
	})
}

func TestAServiceThatNeverAnswersIsAnOutage(t *testing.T) {
	t.Parallel()
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer func() { _ = silent.Close() }()
	a := newWorld(t).session(hooks.Claude, "a")
	a.vars = []string{"LEASEFENCE_URL=http://" + silent.Addr().String()}
	a.deniesAsOutage(a.edit(plan, "x\n"), "Cause: ")
}

func TestBadSettingsDenyProtectedWritesAndNothingElse(t *testing.T) {
	inHarness(t, hooks.Claude, func(_ *testing.T, w *world, h *hooks.Harness) {
		a := w.session(h, "a")
		a.vars = []string{"LEASEFENCE_ULR=x"}
		a.denies(a.edit(plan, "x\n"), "LEASEFENCE_ULR", "ask the user")
		a.passes(a.edit("free.txt", "x\n"))

		a.vars = nil
		a.write(".leasefence.yaml", "resources: [")
		a.denies(a.edit(plan, "x\n"), ".leasefence.yaml", "ask the user")
		a.denies(a.sh("ls && rails db:drop"), ".leasefence.yaml")
		a.passes(a.sh("git status > /dev/null"))
		a.passes(a.edit(".leasefence.yaml", projectFile))
		a.passes(a.edit(plan, "x\n"))
	})
}

func TestACrashOrAHangIsAnsweredInTime(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	for _, h := range replayed {
		s := w.session(h, "a")
		event := s.named("PreToolUse", "BeforeTool")
		for cause, fault := range map[string]func(context.Context){
			"crashed":         func(context.Context) { panic("a bug") },
			"ran out of time": func(ctx context.Context) { <-ctx.Done() },
		} {
			for path, denied := range map[string]bool{plan: true, "free.txt": false} {
				input := s.payload(event, object{"tool_name": s.named("Bash", "run_shell_command"), "tool_input": object{"command": "touch " + path}})
				synctest.Test(t, func(t *testing.T) {
					began := time.Now()
					out, err := h.Handle(t.Context(), bytes.NewReader(input), func() (agent.Options, error) {
						fault(t.Context())
						return agent.Options{StateDir: w.state}, context.DeadlineExceeded
					})
					must(t, err)
					if text := string(out); strings.Contains(text, `"deny"`) != denied || !strings.Contains(text, cause) {
						t.Errorf("%s, %s: %s", h.Name, path, out)
					}
					if took := time.Since(began); took >= h.Timeout(event) {
						t.Errorf("%s: the answer came after %s on the fake clock", h.Name, took)
					}
				})
			}
		}
	}
}

func TestWhatIsNoEventFailsWithoutBlocking(t *testing.T) {
	eachHarness(t, func(t *testing.T, w *world, h *hooks.Harness) {
		s := w.session(h, "a")
		for _, input := range []string{"", `{"hook_event_name":`, "[]"} {
			if stdout, stderr, code := s.run(s.command(nil, s.program, "hook", h.Name), []byte(input)); code != 1 || stdout != "" || stderr == "" {
				t.Errorf("%q: exit %d, %q, %q", input, code, stdout, stderr)
			}
		}
		s.send("AnEventOfTheFuture", nil)
		s.send(s.named("PreToolUse", "BeforeTool"), object{"tool_name": s.named("Bash", "replace"), "tool_input": 7})
	})
}

func TestClaudeCodesHooksCheckCursorUnlessItHasItsOwn(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	rival := w.session(hooks.Claude, "b")
	rival.passes(rival.sh("leasefence acquire " + plan))
	s := w.session(hooks.Claude, "")
	folder, name := filepath.Split(filepath.Join(s.dir, plan))
	for _, call := range []struct {
		event, tool string
		input       object
		denied      bool
	}{
		{"preToolUse", "Write", object{"file_path": folder + name}, true},
		{"PreToolUse", "Write", object{"file_path": folder + name}, true},
		{"preToolUse", "Shell", object{"command": "rm " + name, "working_directory": folder}, true},
		{"preToolUse", "Shell", object{"command": "rm " + name, "cwd": folder}, true},
		{"preToolUse", "Write", object{"file_path": filepath.Join(s.dir, "notes.txt")}, false},
	} {
		input := s.payload(call.event, object{
			"cursor_version": "3.2.16", "conversation_id": "c", "workspace_roots": []string{s.dir},
			"tool_name": call.tool, "tool_input": call.input,
		})
		stdout, stderr, code := s.run(s.command(nil, s.program, "hook", "claude"), input)
		if denied := strings.Contains(stdout, `"permission":"deny"`); denied != call.denied || code != 0 || stdout == "" {
			t.Errorf("%+v: exit %d, %q, %q", call, code, stdout, stderr)
		}
	}
}

func TestCursorGetsValidJSONAndNoOpinion(t *testing.T) {
	t.Parallel()
	s := newWorld(t).session(hooks.Claude, "")
	s.run(s.command(nil, s.program, "install", "cursor"), nil)
	for _, event := range []string{"preToolUse", "PreToolUse", "postToolUse", "stop", "preCompact"} {
		input := s.payload(event, object{
			"cursor_version": "3.2.16", "conversation_id": "c", "workspace_roots": []string{s.dir},
			"tool_name": "Write", "tool_input": object{"file_path": filepath.Join(s.dir, plan)},
		})
		if stdout, stderr, code := s.run(s.command(nil, s.program, "hook", "claude"), input); stdout != "{}\n" || code != 0 {
			t.Errorf("%s: exit %d, %q, %q", event, code, stdout, stderr)
		}
	}
	if s.requests.Load() != 0 {
		t.Error("the service was asked")
	}
}

func TestNotesOfFormatOneAreReadAndNewerOnesRefused(t *testing.T) {
	t.Parallel()
	s := newWorld(t).session(hooks.Claude, "a")
	state := t.TempDir()
	s.vars = []string{"LEASEFENCE_STATE_DIR=" + state}
	a, err := agent.Open(agent.Options{Holder: s.holder(), StateDir: state, Dir: s.dir})
	must(t, err)
	folder, err := a.Folder()
	must(t, err)
	fixture, err := os.ReadFile("testdata/format-v1/hooks.json")
	must(t, err)
	must(t, os.WriteFile(filepath.Join(folder, "hooks.json"), fixture, 0o600))
	s.wantText(s.startTurn(), "when your last turn ended")

	must(t, os.WriteFile(filepath.Join(folder, "hooks.json"), []byte(strings.Replace(string(fixture), ":1,", ":2,", 1)), 0o600))
	s.wantText(s.send("UserPromptSubmit", nil).warning, "hooks.json", "upgrade")
}
