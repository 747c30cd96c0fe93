package examples_test

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/leasefence/leasefence/internal/agent/harness/prompt"
	"github.com/leasefence/leasefence/internal/cli"
	"github.com/leasefence/leasefence/internal/testkit"
	"github.com/leasefence/leasefence/internal/testkit/testdb"
	"github.com/leasefence/leasefence/internal/testkit/testteam"
)

type args = testteam.Args

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"leasefence": func() { os.Exit(cli.Main()) }})
}

// peer is a program that takes one tool call a line, and answers in lines.
type peer struct {
	testteam.Front
	stdin   io.WriteCloser
	replies *json.Decoder
	// approve is the person at the approval prompt.
	approve func() string
}

type reply struct {
	Result                json.RawMessage
	Error, Text, Question string
	Fenced                *bool
}

func startPeer(t *testing.T, cmd *exec.Cmd) *peer {
	t.Helper()
	stdin, err := cmd.StdinPipe()
	must(t, err)
	stdout, err := cmd.StdoutPipe()
	must(t, err)
	must(t, cmd.Start())
	t.Cleanup(func() {
		_ = stdin.Close()
		if err := cmd.Wait(); err != nil {
			t.Errorf("%s: %v", cmd, err)
		}
	})
	p := &peer{stdin: stdin, replies: json.NewDecoder(stdout), approve: func() string { return "yes" }}
	p.Front = testteam.Front{T: t, Call: func(tool string, arguments args) (string, bool) {
		p.send(tool, arguments)
		return p.result()
	}}
	return p
}

func (p *peer) send(tool string, arguments args) {
	call := args{"tool": tool}
	maps.Copy(call, arguments)
	must(p.T, json.NewEncoder(p.stdin).Encode(call))
}

func (p *peer) result() (text string, failed bool) {
	for {
		var r reply
		must(p.T, p.replies.Decode(&r))
		switch {
		case r.Question != "":
			fmt.Fprintln(p.stdin, p.approve())
		case r.Error == "":
			return string(r.Result), false
		case r.Fenced != nil && *r.Fenced != (r.Error == "FENCED"):
			p.T.Fatalf("the exception is of the wrong class for %s", r.Text)
		default:
			return r.Text, true
		}
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// here returns the absolute path of a file in this folder.
func here(t *testing.T, name string) string {
	t.Helper()
	path, err := filepath.Abs(name)
	must(t, err)
	return path
}

// node returns Node.js, once the packages that the tests need are installed.
func node(t *testing.T, suite string) string {
	t.Helper()
	if _, err := os.Stat("node_modules/.package-lock.json"); err != nil {
		testkit.Missing(t, suite, "the examples' packages, with `npm ci --prefix examples`")
	}
	return testkit.Program(t, suite, "nodejs", "node")
}

func TestTypeScriptSDKPlaysTheIncidentOverMCP(t *testing.T) {
	t.Parallel()
	program := node(t, "MCP peer")
	testteam.New(t, testdb.SQLite(t)).PlayIncident(func(m *testteam.Member) testteam.Front {
		p := startPeer(t, m.Command(program, here(t, "testdata/mcp-peer.mjs")))
		var offered struct {
			Instructions string
			Tools        []string
		}
		greeting, _ := p.result()
		if must(t, json.Unmarshal([]byte(greeting), &offered)); offered.Instructions != prompt.Rule || len(offered.Tools) != 8 {
			t.Fatalf("the client was offered %s", greeting)
		}
		return p.Front
	})
}
