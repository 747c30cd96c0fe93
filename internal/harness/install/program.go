package install

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// Reach says whether a harness, which starts the program by its name, would find it.
type Reach struct {
	// OffPath says why it would not.
	OffPath string
	// Inside is the program, if only an active virtualenv or Conda environment has it.
	Inside string
}

// FindProgram looks through PATH, where npx, uvx and their like put a project's packages
// for one command only.
func FindProgram() Reach {
	byRunner, reach := os.Getenv("npm_config_user_agent") != "", Reach{OffPath: "not on PATH"}
	if byRunner {
		reach.OffPath += " outside this package manager: install it globally, as with `npm install --global`"
	}
	for _, dir := range filepath.SplitList(os.Getenv("PATH")) {
		path, err := exec.LookPath(filepath.Join(dir, program))
		switch dir = filepath.ToSlash(dir); {
		case err != nil || !filepath.IsAbs(path) || (byRunner && strings.HasSuffix(dir, "node_modules/.bin")):
		case strings.Contains(dir, "/uv/archive-v"):
			reach.OffPath = "not on PATH outside uvx: install it for good, as with `uv tool install`"
		case exists(dir+"/../pyvenv.cfg") || (exists(dir+"/../conda-meta") && !exists(dir+"/conda")):
			reach.Inside = cmp.Or(reach.Inside, path)
		default:
			return Reach{}
		}
	}
	if reach.Inside != "" {
		reach.OffPath = ""
	}
	return reach
}

// Link puts a program that is Inside an environment where pipx and uv would, since the
// hooks deny every call of a harness that cannot find it. It returns the link, if it made one.
func (r Reach) Link() string {
	link := filepath.Join(userFolder("", ".local/bin"), program)
	if r.Inside == "" || exists(link) {
		return ""
	}
	// Only a link to an environment that is gone can be there.
	_ = os.Remove(link)
	if os.MkdirAll(filepath.Dir(link), 0o755) != nil || os.Symlink(r.Inside, link) != nil {
		return ""
	}
	return link
}
