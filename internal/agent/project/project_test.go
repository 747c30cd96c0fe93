package project_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/unicode/norm"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/agent/project"
)

func ok(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, text string) (*project.Project, error) {
	dir := t.TempDir()
	ok(t, os.WriteFile(filepath.Join(dir, project.FileName), []byte(text), 0o644))
	return project.Find(dir)
}

func summary(p *project.Project) string {
	words := []string{p.Namespace, p.Remote}
	for _, r := range p.Resources {
		if words = append(words, r.Key); r.Database != nil {
			words = append(words, fmt.Sprintf("(%s %s)", r.Database.URLEnv, strings.TrimPrefix(r.Database.Dir, p.Root)))
		}
	}
	return strings.Join(words, " ")
}

func TestFormatV1ReadsTheSameHoweverItWasSaved(t *testing.T) {
	data, err := os.ReadFile("testdata/format-v1/leasefence.yaml")
	ok(t, err)
	text := string(data)
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
	ok(t, err)
	for name, variant := range map[string]string{
		"as it is":     text,
		"CRLF":         strings.ReplaceAll(text, "\n", "\r\n"),
		"BOM":          "\ufeff" + text,
		"UTF-16":       utf16,
		"decomposed":   norm.NFD.String(text),
		"markers":      "---\n" + text + "---\n",
		"no version":   strings.TrimPrefix(text, "version: 1\n"),
		"stray spaces": strings.NewReplacer(": ", " :  ", "\n", "  \n").Replace(text),
		"letter case":  strings.NewReplacer("namespace: b", "NameSpace: B", "name:", "Name:", "url_env", "URL_ENV", "git:", "Git:").Replace(text),
		"backslashes":  strings.ReplaceAll(text, "/", `\`),
		"bare names":   strings.Replace(text, "name: docs", "docs", 1),
	} {
		p, err := open(t, variant)
		if err != nil {
			t.Errorf("%s: %v", name, err)
		} else if got := summary(p); got != "billing upstream db/migrations (DATABASE_URL /db/sql) docs/café.md git:feat" {
			t.Errorf("%s: %s", name, got)
		}
	}
}

func TestMistakeInTheProjectFileIsNamed(t *testing.T) {
	for text, want := range map[string]string{
		"version: 2\nnew_key: 1":   "upgrade leasefence",
		"url: http://127.0.0.1:1":  "cannot set url",
		"API_KEY: hunter2":         "cannot set api_key",
		"resorces: []":             `line 1: unknown key "resorces"`,
		"remote: a\nRemote: b":     "line 2: remote is set twice",
		"remote: --upload-pack=x":  "not the name of a git remote",
		"remote: [a]":              "single value",
		"namespace: two words":     "not a namespace",
		"resources: docs":          "takes a list",
		"resources: [a, A/]":       "listed twice",
		"resources: [../a]":        `contains ".."`,
		"resources: ['docs/*.md']": "is a pattern",
		"resources: ['git: main']": "straight after the colon",
		"resources:\n- name:":      "line 2: the name is empty",
		"resources:\n- name: a\n  database: {url_env: 'postgres://me:hunter2@db'}": "name of the variable",
		"resources:\n- name: a\n  database: {url_env: A, dir: ../x}":               "not a folder inside the project",
		"resources:\n- name: a\n  database:":                                       "name of the variable",
		"remote: a\n---\nremote: b":                                                "more than one YAML document",
		"- a":                                                                      "key: value",
		"resources:\n\t- a":                                                        "line 2 is indented with a tab",
		"version: 1\nremote:\u00a0a\nnamespace: b":                                 "line 2 has a no-break space",
		"```yaml\nremote: a\n```":                                                  "line 1 is a Markdown code fence",
		"resources:\n- name: git: main":                                            "line 2 has a space after git:",
		"resources:\n- name: “git:main”":                                           "typographic quotes",
	} {
		_, err := open(t, text)
		if !errors.Is(err, api.ErrInvalid) || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func TestPathsAreNamedFromTheRootAndStayInsideIt(t *testing.T) {
	p, err := open(t, "# nothing yet\n")
	ok(t, err)
	ok(t, os.MkdirAll(filepath.Join(p.Root, "docs/deep"), 0o777))
	for link, target := range map[string]string{
		"plan": "docs/not-yet.md", "deep": filepath.Join(p.Root, "docs/deep"), "out": t.TempDir(), "loop": "loop", "gone": "../nothing",
	} {
		ok(t, os.Symlink(target, filepath.Join(p.Root, link)))
	}
	p, err = project.Find(filepath.Join(p.Root, "docs"))
	ok(t, err)
	for path, want := range map[string]string{
		"a.md": "docs/a.md", "new/folder/a": "docs/new/folder/a", "../plan": "docs/not-yet.md", "../deep/../b": "docs/b",
		filepath.Join(p.Root, "deep/c"): "docs/deep/c",
		"":                              "", "..": "", "../..": "", "../out/a": "", "../loop": "", "../gone": "", "../git:main": "", "a\nb": "",
	} {
		got, err := p.File(path)
		if got.Path != want || (want == "") != errors.Is(err, api.ErrInvalid) {
			t.Errorf("%q: got %q, %v; want %q", path, got.Path, err, want)
		}
	}
	names, err := p.Names([]string{"plan", filepath.Join(p.Root, "docs"), "git:main"})
	if got := fmt.Sprint(names); err != nil || got != "[plan docs/not-yet.md docs git:main]" {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestProtectingNamesWhatToLease(t *testing.T) {
	p, err := open(t, "resources: [docs/api, docs, 'git:feat']")
	ok(t, err)
	for name, want := range map[string]string{"Docs/api/a.md": "docs", "docs2": "", "git:feat/x": "git:feat/x", "git:feature": ""} {
		r, err := api.ParseResource(name)
		ok(t, err)
		if got, protected := p.Protecting(r); got.Name != want || protected != (want != "") {
			t.Errorf("%s: got %q, want %q", name, got, want)
		}
	}
}
