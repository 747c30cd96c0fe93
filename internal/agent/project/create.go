package project

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/leasefence/leasefence/api"
)

const template = `# What the agents in this project share. Commit this file.
version: %s
namespace: %s
remote: %s

# Edits and pushes of these are checked. Anything else can still be leased.
resources:
%s`

const examples = `  # - name: docs/plan.md    # a file, or a folder and all under it
  # - name: git:release     # a branch, and each branch under release/
`

const databaseEntry = `  - name: %s
    database:
      url_env: %s # the variable that holds the database's URL
`

// Migrations is a folder of them, and the variable that holds its database's URL.
type Migrations struct {
	Folder string `json:"folder"`
	URLEnv string `json:"url_env"`
	// NamedIn is the file that names the variable. If none does, Advice says what to write.
	NamedIn string `json:"named_in,omitzero"`
	Advice  string `json:"advice,omitzero"`
}

// Create writes a first project file, which protects names, and each folder of
// migrations as a database. It never replaces one.
func (p *Project) Create(namespace string, folders []Migrations, names []string) error {
	namespace, err := api.ParseNamespace(namespace)
	if err != nil {
		return api.Invalidf("namespace", "%v", err)
	}
	resources, err := p.Names(names)
	if err != nil {
		return err
	}
	var entries strings.Builder
	var listed []string
	for _, m := range folders {
		if r, err := api.ParseResource(m.Folder); err == nil && !slices.Contains(listed, r.Key) {
			fmt.Fprintf(&entries, databaseEntry, yamlText(m.Folder), yamlText(m.URLEnv))
			listed = append(listed, r.Key)
		}
	}
	for _, r := range resources {
		if !slices.Contains(listed, r.Key) {
			fmt.Fprintf(&entries, "  - name: %s\n", yamlText(r.Name))
			listed = append(listed, r.Key)
		}
	}
	text := fmt.Sprintf(template, formatVersion, yamlText(namespace), p.Remote, entries.String()+examples)
	if err := p.decode([]byte(text)); err != nil {
		return api.Invalidf("resource", "the project file would be refused: %v", err)
	}
	file, err := os.OpenFile(filepath.Join(p.Root, FileName), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	_, err = file.WriteString(text)
	p.HasFile, p.Marked = true, true
	return errors.Join(err, file.Close())
}

// yamlText quotes text if YAML needs that.
func yamlText(text string) string {
	data, _ := yaml.Marshal(text)
	return strings.TrimSuffix(string(data), "\n")
}
