package cli

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/cli/config"
	"github.com/leasefence/leasefence/internal/testkit"
	"github.com/leasefence/leasefence/internal/testkit/testserver"
)

// surface is all that a program can be written against, one name a line.
type surface []string

func (s *surface) add(format string, args ...any) { *s = append(*s, fmt.Sprintf(format, args...)) }

func currentSurface(t *testing.T) surface {
	var s surface
	s.addRoutes(t)
	s.addCommand(newRoot())
	s.addMetrics(t)
	s.addSource(t)
	for _, key := range config.Keys() {
		s.add("setting %s", key)
	}
	for _, code := range []api.Code{
		api.CodeFenced, api.CodeHeld, api.CodeLapsed, api.CodeInvalid, api.CodeUnauthorized,
		api.CodeForbidden, api.CodeOverloaded, api.CodeUnavailable,
	} {
		s.add("error %s status %d exit %d", code, api.Errorf(code, "").Status, exitCode(code))
	}
	s.add("error %s exit %d", codeFailed, exitCode(codeFailed))
	slices.Sort(s)
	return slices.Compact(s)
}

func TestNoPublicNameDisappears(t *testing.T) {
	const path = "testdata/surface.txt"
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	promised, current := strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' }), currentSurface(t)
	for _, name := range promised {
		if !slices.Contains(current, name) {
			t.Errorf("gone, though programs may rely on it: %s", name)
		}
	}
	if os.Getenv("LEASEFENCE_TEST_UPDATE") != "" && !t.Failed() {
		if err := os.WriteFile(path, []byte(strings.Join(current, "\n")+"\n"), 0o644); err != nil {
			t.Fatal(err)
		}
		return
	}
	for _, name := range current {
		if !slices.Contains(promised, name) {
			t.Errorf("new, and for ever once released; LEASEFENCE_TEST_UPDATE=1 adds it to %s: %s", path, name)
		}
	}
}

func TestTheManualHasEveryCommandSettingMetricAndRoute(t *testing.T) {
	for _, line := range currentSurface(t) {
		var page, want string
		switch kind, name, _ := strings.Cut(line, " "); {
		case kind == "setting":
			page, want = "configuration", "| `"+name+"` |"
		case kind == "metric" && !strings.Contains(name, " "):
			page, want = "operations", "`"+strings.TrimPrefix(name, "leasefence_")+"`"
		case kind == "command" && !strings.HasPrefix(name, "uninstall "):
			page, want = "commands", "`"+name
		case kind == "route" && strings.Contains(name, " /v1/"):
			_, path, _ := strings.Cut(name, " ")
			page, want = "api", " "+path+"`"
		default:
			continue
		}
		if !strings.Contains(readDoc(t, "docs/"+page+".md"), want) {
			t.Errorf("docs/%s.md lacks the %s", page, line)
		}
	}
}

// addRoutes reads the description, which the API's tests hold to the server.
func (s *surface) addRoutes(t *testing.T) {
	doc, err := openapi3.NewLoader().LoadFromData([]byte(api.OpenAPI))
	if err != nil {
		t.Fatal(err)
	}
	for path, item := range doc.Paths.Map() {
		for method, operation := range item.Operations() {
			route := method + " " + path
			s.add("route %s", route)
			for _, parameter := range operation.Parameters {
				s.add("parameter %s %s", route, parameter.Value.Name)
			}
			if body := operation.RequestBody; body != nil {
				s.addFields("request "+route+" ", body.Value.Content.Get("application/json").Schema.Value)
			}
			if reply := operation.Responses.Status(http.StatusOK).Value.Content.Get("application/json"); reply != nil {
				s.addFields("reply "+route+" ", reply.Schema.Value)
			}
		}
	}
	s.addFields("problem ", doc.Components.Schemas["Problem"].Value)
}

func (s *surface) addFields(prefix string, schema *openapi3.Schema) {
	for name, field := range schema.Properties {
		s.add("%s.%s", prefix, name)
		s.addFields(prefix+"."+name, field.Value)
	}
	for _, part := range schema.AllOf {
		s.addFields(prefix, part.Value)
	}
	if schema.Items != nil {
		s.addFields(prefix+"[]", schema.Items.Value)
	}
}

func (s *surface) addCommand(cmd *cobra.Command) {
	name := strings.TrimPrefix(cmd.CommandPath(), "leasefence ")
	switch {
	case cmd.Hidden:
		// Installed hooks call these.
		s.add("hidden-command %s", name)
	case cmd.HasParent():
		s.add("command %s", name)
	}
	cmd.LocalFlags().VisitAll(func(flag *pflag.Flag) {
		if s.add("flag %s --%s", name, flag.Name); flag.Shorthand != "" {
			s.add("flag %s -%s", name, flag.Shorthand)
		}
	})
	for _, child := range cmd.Commands() {
		s.addCommand(child)
	}
}

func (s *surface) addMetrics(t *testing.T) {
	server, text := testserver.Start(t), ""
	testkit.Eventually(t, "a sweep to set the gauges", func() bool {
		resp, err := http.Get(server.URL + "/metrics")
		if err != nil {
			t.Fatal(err)
		}
		defer func() { _ = resp.Body.Close() }()
		body, _ := io.ReadAll(resp.Body)
		text = string(body)
		return strings.Contains(text, "leasefence_waiters{") && strings.Contains(text, "leasefence_live_leases{") && strings.Contains(text, `op="sweep"`)
	})
	for _, match := range regexp.MustCompile(`(?m)^# TYPE (leasefence_\w+) (\w+)\n\w+(?:\{(\w+)=)?`).FindAllStringSubmatch(text, -1) {
		s.add("metric %s", match[1])
		s.add("%s", strings.TrimSpace(strings.Join(append([]string{"metric"}, match[1:]...), " ")))
	}
}

// printing matches the source of what --json and the MCP tools print or take. What
// is only stored is no part of the surface: fixtures hold that.
var printing = regexp.MustCompile(`^(api/timeline\.go|internal/(cli|harness/(mcp|install|scrub)|migration|agent/(files|migrate|push)|guard/(database|git|file))/|internal/(agent|guard)/[^/]*$)`)

// stored are the files among those that define only what is stored.
var stored = regexp.MustCompile(`/fenceref/|/receive/(hook|override|settings|ticket)\.go|guard/file/fence\.go|guard/git/(owner|attempt)\.go`)

// addSource adds the exported Go API, and the JSON names that the command prints.
func (s *surface) addSource(t *testing.T) {
	jsonName := regexp.MustCompile("`json:\"(\\w+)")
	if err := fs.WalkDir(os.DirFS(repoRoot), ".", func(path string, entry fs.DirEntry, err error) error {
		if filepath.Base(path) == "node_modules" {
			return fs.SkipDir
		}
		public := strings.HasPrefix(path, "api/")
		if err != nil || !public && !strings.HasPrefix(path, "internal/") || filepath.Ext(path) != ".go" || strings.HasSuffix(path, "_test.go") {
			return err
		}
		text := readDoc(t, path)
		// `timeline --json` prints the API's entries, with fields that no route has.
		if printing.MatchString(path) && !stored.MatchString(path) {
			for _, match := range jsonName.FindAllStringSubmatch(text, -1) {
				s.add("json %s", match[1])
			}
		}
		if !public {
			return nil
		}
		file, err := parser.ParseFile(token.NewFileSet(), entry.Name(), text, 0)
		if err == nil && ast.FileExports(file) {
			ast.Inspect(file, func(node ast.Node) bool { return s.addDeclaration("go "+file.Name.Name+".", node) })
		}
		return err
	}); err != nil {
		t.Fatal(err)
	}
}

func (s *surface) addDeclaration(prefix string, node ast.Node) (descend bool) {
	switch node := node.(type) {
	case *ast.FuncDecl:
		if node.Recv != nil {
			receiver := strings.TrimPrefix(types.ExprString(node.Recv.List[0].Type), "*")
			if !ast.IsExported(receiver) {
				return false
			}
			prefix += receiver + "."
		}
		s.add("%s%s(%s) (%s)", prefix, node.Name, typesOf(node.Type.Params), typesOf(node.Type.Results))
	case *ast.ValueSpec:
		for i, name := range node.Names {
			if s.add("%s%s", prefix, name); i < len(node.Values) && node.Type != nil {
				s.add("%s%s = %s", prefix, name, types.ExprString(node.Values[i]))
			}
		}
	case *ast.TypeSpec:
		s.add("%s%s", prefix, node.Name)
		if fields, ok := node.Type.(*ast.StructType); ok {
			for _, field := range fields.Fields.List {
				s.add("%s%s%v %s", prefix, node.Name, field.Names, types.ExprString(field.Type))
			}
		}
	default:
		return true
	}
	return false
}

func typesOf(list *ast.FieldList) string {
	if list == nil {
		return ""
	}
	var names []string
	for _, field := range list.List {
		names = append(names, slices.Repeat([]string{types.ExprString(field.Type)}, max(1, len(field.Names)))...)
	}
	return strings.Join(names, ", ")
}

func TestACommandIsBuiltAloneUnderItsOwnName(t *testing.T) {
	for _, want := range newRoot().Commands() {
		if built := newRoot(want.Name(), "--json").Commands(); len(built) != 1 || built[0].Name() != want.Name() {
			t.Errorf("%s builds %d commands, the first of them %s", want.Name(), len(built), built[0].Name())
		}
	}
}
