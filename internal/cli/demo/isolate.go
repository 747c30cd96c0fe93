package demo

import (
	"errors"
	"os"
	"strings"
)

// isolateGit hides the user's git settings, hooks and ignore rules. A GIT_DIR
// left in place would even point the script at a repository of the user's.
func isolateGit(cfg Config) (restore func(), err error) {
	before := os.Environ()
	restore = func() {
		os.Clearenv()
		for _, entry := range before {
			name, value, _ := strings.Cut(entry, "=")
			_ = os.Setenv(name, value)
		}
	}
	for _, entry := range before {
		// GIT_EXEC_PATH is how a relocated git finds its own parts.
		if name, _, _ := strings.Cut(entry, "="); strings.HasPrefix(strings.ToUpper(name), "GIT_") && name != "GIT_EXEC_PATH" {
			err = errors.Join(err, os.Unsetenv(name))
		}
	}
	settings := map[string]string{
		"GIT_CONFIG_GLOBAL": os.DevNull, "GIT_CONFIG_NOSYSTEM": "1", "GIT_ATTR_NOSYSTEM": "1", "XDG_CONFIG_HOME": cfg.Dir,
	}
	// Git before 2.32 knows no GIT_CONFIG_GLOBAL, but PostgreSQL's password file
	// and certificates are found by HOME.
	if cfg.Postgres == "" {
		settings["HOME"] = cfg.Dir
	}
	for name, value := range settings {
		err = errors.Join(err, os.Setenv(name, value))
	}
	if err != nil {
		restore()
	}
	return restore, err
}
