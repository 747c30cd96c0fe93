package database

import (
	"bytes"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/subosito/gotenv"

	"github.com/leasefence/leasefence/internal/text"
)

// envFile is one of the project's files of variables, any of which a tool may load by itself.
type envFile struct {
	// name is from the project's root.
	name, text string
	values     gotenv.Env
	// broken is true if it could be read only in part. Its error would quote a line.
	broken bool
	// program is the path of a file of code, which is read only for a variable that .env would give.
	program string
}

// templateWords are in the names of env files that are there to be copied.
var templateWords = []string{"example", "sample", "template", "dist", "tpl", "tmpl"}

func readEnvFile(root, path string) (envFile, bool) {
	data, err := os.ReadFile(path)
	if err != nil {
		return envFile{}, false
	}
	name, _ := filepath.Rel(root, path)
	values, err := gotenv.StrictParse(bytes.NewReader(data))
	return envFile{name: filepath.ToSlash(name), text: string(data), values: values, broken: err != nil}, true
}

// upwards lists a folder and those above it, as far as the root.
func upwards(root, dir string) (dirs []string) {
	for ; strings.HasPrefix(dir, root); dir = filepath.Dir(dir) {
		if dirs = append(dirs, dir); dir == root {
			break
		}
	}
	return dirs
}

// envFiles reads those on the way up from some folders, and those below the root, the highest first.
// Under the second level it stops at a number of folders, since every run pays for the search.
func envFiles(root string, from ...string) (files []envFile) {
	const levels, folders = 2, 1000
	seen := map[string]bool{}
	var dirs []string
	for _, dir := range append(from, root) {
		dirs = append(dirs, upwards(root, dir)...)
	}
	for ; len(dirs) > 0; dirs = dirs[1:] {
		dir := dirs[0]
		if seen[dir] {
			continue
		}
		seen[dir] = true
		entries, _ := os.ReadDir(dir)
		above := filepath.ToSlash(strings.TrimSuffix(dir, "/")[len(strings.TrimSuffix(root, "/")):]) + "/"
		if dir != root && slices.ContainsFunc(entries, marksForeign) {
			continue
		}
		descend := strings.Count(dir[len(root):], string(filepath.Separator)) < levels
		for _, entry := range entries {
			if !entry.IsDir() {
				files = append(files, variablesIn(root, above+entry.Name())...)
			} else if !slices.Contains(toolFolders, entry.Name()) && (descend || len(seen)+len(dirs) < folders) {
				dirs = append(dirs, filepath.Join(dir, entry.Name()))
			}
		}
	}
	return files
}

// marksForeign is true of what shows a folder to be another checkout, a Python environment or a cache.
func marksForeign(e fs.DirEntry) bool {
	return e.Name() == ".git" || e.Name() == "pyvenv.cfg" || e.Name() == "CACHEDIR.TAG"
}

// toolFolders are large, or hold settings that only a container or a CI job gets.
var toolFolders = []string{
	"node_modules", "vendor", "__pycache__",
	".git", ".jj", ".hg", ".github", ".devcontainer", ".next", ".nuxt", ".terraform", ".tox", ".yarn", ".cache", ".gradle", ".direnv",
}

var (
	// dotenvName is that of a file which has nothing but variables.
	dotenvName = text.Pattern(`\.env$|^\.env[._-]|^\.flaskenv$|^\.dev\.vars`)
	// envPath is that of one which may, or may be a script or a program.
	envPath = text.Pattern(`[/._-](dot)?env(s|rc)?([._-][^/]*)?$|/\.?envs?(\.d)?(/[^/]+){1,2}$`)
	// settingsNames are those of task and test runners' files, which can give a variable a default.
	settingsNames = strings.Fields("makefile gnumakefile justfile .justfile pytest.ini tox.ini setup.cfg pyproject.toml package.json")

	assignment = text.Pattern(`(?m)^[ \t]*(?:export[ \t]+)?(\w+)=(\S+)`)
	// fallback matches the defaults of make, a shell, pytest-env, just and PHPUnit.
	fallback = text.Pattern(`(?:\b(\w+)[ \t]*\?=[ \t]*|\$\{(\w+):?[-=]|\bD:(\w+)=|env(?:_var_or_default)?\(["'](\w+)["'],\s*["']|` +
		`<env name="(\w+)" value=")([^\s"'}]+)`)
	includesDotenv = text.Pattern(`(?m)^\s*([-s]?include\s+(\./)?\.env\s|set dotenv-load)`)
	reference      = text.Pattern(`\$\{?(\w+)`)
)

// variablesIn returns the file /name below root if a tool could take variables from it, unless they
// are set. Every run asks that of thousands of files, so few get as far as a pattern.
func variablesIn(root, name string) (files []envFile) {
	path, base := root+name, strings.ToLower(filepath.Base(name))
	whole := (base[0] == '.' || strings.HasSuffix(base, ".env")) && dotenvName().MatchString(base)
	settings := slices.Contains(settingsNames, base) || strings.HasSuffix(base, ".mk") || strings.HasPrefix(base, "phpunit.")
	if slices.Contains(programTypes, filepath.Ext(base)) && !strings.Contains(base, "compose") {
		files = append(files, envFile{name: name[1:], program: path})
	}
	if !whole && !settings && (!strings.Contains(name, "env") || !envPath().MatchString(name)) {
		return files
	}
	words := strings.FieldsFunc(base, func(r rune) bool { return r == '.' || r == '-' || r == '_' })
	if !settings && slices.ContainsFunc(words, func(word string) bool { return slices.Contains(templateWords, word) }) {
		return nil
	}
	if whole {
		file, _ := readEnvFile(root, path)
		return []envFile{file}
	}
	return append(files, envFile{name: name[1:], values: scatteredIn(string(readSmall(path)), !settings)})
}

// readSmall leaves out what is too large to have been written by hand.
func readSmall(path string) (data []byte) {
	const largest = 256 << 10
	if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() && info.Size() <= largest {
		data, _ = os.ReadFile(path)
	}
	return data
}

// scatteredIn finds the defaults in a file of any other syntax, and with plain also its lines of NAME=value.
func scatteredIn(content string, plain bool) gotenv.Env {
	values := gotenv.Env{}
	if plain {
		for _, line := range assignment().FindAllString(content, -1) {
			maps.Copy(values, gotenv.Parse(strings.NewReader(line)))
		}
	}
	if !includesDotenv().MatchString(content) {
		for _, match := range fallback().FindAllStringSubmatch(content, -1) {
			values[strings.Join(match[1:len(match)-1], "")] = match[len(match)-1]
		}
	}
	return values
}

// needs lists a variable and those that this file expands to make it.
func (f envFile) needs(variable string) []string {
	names := []string{variable}
	for i := 0; i < len(names); i++ {
		for line := range strings.Lines(f.text) {
			end := strings.IndexAny(line, "=:")
			if end < 0 || !strings.HasSuffix(strings.TrimSpace(line[:end]), names[i]) {
				continue
			}
			for _, match := range reference().FindAllStringSubmatch(line, -1) {
				if !slices.Contains(names, match[1]) {
					names = append(names, match[1])
				}
			}
		}
	}
	return names
}

// contradicts reports whether a tool that loads this file first gets another value for a
// variable than source gives: by the variable itself, or by one that source expands.
func (f envFile) contradicts(source envFile, variable string) bool {
	if f.program != "" {
		return defaultIn(readSmall(f.program), variable, strings.TrimSpace(source.values[variable]))
	}
	for _, name := range source.needs(variable) {
		if value, set := f.values[name]; set && strings.TrimSpace(value) != strings.TrimSpace(source.values[name]) {
			return true
		}
	}
	// What could not be read may have it too.
	return f.broken && f.name != source.name && f.values[variable] == "" && strings.Contains(f.text, variable)
}
