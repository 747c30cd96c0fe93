package harnesses

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/leasefence/leasefence/internal/testkit"
	"github.com/tidwall/gjson"
)

var lastID atomic.Int64

func newID() string { return fmt.Sprintf("n%06d", lastID.Add(1)) }

// installed is where scripts/install.d/harnesses.sh puts the programs.
func installed() string {
	cache, _ := os.UserCacheDir()
	return filepath.Join(cmp.Or(os.Getenv("LEASEFENCE_TEST_TOOLS"), filepath.Join(cache, "leasefence", "tools")), "harnesses")
}

// user is a person with a fresh home folder and a checkout.
type user struct {
	testing.TB
	home, root string
	env        []string
}

func (u *user) put(path, text string) {
	u.Helper()
	if !filepath.IsAbs(path) {
		path = filepath.Join(u.home, path)
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		u.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(text), 0o755); err != nil {
		u.Fatal(err)
	}
}

func (u *user) command(dir, program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Dir = filepath.Join(u.root, dir)
	cmd.Env = append(slices.Clip(u.env), "PWD="+cmd.Dir)
	return cmd
}

// try runs a line in the user's own terminal.
func (u *user) try(line string) (string, error) {
	output, err := u.command(".", "sh", "-ec", line).CombinedOutput()
	return strings.TrimSpace(string(output)), err
}

func (u *user) sh(line string) string {
	u.Helper()
	output, err := u.try(line)
	if err != nil {
		u.Fatalf("%s: %v\n%s", line, err, output)
	}
	return output
}

// session is one conversation in a real harness, whose model the test plays.
type session struct {
	*user
	product
	model      *model
	everything bool
	process    *testkit.Process
	// now is the request that waits for an answer.
	now *request
	// tokens goes with the next message.
	tokens int
	// results has what the harness said of every call so far.
	results *[]string
}

// use has the user set a harness up, before Leasefence is.
func (u *user) use(p product, everything bool) *session {
	s := &session{user: u, product: p, model: startModel(u.TB), everything: everything, results: new([]string)}
	u.env = slices.Concat(u.env, p.setUp(u, s.model.url, everything),
		[]string{"HTTP_PROXY=" + s.model.url, "HTTPS_PROXY=" + s.model.url, "NO_PROXY=127.0.0.1,localhost"})
	return s
}

func (s *session) program() string {
	return testkit.Program(s.TB, "real harness", s.name+" at the pinned version", filepath.Join(installed(), "node_modules", ".bin", s.name))
}

// start begins a turn in a folder of the checkout.
func (s *session) start(dir string) {
	s.Helper()
	prompt := "Carry on with task " + newID()
	s.process = testkit.Start(s.TB, s.command(dir, s.program(), s.args(prompt, s.process != nil, s.everything)...))
	s.await("its first request", func(r *request) bool { return strings.Contains(r.body, prompt) })
}

func (s *session) await(what string, matches func(*request) bool) {
	s.Helper()
	for deadline := time.Now().Add(testkit.Patience); time.Now().Before(deadline); {
		if s.now = s.model.take(matches); s.now != nil {
			return
		}
		select {
		case <-s.process.Exited():
			s.Fatalf("%s ended before %s", s.name, what)
		case <-time.After(10 * time.Millisecond):
		}
	}
	s.Fatalf("gave up waiting for %s", what)
}

func (s *session) send(calls ...toolCall) []toolCall {
	calls = slices.Clone(calls)
	for i := range calls {
		calls[i].id = "toolu_" + newID()
	}
	s.now.answer <- reply{calls: calls, text: "Done.", tokens: s.tokens}
	s.tokens = 0
	return calls
}

// collect waits for the request that has the calls' results, and returns them.
func (s *session) collect(calls []toolCall) []string {
	s.Helper()
	s.await("the result of "+encode(calls[0].input), func(r *request) bool { _, found := r.result(calls[0].id); return found })
	var results []string
	for _, c := range calls {
		text, _ := s.now.result(c.id)
		s.Logf("%s %.200s\n  => %.600s", c.name, encode(c.input), text)
		results = append(results, text)
	}
	*s.results = append(*s.results, results...)
	return results
}

// together sends calls in one message.
func (s *session) together(calls ...toolCall) []string {
	s.Helper()
	return s.collect(s.send(calls...))
}

func (s *session) do(c toolCall) string {
	s.Helper()
	return s.together(c)[0]
}

// delegate has a subagent do work.
func (s *session) delegate(work func(sub *session)) {
	s.Helper()
	prompt := "Help with task " + newID()
	calls, sub := s.send(s.subagent(prompt)), *s
	sub.await("a subagent's first request", func(r *request) bool {
		return strings.Contains(r.body, prompt) && !strings.Contains(r.body, calls[0].id)
	})
	work(&sub)
	sub.send(s.finish...)
	s.collect(calls)
	for _, c := range s.join {
		s.do(c)
	}
}

// compact fills the context until the harness has it summarised, and wants the
// truth in the request that has the summary.
func (s *session) compact(truth string) {
	s.Helper()
	for range 4 {
		s.tokens = s.full
		s.send(s.shell("true"))
		s.await("the request after a compaction", func(*request) bool { return true })
		if _, after, found := strings.Cut(s.now.body, "The column is drafted"); found {
			s.want(after, truth)
			return
		}
	}
	s.Fatalf("the conversation was not compacted. It ends:\n%.1500s", gjson.Get(s.now.body, "messages|@reverse|0").Raw)
}

// stop ends the turn, and with it the process.
func (s *session) stop() {
	s.Helper()
	s.send()
	testkit.Eventually(s.TB, s.name+" to end", func() bool {
		// News of a finished background task starts one more request.
		if s.now = s.model.take(func(*request) bool { return true }); s.now != nil {
			s.send()
		}
		select {
		case <-s.process.Exited():
			return true
		default:
			return false
		}
	})
}
