package mcp

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/agent"
	"github.com/leasefence/leasefence/internal/agent/files"
	"github.com/leasefence/leasefence/internal/agent/migrate"
	"github.com/leasefence/leasefence/internal/agent/push"
	"github.com/leasefence/leasefence/internal/harness/policy"
)

// maxFileBytes bounds a file that is shown. One that is refused does not count
// as read, so write_file cannot replace content that the model never saw.
const maxFileBytes = 256 << 10

func (s *server) addWriteTools() {
	add(s, sdk.Tool{
		Name:        "read_file",
		Description: "Return a text file of the project, whole, and remember what it held. Call it before write_file replaces that file.",
		Annotations: &sdk.ToolAnnotations{Title: "Read a shared file", ReadOnlyHint: true, OpenWorldHint: new(false)},
	}, policy.Beating(readFile))
	add(s, sdk.Tool{
		Name: "write_file",
		Description: "Create a file, or replace one that you have read, atomically. It is FENCED if the file changed since you read it or your lease was lost. " +
			"With no lease on the file, it takes one for just this write.",
		Annotations: &sdk.ToolAnnotations{Title: "Write a shared file", OpenWorldHint: new(false)},
	}, policy.Beating(writeFile))
	add(s, sdk.Tool{
		Name: "push_branch",
		Description: "Push a local branch to the project's remote, in place of git push. It needs your lease on git:BRANCH. " +
			"You may amend or rebase commits that you have had, with no force; a push that would drop any other commit is FENCED.",
		Annotations: &sdk.ToolAnnotations{Title: "Push a branch"},
	}, policy.Beating(pushBranch))
	add(s, sdk.Tool{
		Name: "apply_migration",
		Description: "Apply this checkout's pending migration files to the shared database. It needs your lease on the database's resource, such as db/migrations. " +
			"It is refused if the checkout disagrees with what is applied; never renumber a migration to get past that.",
		Annotations: &sdk.ToolAnnotations{Title: "Apply migrations"},
	}, policy.Beating(applyMigration))
}

type readArguments struct {
	Path string `json:"path" jsonschema:"the file, absolute or from the folder that you work in"`
}

func readFile(_ context.Context, a *agent.Agent, in readArguments) (string, error) {
	shown := textFile{path: in.Path}
	if found, err := a.Project.File(in.Path); err == nil {
		if info, err := os.Stat(filepath.Join(a.Project.Root, found.Path)); err == nil {
			shown.size = info.Size()
		}
	}
	if _, err := files.Read(a, in.Path, &shown); err != nil {
		return "", err
	}
	if len(shown.data) == 0 {
		return "(The file is empty.)", nil
	}
	return string(shown.data), nil
}

// textFile collects a file, and fails the read if it cannot be shown.
type textFile struct {
	path string
	// size tells the last write, before which a character may be cut in two.
	size int64
	data []byte
}

func (f *textFile) Write(p []byte) (int, error) {
	f.data = append(f.data, p...)
	switch {
	case len(f.data) > maxFileBytes:
		return 0, f.refuse(fmt.Sprintf("is longer than %d bytes", maxFileBytes))
	case int64(len(f.data)) >= f.size && (!utf8.Valid(f.data) || slices.Contains(f.data, 0)):
		return 0, f.refuse("is not UTF-8 text")
	}
	return len(p), nil
}

func (f *textFile) refuse(why string) error {
	return api.Invalidf("path", "%q %s; use `leasefence read` and `leasefence write` in a shell", f.path, why)
}

type writeArguments struct {
	readArguments
	Content string `json:"content" jsonschema:"the whole new content"`
}

func writeFile(ctx context.Context, a *agent.Agent, in writeArguments) (string, error) {
	written, err := files.Write(ctx, a, in.Path, strings.NewReader(in.Content), "")
	if err != nil {
		return "", err
	}
	return fmt.Sprintf("Wrote %q (%d bytes).", written.Path, written.Size), nil
}

type pushArguments struct {
	Branch string `json:"branch,omitzero" jsonschema:"the local branch, with no git: before it; by default the one checked out"`
	Delete bool   `json:"delete,omitzero" jsonschema:"delete the branch on the remote instead"`
}

func pushBranch(ctx context.Context, a *agent.Agent, in pushArguments) (string, error) {
	pushed, err := push.Push(ctx, a, push.Request{Branch: in.Branch, Delete: in.Delete})
	if err != nil {
		return "", err
	}
	return pushed.Text(), nil
}

type migrateArguments struct {
	Resource string `json:"resource,omitzero" jsonschema:"the database's name in the project file, if that has several"`
}

func applyMigration(ctx context.Context, a *agent.Agent, in migrateArguments) (string, error) {
	migrated, err := migrate.Migrate(ctx, a, migrate.Request{Resource: in.Resource})
	switch {
	case err == nil:
		return migrated.Text(), nil
	case len(migrated.Changes) > 0:
		return "These had landed before that:\n" + migrated.Text(), err
	}
	return "", err
}
