package project

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/text"
)

// formatVersion is the project file's, and what a file that names none has.
const formatVersion = "1"

var variablePattern = text.Pattern(`^[A-Za-z_][A-Za-z0-9_]*$`)

func (p *Project) load(path string) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	return p.decode(text.Decode(data))
}

func (p *Project) decode(data []byte) error {
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	var document, extra yaml.Node
	if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
		return nil
	} else if err != nil {
		return text.Explain(err, data)
	}
	if err := decoder.Decode(&extra); !errors.Is(err, io.EOF) && (err != nil || !isNull(extra.Content[0])) {
		return errors.New(`it has more than one YAML document; remove the "---" between them`)
	}
	return p.parse(document.Content[0])
}

func (p *Project) parse(node *yaml.Node) error {
	top := newSection(node)
	if version := top.text("version"); version != "" && version != formatVersion {
		return fmt.Errorf("it has version %q, and this leasefence reads version %s; upgrade leasefence", version, formatVersion)
	}
	for _, key := range []string{"url", "api_key"} {
		if value := top.values[key]; value != nil {
			return fmt.Errorf("line %d: the project file cannot set %s, so that a cloned repo cannot redirect credentials; set LEASEFENCE_%s", value.Line, key, strings.ToUpper(key))
		}
	}
	namespace, remote, list := top.text("namespace"), top.text("remote"), top.node("resources")
	err := top.close()
	if err != nil {
		return err
	}
	if namespace != "" {
		if p.Namespace, err = api.ParseNamespace(namespace); err != nil {
			return fmt.Errorf("namespace: %w", err)
		}
	}
	if p.Remote = cmp.Or(remote, defaultRemote); p.Remote[0] == '-' {
		return fmt.Errorf("remote: %q is not the name of a git remote", remote)
	}
	if list == nil {
		return nil
	}
	if list.Kind != yaml.SequenceNode {
		return fmt.Errorf("line %d: resources takes a list, with entries such as \"- name: docs/plan.md\"", list.Line)
	}
	for _, item := range list.Content {
		if err := p.add(item); err != nil {
			return err
		}
	}
	return nil
}

const typographicQuotes = "“”‘’„«"

func (p *Project) add(node *yaml.Node) error {
	name := node.Value
	var database, paths, commands, tools *yaml.Node
	var forwardOnly bool
	if node.Kind != yaml.ScalarNode {
		entry := newSection(node)
		name, database = entry.text("name"), cmp.Or(entry.node("database"), entry.values["database"])
		paths, commands, tools = entry.node("paths"), entry.node("commands"), entry.node("tools")
		forwardOnly = entry.flag("forward_only")
		if err := entry.close(); err != nil {
			return err
		}
	}
	r, err := api.ParseResource(name)
	if err != nil {
		return fmt.Errorf("line %d: %w", node.Line, err)
	}
	branch, isBranch := Branch(r)
	switch {
	case strings.Contains(r.Name, "*"):
		return fmt.Errorf("line %d: %q is a pattern; name the folder, which covers everything under it, or give the entry a name and the pattern as paths", node.Line, name)
	case strings.IndexAny(r.Name, typographicQuotes) == 0:
		return fmt.Errorf("line %d: %q is in typographic quotes, which would be part of the name; use plain ones", node.Line, name)
	case isBranch && (branch == "" || branch[0] == ' '):
		return fmt.Errorf("line %d: %q needs a branch straight after the colon, as in git:main", node.Line, name)
	case isBranch && (database != nil || paths != nil):
		return fmt.Errorf("line %d: %q is a branch, and cannot have a database or paths", node.Line, name)
	case slices.ContainsFunc(p.Resources, func(other Resource) bool { return other.Key == r.Key }):
		return fmt.Errorf("line %d: %q is listed twice", node.Line, name)
	}
	resource := Resource{Resource: r, ForwardOnly: forwardOnly}
	if database != nil {
		if resource.Database, err = p.database(database, r); err != nil {
			return err
		}
	}
	if resource.Paths, err = parsePaths(paths); err != nil {
		return err
	}
	if err := resource.parseCalls(commands, tools); err != nil {
		return err
	}
	p.Resources = append(p.Resources, resource)
	return nil
}

func (p *Project) database(node *yaml.Node, r api.Resource) (*Database, error) {
	s := newSection(node)
	variable, dir, proxy := s.text("url_env"), cmp.Or(s.text("dir"), r.Name), s.node("proxy") == nil || s.flag("proxy")
	if err := s.close(); err != nil {
		return nil, err
	}
	if !variablePattern().MatchString(variable) {
		// The value is not shown: it may be the URL itself, with its password.
		return nil, fmt.Errorf("line %d: url_env takes the name of the variable that holds the database's URL, such as DATABASE_URL", node.Line)
	}
	local := filepath.FromSlash(strings.ReplaceAll(dir, `\`, "/"))
	if !filepath.IsLocal(local) {
		return nil, fmt.Errorf("line %d: dir %q is not a folder inside the project, named from its root", node.Line, dir)
	}
	return &Database{URLEnv: variable, Dir: filepath.Join(p.Root, local), Proxy: proxy}, nil
}

// section is a YAML mapping whose keys match in any letter case. It keeps its
// first error for close.
type section struct {
	values map[string]*yaml.Node
	keys   []*yaml.Node
	known  []string
	err    error
}

func newSection(node *yaml.Node) *section {
	s := &section{values: map[string]*yaml.Node{}}
	if node = cmp.Or(node.Alias, node); node.Kind != yaml.MappingNode {
		if !isNull(node) {
			s.err = fmt.Errorf("line %d: expected lines of the form \"key: value\"", node.Line)
		}
		return s
	}
	for pair := range slices.Chunk(node.Content, 2) {
		key := keyOf(pair[0])
		if s.values[key] != nil {
			s.err = cmp.Or(s.err, fmt.Errorf("line %d: %s is set twice", pair[0].Line, key))
		}
		s.values[key], s.keys = cmp.Or(pair[1].Alias, pair[1]), append(s.keys, pair[0])
	}
	return s
}

func keyOf(node *yaml.Node) string { return strings.ToLower(strings.TrimSpace(node.Value)) }
func isNull(node *yaml.Node) bool  { return node.Tag == "!!null" }

func (s *section) node(key string) *yaml.Node {
	if !slices.Contains(s.known, key) {
		s.known = append(s.known, key)
	}
	if value := s.values[key]; value != nil && !isNull(value) {
		return value
	}
	return nil
}

func (s *section) text(key string) string {
	value := s.node(key)
	if value == nil {
		return ""
	}
	if value.Kind != yaml.ScalarNode {
		s.err = cmp.Or(s.err, fmt.Errorf("line %d: %s takes a single value", value.Line, key))
	}
	return strings.TrimSpace(value.Value)
}

func (s *section) flag(key string) (on bool) {
	value := s.node(key)
	if value != nil && yaml.Unmarshal([]byte(strings.ToLower(s.text(key))), &on) != nil {
		s.err = cmp.Or(s.err, fmt.Errorf("line %d: %s takes true or false", value.Line, key))
	}
	return on
}

// close refuses any key that was not asked for.
func (s *section) close() error {
	for _, key := range s.keys {
		if !slices.Contains(s.known, keyOf(key)) {
			return fmt.Errorf("line %d: unknown key %q; the keys here are %s", key.Line, key.Value, strings.Join(s.known, ", "))
		}
	}
	return s.err
}
