package project

import (
	"cmp"
	"os"
	"path/filepath"
	"strings"
)

// InstallMark is the file in CloneDir that lists what was installed for the whole clone.
const InstallMark = "leasefence-installed"

// GitDirs returns the top of the work tree that dir is in, git's folder for that, and the
// one that its clone shares with its work trees. All are empty if there is none.
func GitDirs(dir string) (top, own, clone string) {
	dotGit := filepath.Join(dir, ".git")
	if own = cmp.Or(follow(dotGit), dotGit); present(filepath.Join(own, "HEAD")) {
		return dir, own, cmp.Or(follow(filepath.Join(own, "commondir")), own)
	} else if dir == filepath.Dir(dir) {
		return "", "", ""
	}
	return GitDirs(filepath.Dir(dir))
}

// CloneDir returns the last of those.
func CloneDir(dir string) string {
	_, _, clone := GitDirs(dir)
	return clone
}

// follow returns the path that a file of git's names, or nothing.
func follow(file string) string {
	data, err := os.ReadFile(file)
	named := strings.TrimSpace(strings.TrimPrefix(string(data), "gitdir:"))
	if err != nil || filepath.IsAbs(named) {
		return named
	}
	return filepath.Join(filepath.Dir(file), named)
}

// WorkTrees lists the work trees of a CloneDir that are still there. The main
// checkout comes first, and is also returned alone. A bare clone has none.
func WorkTrees(clone string) (main string, all []string) {
	add := func(dotGit string) {
		if tree, err := filepath.EvalSymlinks(filepath.Dir(dotGit)); err == nil && exists(dotGit) {
			all = append(all, tree)
		}
	}
	config, _ := os.ReadFile(filepath.Join(clone, "config"))
	if filepath.Base(clone) == ".git" && !strings.Contains(string(config), "\tbare = true") {
		add(clone)
		main = strings.Join(all, "")
	}
	linked, _ := os.ReadDir(filepath.Join(clone, "worktrees"))
	for _, entry := range linked {
		add(follow(filepath.Join(clone, "worktrees", entry.Name(), "gitdir")))
	}
	return main, all
}

// borrowFile gives a work tree of an installed clone another one's project file,
// since its own branch may be older than the install.
func (p *Project) borrowFile() {
	clone := CloneDir(p.Root)
	if clone == "" || !exists(filepath.Join(clone, InstallMark)) {
		return
	}
	_, trees := WorkTrees(clone)
	for _, tree := range trees {
		if path := filepath.Join(tree, FileName); exists(path) {
			p.FilePath, p.HasFile = path, true
			return
		}
	}
}
