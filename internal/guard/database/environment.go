package database

import (
	"encoding/base64"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/leasefence/leasefence/internal/agent/project"
	"github.com/leasefence/leasefence/internal/guard"
	"github.com/leasefence/leasefence/internal/guard/database/dburl"
	"github.com/leasefence/leasefence/internal/migration"
)

// directPrefix starts the variable in which run keeps the URL that it replaced,
// for leasefence commands inside it. The value is encoded, so that an agent does
// not take it for a way around the proxy.
const directPrefix = "LEASEFENCE_RUN_PROXY_"

// environment is the variables that a migration tool would see: the process's
// own, and then those of the .env files from its migrations up to the project's root.
type environment struct {
	getenv func(string) string
	// nearest has those files, the nearest first.
	nearest []envFile
	// all reads every env file of the project.
	all func() []envFile
}

func environmentOf(p *project.Project, dir string) environment {
	e := environment{getenv: p.Getenv, all: sync.OnceValue(func() []envFile {
		here, _ := os.Getwd()
		here, _ = filepath.EvalSymlinks(here)
		return envFiles(p.Root, dir, here)
	})}
	for _, dir := range upwards(p.Root, dir) {
		if file, ok := readEnvFile(p.Root, filepath.Join(dir, ".env")); ok {
			e.nearest = append(e.nearest, file)
		}
	}
	return e
}

func (e environment) source(name string) envFile {
	for _, file := range e.nearest {
		if _, set := file.values[name]; set {
			return file
		}
	}
	return envFile{}
}

// rivals names the files that disagree on a variable which the process does not have. A tool that
// loads one of them lets the environment win, so setting it could lead that tool to another database.
func (e environment) rivals(name string) (files []string) {
	if strings.TrimSpace(e.getenv(name)) != "" {
		return nil
	}
	source := e.source(name)
	for _, file := range e.all() {
		if file.contradicts(source, name) {
			files = append(files, file.name)
		}
	}
	if files == nil {
		return nil
	}
	return append([]string{source.name}, slices.Compact(files)...)
}

// anywhere reports whether the process's variables pass a test, or those of an env file beneath them.
func (e environment) anywhere(test func(values map[string]string) bool) bool {
	own := map[string]string{}
	for _, name := range e.names() {
		if value := strings.TrimSpace(e.getenv(name)); value != "" {
			own[name] = value
		}
	}
	return test(own) || slices.ContainsFunc(e.all(), func(file envFile) bool {
		if len(file.values) == 0 {
			return false
		}
		values := maps.Clone(file.values)
		maps.Copy(values, own)
		return test(values)
	})
}

func (e environment) isSet(name string) bool {
	return e.getenv(name) != "" || slices.ContainsFunc(e.all(), func(file envFile) bool { return file.values[name] != "" })
}

// get sees through the proxy of a run that started this process.
func (e environment) get(name string) string {
	value := strings.TrimSpace(e.getenv(name))
	if value == "" {
		return strings.TrimSpace(e.source(name).values[name])
	}
	kept, _ := base64.RawURLEncoding.DecodeString(e.getenv(directPrefix + name))
	if password, direct, ok := strings.Cut(string(kept), " "); ok && strings.Contains(value, password) {
		return direct
	}
	return value
}

// outer returns a variable's value if a run that started this process has pointed it at a proxy.
func (e environment) outer(name string) string {
	if value := strings.TrimSpace(e.getenv(name)); value != e.get(name) {
		return value
	}
	return ""
}

func rememberDirect(name string, u *dburl.URL, to dburl.Endpoint) string {
	direct := u.String()
	if u.Dialect == migration.Postgres {
		direct = u.Explicit()
	}
	return directPrefix + name + "=" + base64.RawURLEncoding.EncodeToString([]byte(to.Password+" "+direct))
}

// proxiedBy reports whether an earlier attachment of this job has replaced the variable.
func (e environment) proxiedBy(job guard.Job, name string) bool {
	return job.Getenv(directPrefix+name) != e.getenv(directPrefix+name)
}

// names lists the variables that may be set, and those that are wanted.
func (e environment) names(wanted ...string) []string {
	names := slices.Clone(wanted)
	for _, file := range e.nearest {
		names = slices.AppendSeq(names, maps.Keys(file.values))
	}
	for _, pair := range os.Environ() {
		name, _, _ := strings.Cut(pair, "=")
		names = append(names, name)
	}
	slices.Sort(names)
	return slices.Compact(names)
}
