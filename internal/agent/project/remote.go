package project

import (
	"cmp"
	"os"
	"path/filepath"
	"strings"
)

// RemoteMark and the project file's name for a remote make the name of a branch
// that does not exist, and that `install git` sets to follow the remote. Git and jj both
// keep that setting through a rename, while jj refuses a key of ours in a remote's section.
const RemoteMark = "leasefence/"

// followRemote finds the installed remote under the name that it has now.
func (p *Project) followRemote() {
	p.NamedRemote = p.Remote
	installed := InstalledRemotes(p.Root)
	p.Remote = cmp.Or(installed[p.Remote], p.Remote)
}

// InstalledRemotes maps the project file's name for each installed remote to its name now.
// It reads only lines that git itself wrote for an install.
func InstalledRemotes(dir string) map[string]string {
	if dir = CloneDir(dir); dir == "" {
		return nil
	}
	config, _ := os.ReadFile(filepath.Join(dir, "config"))
	names, section, name := map[string]string{}, "", ""
	for line := range strings.Lines(string(config)) {
		key, value, _ := strings.Cut(strings.TrimSpace(line), " ")
		value = strings.Trim(strings.TrimPrefix(value, "= "), `"]`)
		switch named, marks := strings.CutPrefix(name, RemoteMark); {
		case strings.HasPrefix(key, "["):
			section, name = key[1:], value
		case section == "branch" && marks && key == "remote":
			names[named] = value
		// Earlier installs are known by a key of ours in the remote's section, or by its push URL.
		case section == "remote" && key == "leasefence" && names[value] != value:
			names[value] = name
		case section == "remote" && key == "pushurl" && strings.HasPrefix(value, "leasefence::") && names[defaultRemote] != defaultRemote:
			names[defaultRemote] = name
		}
	}
	return names
}
