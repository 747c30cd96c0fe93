package packages

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/testkit"
	"github.com/leasefence/leasefence/internal/testkit/testserver"
)

const (
	migration = "db/migrations/0042.sql"
	nextOne   = "db/migrations/0043.sql"
	note      = "0042 now adds currency_code"
)

type object = map[string]any

// model plays the model of a real framework, behind OpenAI's Responses API on loopback.
type model struct {
	t        *testing.T
	dir      string
	service  *testserver.Server
	agent    *testkit.Process
	requests chan gjson.Result
	replies  chan []object
	calls    int
}

func startAgent(t *testing.T, p installed) *model {
	m := &model{t: t, dir: t.TempDir(), service: testserver.Start(t), requests: make(chan gjson.Result, 1), replies: make(chan []object, 1)}
	write(t, filepath.Join(m.dir, ".leasefence.yaml"), "resources: [{name: db/migrations}]\n")
	write(t, filepath.Join(m.dir, "db/migrations/0041.sql"), "invoices")
	endpoint := httptest.NewServer(m)
	t.Cleanup(endpoint.Close)
	m.agent = testkit.Start(t, p.command(t, m.dir, p.agent, "LEASEFENCE_URL="+m.service.URL,
		"OPENAI_BASE_URL="+endpoint.URL, "OPENAI_API_KEY=dummy", "OPENAI_AGENTS_DISABLE_TRACING=1"))
	if first := m.request(); !strings.Contains(first.Raw, "Never go around a refusal") {
		t.Fatalf("the first request lacks the ownership rule: %s", first.Raw)
	}
	return m
}

func (m *model) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	m.requests <- gjson.ParseBytes(body)
	select {
	case items := <-m.replies:
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(object{"id": "resp_1", "object": "response", "created_at": 1, "model": "scripted", "output": items})
	case <-r.Context().Done():
	}
}

func (m *model) request() (request gjson.Result) {
	m.t.Helper()
	select {
	case request = <-m.requests:
	case <-m.agent.Exited():
		m.t.Fatal("the agent ended")
	case <-time.After(3 * testkit.Patience):
		m.t.Fatal("the agent sent no request")
	}
	return request
}

// toolCall is one that the model makes, and what its result must be.
type toolCall struct {
	name      string
	arguments object
	fenced    bool
	has       string
}

func writes(path, content string) toolCall {
	return toolCall{name: "write_file", arguments: object{"path": path, "content": content}, has: "written"}
}

func fencedWrite(path string) toolCall {
	return toolCall{name: "write_file", arguments: object{"path": path, "content": "stale"}, fenced: true}
}

func reads(path, content string) toolCall {
	return toolCall{name: "read_file", arguments: object{"path": path}, has: content}
}

var readsState = toolCall{name: "read_state", arguments: object{"resource": "db/migrations"}, has: note}

// say sends the calls as one message.
func (m *model) say(calls ...toolCall) {
	m.t.Helper()
	var items []object
	for _, call := range calls {
		m.calls++
		arguments, err := json.Marshal(call.arguments)
		must(m.t, err)
		id := fmt.Sprint("call_", m.calls)
		items = append(items, object{"type": "function_call", "id": id, "call_id": id, "name": call.name, "arguments": string(arguments), "status": "completed"})
	}
	m.replies <- items
	results := m.request().Get(`input.#(type=="function_call_output")#`)
	for i, call := range calls {
		result := results.Get(fmt.Sprintf("#(call_id==%q).output", items[i]["call_id"])).String()
		if strings.HasPrefix(result, "FENCED") != call.fenced || !strings.Contains(result, call.has) {
			m.t.Fatalf("%+v gave:\n%s", call, result)
		}
	}
}

// stop gives the last answer, after which the agent must hold nothing.
func (m *model) stop() {
	m.t.Helper()
	m.replies <- []object{{
		"type": "message", "id": "msg_1", "role": "assistant", "status": "completed",
		"content": []object{{"type": "output_text", "text": "All done.", "annotations": []object{}}},
	}}
	<-m.agent.Exited()
	list, err := m.service.Client().Leases(m.t.Context(), api.LeasesQuery{})
	if must(m.t, err); !m.agent.Cmd.ProcessState.Success() || strings.TrimSpace(m.agent.Output()) != "All done." || len(list.Leases) > 0 {
		m.t.Fatalf("the agent ended with %s, and the leases %+v", m.agent.Cmd.ProcessState, list.Leases)
	}
}

// stall has the agent write its migration and go silent, while a rival rewrites it.
func (m *model) stall() {
	m.say(writes(migration, "currency"))
	m.service.Advance(9 * time.Minute)
	rival := m.service.Client()
	grant, err := rival.Acquire(m.t.Context(), api.AcquireRequest{Resource: "db/migrations", Holder: "agent-B"})
	must(m.t, err)
	write(m.t, filepath.Join(m.dir, migration), "currency_code")
	_, err = rival.Release(m.t.Context(), api.ReleaseRequest{LeaseID: grant.LeaseID, Note: note})
	must(m.t, err)
}

func stalledAgentStops(t *testing.T, p installed) {
	m := startAgent(t, p)
	m.stall()
	m.say(fencedWrite(migration))
	m.say(fencedWrite(nextOne))
	m.say(readsState)
	m.stop()
	if _, err := os.Stat(filepath.Join(m.dir, nextOne)); err == nil || read(t, filepath.Join(m.dir, migration)) != "currency_code" {
		t.Error("a stale write landed")
	}
}

func readCountsFromTheNextMessage(t *testing.T, p installed) {
	m := startAgent(t, p)
	m.stall()
	m.say(fencedWrite(nextOne))
	m.say(readsState, fencedWrite(nextOne))
	m.say(writes(nextOne, "other work"))
	m.stop()
}

func loneAgentIsNeverRefused(t *testing.T, p installed) {
	m := startAgent(t, p)
	m.say(reads("db/migrations/0041.sql", "invoices"))
	m.say(writes(migration, "currency"), writes(nextOne, "tax"), writes("README.md", "unprotected"))
	m.service.Advance(3 * time.Hour)
	m.say(writes(migration, "currency_code"))
	m.say(reads(migration, "currency_code"), writes("db/migrations/0041.sql", "all invoices"))
	m.stop()
	refusals, err := m.service.Client().Events(t.Context(), api.EventsQuery{Types: []api.EventType{api.EventFenced}})
	if must(t, err); len(refusals.Events) > 0 {
		t.Errorf("the history has %+v", refusals.Events)
	}
}
