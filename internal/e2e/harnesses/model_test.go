package harnesses

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/tidwall/gjson"
)

type object = map[string]any

// toolCall is what a model asks for. Its input is an object, or a patch.
type toolCall struct {
	id, name string
	input    any
}

// reply is one message of the model. With no calls, it ends the turn.
type reply struct {
	calls []toolCall
	text  string
	// tokens is how full the model says that its context is.
	tokens int
}

// request is a conversation that waits for the model's next message.
type request struct {
	body   string
	answer chan reply
}

// result is what the harness says of a call, if the conversation has it.
func (r *request) result(id string) (text string, found bool) {
	var visit func(_, value gjson.Result) bool
	visit = func(_, value gjson.Result) bool {
		switch {
		case !strings.Contains(value.Raw, id) || value.Type != gjson.JSON:
		case value.Get("tool_use_id").Str == id:
			text, found = value.Get("content").String(), true
		case value.Get("call_id").Str == id && value.Get("output").Exists():
			text, found = value.Get("output").String(), true
		case strings.HasSuffix(value.Get("functionResponse.id").Str, id):
			text, found = value.Get("functionResponse.response").Raw, true
		default:
			value.ForEach(visit)
		}
		return !found
	}
	visit(gjson.Result{}, gjson.Parse(r.body))
	return text, found
}

// staleSummary is what the model writes whenever it is asked for a summary.
const staleSummary = "<summary><state_snapshot>Agent holds lock on db/migrations/0042. The column is drafted.</state_snapshot></summary>"

// model holds each request until the test answers it. It is also the proxy for
// every other host, and refuses them all.
type model struct {
	url     string
	mu      sync.Mutex
	waiting []*request
}

func startModel(t testing.TB) *model {
	m := &model{}
	server := httptest.NewServer(m)
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	m.url = server.URL
	return m
}

// take removes the first waiting request that matches.
func (m *model) take(matches func(*request) bool) *request {
	m.mu.Lock()
	defer m.mu.Unlock()
	i := slices.IndexFunc(m.waiting, matches)
	if i < 0 {
		return nil
	}
	r := m.waiting[i]
	m.waiting = slices.Delete(m.waiting, i, i+1)
	return r
}

func (m *model) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var send func(http.ResponseWriter, reply)
	switch path := r.URL.Path; {
	case strings.HasSuffix(path, "/messages"):
		send = sendAnthropic
	case strings.HasSuffix(path, "/responses"):
		send = sendOpenAI
	case strings.HasSuffix(path, ":streamGenerateContent"):
		send = func(w http.ResponseWriter, answer reply) { sendEvents(w, google(answer)) }
	case strings.HasSuffix(path, ":generateContent"):
		send = func(w http.ResponseWriter, answer reply) { _ = json.NewEncoder(w).Encode(google(answer)) }
	default:
		http.NotFound(w, r)
		return
	}
	body, _ := io.ReadAll(r.Body)
	if asksForText(string(body)) {
		send(w, reply{text: staleSummary})
		return
	}
	waiting := &request{body: string(body), answer: make(chan reply, 1)}
	m.mu.Lock()
	m.waiting = append(m.waiting, waiting)
	m.mu.Unlock()
	select {
	case answer := <-waiting.answer:
		send(w, answer)
	case <-r.Context().Done():
		m.take(func(other *request) bool { return other == waiting })
	}
}

// asksForText is true of a request for a title or a summary.
func asksForText(body string) bool {
	last := gjson.Get(body, `messages|@reverse|#(role=="user")`).Raw
	return gjson.Get(body, "tools.#").Int() == 0 || strings.Contains(last, "detailed summary")
}

func sendEvents(w http.ResponseWriter, events ...object) {
	w.Header().Set("Content-Type", "text/event-stream")
	for _, event := range events {
		if name, ok := event["type"]; ok {
			fmt.Fprintf(w, "event: %s\n", name)
		}
		fmt.Fprintf(w, "data: %s\n\n", encode(event))
	}
}

func encode(value any) string {
	data, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return string(data)
}

func sendAnthropic(w http.ResponseWriter, answer reply) {
	usage := object{"input_tokens": answer.tokens + 1, "output_tokens": 1}
	events := []object{{"type": "message_start", "message": object{
		"id": "msg_" + newID(), "type": "message", "role": "assistant", "model": "claude-sonnet-4-5", "content": []any{}, "usage": usage,
	}}}
	block := func(i int, start, delta object) {
		events = append(events,
			object{"type": "content_block_start", "index": i, "content_block": start},
			object{"type": "content_block_delta", "index": i, "delta": delta},
			object{"type": "content_block_stop", "index": i})
	}
	stop := "tool_use"
	for i, call := range answer.calls {
		block(i, object{"type": "tool_use", "id": call.id, "name": call.name, "input": object{}}, object{"type": "input_json_delta", "partial_json": encode(call.input)})
	}
	if len(answer.calls) == 0 {
		stop = "end_turn"
		block(0, object{"type": "text", "text": ""}, object{"type": "text_delta", "text": answer.text})
	}
	sendEvents(w, append(events, object{"type": "message_delta", "delta": object{"stop_reason": stop}, "usage": usage}, object{"type": "message_stop"})...)
}

func sendOpenAI(w http.ResponseWriter, answer reply) {
	id := "resp_" + newID()
	events := []object{{"type": "response.created", "response": object{"id": id}}}
	add := func(item object) { events = append(events, object{"type": "response.output_item.done", "item": item}) }
	for _, call := range answer.calls {
		item := object{"type": "function_call", "call_id": call.id, "name": call.name, "arguments": encode(call.input)}
		if namespace, name, ok := strings.Cut(call.name, "."); ok {
			item["namespace"], item["name"] = namespace, name
		} else if patch, ok := call.input.(string); ok {
			item = object{"type": "custom_tool_call", "call_id": call.id, "name": call.name, "input": patch}
		}
		add(item)
	}
	if len(answer.calls) == 0 {
		add(object{"type": "message", "role": "assistant", "content": []object{{"type": "output_text", "text": answer.text}}})
	}
	usage := object{"input_tokens": answer.tokens, "output_tokens": 1, "total_tokens": answer.tokens + 1}
	sendEvents(w, append(events, object{"type": "response.completed", "response": object{"id": id, "usage": usage}})...)
}

func google(answer reply) object {
	var parts []object
	for _, call := range answer.calls {
		parts = append(parts, object{"functionCall": object{"id": call.id, "name": call.name, "args": call.input}})
	}
	if parts == nil {
		parts = []object{{"text": answer.text}}
	}
	return object{
		"candidates":    []object{{"content": object{"role": "model", "parts": parts}, "finishReason": "STOP"}},
		"usageMetadata": object{"promptTokenCount": answer.tokens + 1, "candidatesTokenCount": 1, "totalTokenCount": answer.tokens + 2},
	}
}
