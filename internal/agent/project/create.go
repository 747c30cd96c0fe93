package project

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/leasefence/leasefence/api"
)

// migrationFolders are where the common tools keep SQL migrations.
var migrationFolders = []string{"db/migrations", "migrations", "db/migrate", "database/migrations", "sql/migrations"}

const template = `# What the agents in this project share. Commit this file.
version: %s
namespace: %s
remote: %s

# Harness hooks protect these. Any other file or branch can still be leased.
resources:
%s`

const examples = `  # - name: docs/plan.md    # a file, or a folder and all under it
  # - name: git:main        # a branch; git:feat is each branch under feat/
`

const databaseEntry = `  - name: %s
    database:
      url_env: DATABASE_URL # the variable that holds the database's URL
`

// Create writes a first project file, which protects names and any folder of SQL
// migrations that it finds. It never replaces one.
func (p *Project) Create(namespace string, names []string) error {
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
	if i := slices.IndexFunc(migrationFolders, p.hasSQL); i >= 0 {
		fmt.Fprintf(&entries, databaseEntry, migrationFolders[i])
		listed = append(listed, migrationFolders[i])
	}
	for _, r := range resources {
		if !slices.Contains(listed, r.Key) {
			// YAML reads Go's quoting as it was meant.
			fmt.Fprintf(&entries, "  - name: %s\n", strconv.Quote(r.Name))
			listed = append(listed, r.Key)
		}
	}
	text := fmt.Sprintf(template, formatVersion, strconv.Quote(namespace), p.Remote, entries.String()+examples)
	if err := p.decode(strings.NewReader(text)); err != nil {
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

func (p *Project) hasSQL(folder string) bool {
	found, _ := fs.Glob(os.DirFS(p.Root), folder+"/*.sql")
	return len(found) > 0
}
