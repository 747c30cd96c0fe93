package git

import (
	"os"
	"path/filepath"

	"github.com/leasefence/leasefence/internal/agent/project"
)

// folderFile, in the clone's own folder, leads from the top of a work tree to a project
// below it. Git starts the helper at the top, wherever the push was typed.
const folderFile = "leasefence/project"

// PushedProject returns the root of the project that plain git push is checked against
// in the work tree at top: its own if it has one, or else the last one installed below.
func PushedProject(top string) string {
	hasFile := func(dir string) bool {
		_, err := os.Lstat(filepath.Join(dir, project.FileName))
		return err == nil
	}
	if clone := project.CloneDir(top); clone != "" && !hasFile(top) {
		prefix, _ := os.ReadFile(filepath.Join(clone, folderFile))
		if root := filepath.Join(top, string(prefix)); hasFile(root) {
			return root
		}
	}
	return top
}

// checksThisProject reports whether the helper would find the project that r was opened in.
func (r *Remote) checksThisProject() bool {
	if r.prefix == "" {
		return true
	}
	up, _ := filepath.Rel(r.prefix, ".")
	return PushedProject(filepath.Join(r.git.Dir, up)) == filepath.Clean(r.git.Dir)
}

// noteFolder tells the helper where the project is, and reports whether it did not know.
func (r *Remote) noteFolder() (changed bool, err error) {
	file := filepath.Join(r.commonDir, folderFile)
	if noted, _ := os.ReadFile(file); r.prefix == "" || string(noted) == r.prefix {
		return false, nil
	}
	return true, writeFile(file, []byte(r.prefix), 0o666)
}
