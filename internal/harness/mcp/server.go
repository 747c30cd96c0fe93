// Package mcp serves leases and guarded writes as Model Context Protocol tools.
// It only translates: policy and the agent decide, and a model supplies no token
// and no expected SHA.
package mcp

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/agent"
	"github.com/leasefence/leasefence/internal/agent/session"
	"github.com/leasefence/leasefence/internal/harness/prompt"
)

const (
	// These are added to a call by the pre-tool hook, which alone knows who made
	// it and in which work tree. No schema lists them, so that no model sends them.
	holderArgument = "_holder"
	dirArgument    = "_dir"
	// orderArgument is Gemini CLI's own, which it adds to every tool.
	orderArgument = "wait_for_previous"
)

// Serve answers one client on stdin and stdout until it hangs up. The leases
// outlive it, so that a harness can restart its servers. LeasesOnly is for a
// harness with hooks, whose own tools are fenced and whose model has the rule.
func Serve(ctx context.Context, version string, options agent.Options, leasesOnly bool) error {
	instructions := prompt.Rule
	if leasesOnly {
		instructions = ""
	}
	s := &server{options: options, leasesOnly: leasesOnly, Server: sdk.NewServer(
		&sdk.Implementation{Name: "leasefence", Title: "Leasefence", Version: version},
		&sdk.ServerOptions{Instructions: instructions, Capabilities: &sdk.ServerCapabilities{}},
	)}
	s.addLeaseTools()
	s.addWriteTools()
	return s.Run(ctx, &sdk.StdioTransport{})
}

type server struct {
	*sdk.Server
	options    agent.Options
	leasesOnly bool
}

// briefly is how a server for leases only lists its tools, since every request
// pays for the list. They still take all their arguments.
var briefly = map[string]struct {
	description string
	arguments   []string
}{
	"acquire":      {"Lease a path or git:BRANCH.", []string{"resource"}},
	"release":      {"Release your leases.", []string{"note"}},
	"lease_status": {"Show your leases.", nil},
	"read_state":   {"Re-read after FENCED.", []string{"resource"}},
}

// handler does a tool's work and returns the text for the model. Results are
// text alone, since harnesses disagree on which they show when there is more.
type handler[In any] func(ctx context.Context, a *agent.Agent, in In) (string, error)

// add lists a tool whose arguments are In's fields. Every failure becomes an
// isError result, since a client need not show the model a protocol error.
func add[In any](s *server, tool sdk.Tool, handle handler[In]) {
	schema := schemaOf[In]()
	tool.InputSchema = schema
	if s.leasesOnly {
		brief, listed := briefly[tool.Name]
		if !listed {
			return
		}
		short := &jsonschema.Schema{Type: "object", Properties: map[string]*jsonschema.Schema{}}
		for _, name := range brief.arguments {
			short.Properties[name] = &jsonschema.Schema{Type: "string"}
		}
		tool.Description, tool.InputSchema = brief.description, short
	}
	s.AddTool(&tool, func(ctx context.Context, req *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
		var in In
		text, err := s.call(req.Params, schema, &in, func(a *agent.Agent) (string, error) { return handle(ctx, a, in) })
		if err != nil {
			// A refusal starts with a code.
			if _, coded := errors.AsType[*api.Error](err); !coded {
				err = fmt.Errorf("FAILED: %w", err)
			}
			text = strings.TrimSpace(err.Error() + "\n\n" + text)
		}
		return &sdk.CallToolResult{IsError: err != nil, Content: []sdk.Content{&sdk.TextContent{Text: text}}}, nil
	})
}

func (s *server) call(params *sdk.CallToolParamsRaw, schema *jsonschema.Schema, in any, work func(*agent.Agent) (string, error)) (string, error) {
	hooked, err := decode(params.Arguments, schema, in)
	if err != nil {
		return "", err
	}
	options := s.options
	options.Holder, options.Dir = cmp.Or(hooked.Holder, options.Holder), cmp.Or(hooked.Dir, options.Dir)
	if thread, _ := params.Meta["threadId"].(string); options.Holder == "" && thread != "" {
		options.Holder = agent.HarnessHolder("codex", options.Sessions().Root(session.ID{Harness: "codex", Session: thread}).Session)
	}
	a, err := agent.Open(options)
	if err != nil {
		return "", err
	}
	return work(a)
}

// schemaOf leaves other properties open, because Gemini CLI validates a call
// after the hook has added to it, and gives each property a single type, which
// more model APIs accept. Decode is what refuses an unknown argument.
func schemaOf[In any]() *jsonschema.Schema {
	schema, err := jsonschema.For[In](nil)
	if err != nil {
		panic(fmt.Sprintf("mcp: the arguments %T have no schema: %v", *new(In), err))
	}
	schema.AdditionalProperties = nil
	if schema.Properties == nil {
		schema.Properties = map[string]*jsonschema.Schema{}
	}
	for _, property := range schema.Properties {
		if n := len(property.Types); n > 0 {
			property.Type, property.Types = property.Types[n-1], nil
		}
	}
	return schema
}

// decode fills in from a call's arguments, and returns what a hook added.
func decode(raw json.RawMessage, schema *jsonschema.Schema, in any) (hooked agent.Options, err error) {
	var arguments map[string]json.RawMessage
	if len(raw) == 0 {
		raw = json.RawMessage("{}")
	}
	if json.Unmarshal(raw, &arguments) != nil {
		return hooked, api.Invalidf("arguments", "they must be a JSON object")
	}
	maps.DeleteFunc(arguments, func(_ string, value json.RawMessage) bool { return bytes.Equal(value, []byte("null")) })
	for name, field := range map[string]*string{holderArgument: &hooked.Holder, dirArgument: &hooked.Dir} {
		if value, ok := arguments[name]; ok && json.Unmarshal(value, field) != nil {
			return hooked, api.Invalidf(name, "it must be a string")
		}
		delete(arguments, name)
	}
	for _, name := range slices.Sorted(maps.Keys(arguments)) {
		if schema.Properties[name] == nil && name != orderArgument {
			return hooked, api.Invalidf("arguments", "%.60q is unknown; this tool takes %q", name, schema.PropertyOrder)
		}
	}
	for _, name := range schema.Required {
		if arguments[name] == nil {
			return hooked, api.Invalidf(name, "it is required")
		}
	}
	err = json.Unmarshal(raw, in)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		name := wrong.Field[strings.LastIndexByte(wrong.Field, '.')+1:]
		want := map[reflect.Kind]string{reflect.String: "a string", reflect.Int64: "a whole number", reflect.Bool: "true or false", reflect.Slice: "an array of strings"}
		return hooked, api.Invalidf(name, "got a JSON %s where %s belongs", wrong.Value, cmp.Or(want[wrong.Type.Kind()], "another type"))
	}
	return hooked, err
}
