package shell_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/leasefence/leasefence/internal/harness/shell"
)

func TestWritesAndReadsOfFiles(t *testing.T) {
	dir := t.TempDir()
	for _, name := range []string{".git/HEAD", "db/a.sql", "db/b.sql", "db/sub/c"} {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, nil, 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if err := os.Symlink("db/sub", filepath.Join(dir, "link")); err != nil {
		t.Fatal(err)
	}
	// ">" marks a write, ">>" that of a whole tree, and "<" a read.
	for command, want := range map[string]string{
		"echo x > db/a.sql":                               ">db/a.sql",
		"echo x >> 'db/with space.sql' 2>&1":              ">db/with space.sql",
		"cat db/a.sql > copy":                             ">copy",
		"cd db && echo x | tee -a a.sql":                  ">db/a.sql",
		"(cd db); touch x":                                ">x",
		"env -C db A='b c' touch x":                       ">db/x",
		"env -S 'touch x'":                                ">x",
		"watch -n 1 'touch x'; pwsh -Command touch y":     ">x >y",
		"pushd db; popd; touch x":                         ">x",
		"sed -i.bak -e s/a/b/ db/a.sql":                   ">db/a.sql",
		"sed -i '' s/a/b/ db/a.sql":                       ">db/a.sql",
		"perl -pi -e s/a/b/ db/a.sql":                     ">db/a.sql",
		"rm db/*.sql":                                     ">db/a.sql >db/b.sql",
		"rm -rf db":                                       ">>db",
		"cp new.sql db":                                   ">db/new.sql",
		"cp db/a.sql x":                                   ">x",
		"git mv db/a.sql db/c.sql":                        ">>db/a.sql >>db/c.sql",
		"git checkout --ours db/a.sql":                    ">db/a.sql",
		"git restore --staged db/a.sql":                   "",
		"echo x > link/../a.sql":                          ">db/a.sql",
		"dd if=x of=db/a.sql":                             ">db/a.sql",
		"touch db/$(date +%s).sql":                        ">db/*.sql",
		"find db -name '*.sql' -delete":                   ">>db/a.sql >>db/b.sql",
		"find . -name 'a.*' -exec sed -i s/a/b/ {} +":     ">db/a.sql",
		"find . -name '*.pyc' -delete":                    "",
		"find db -fprint ran -delete; cat ran":            ">>db <ran",
		"touch $(mktemp)":                                 "",
		"cat -n db/a.sql; head -n 3 db/b.sql":             "<db/a.sql <db/b.sql",
		"sed -n 1,20p db/a.sql":                           "<db/a.sql",
		"x=$(cat db/a.sql); ls db; wc db/a.sql":           "",
		"cd db; touch $(git rev-parse --show-toplevel)/x": ">x",
		"apply_patch <<'E'\n*** Update File: db/a.sql\n*** Move to: db/c.sql\n+x\nE": ">db/a.sql >db/c.sql",
	} {
		effects := shell.Analyze(command, dir)
		var got []string
		for _, write := range effects.Writes {
			got = append(got, map[bool]string{false: ">", true: ">>"}[write.Tree]+write.Path)
		}
		for _, read := range effects.Reads {
			got = append(got, "<"+read)
		}
		if got := strings.ReplaceAll(strings.Join(got, " "), dir+"/", ""); got != want {
			t.Errorf("%s: got %q, want %q", command, got, want)
		}
	}
	left, _ := filepath.Glob(dir + "/db/*")
	if _, err := os.Stat(dir + "/ran"); err == nil || len(left) != 3 {
		t.Errorf("an action of find was run, and left %q", left)
	}
}

func TestWithHolderChangesOnlyTheCallsThatNeedIt(t *testing.T) {
	for command, want := range map[string]string{
		"leasefence push": "leasefence push --holder a:1",
		"é=1; timeout 9 leasefence acquire db && leasefence push # x": "é=1; timeout 9 leasefence acquire db --holder a:1 && leasefence push --holder a:1 # x",
		"leasefence run db -- leasefence push":                        "leasefence run db --holder a:1 -- leasefence push",
		"leasefence write f <<E\nleasefence push\nE":                  "leasefence write f --holder a:1 <<E\nleasefence push\nE",
		"for r in a b; do leasefence state $r; done":                  "for r in a b; do leasefence state $r --holder a:1; done",
		"sh -c 'leasefence push'":                                     "export LEASEFENCE_HOLDER=a:1; sh -c 'leasefence push'",
		"leasefence push --holder b":                                  "",
		"LEASEFENCE_HOLDER=b leasefence push":                         "",
		"leasefence leases":                                           "",
		"echo leasefence push":                                        "",
	} {
		got, changed := shell.Analyze(command, t.TempDir()).WithHolder(command, "a:1", false)
		if changed != (want != "") || (changed && got != want) {
			t.Errorf("%s: got %q (%v), want %q", command, got, changed, want)
		}
	}
}

func FuzzAnalyze(f *testing.F) {
	for _, seed := range []string{"leasefence push `a` | b > c", "f() { cd $1; }; for i in a b; do f ${i:-x}; done", "xargs -I", "if ("} {
		f.Add(seed)
	}
	dir := f.TempDir()
	f.Fuzz(func(t *testing.T, command string) {
		effects := shell.Analyze(command, dir)
		if got, changed := effects.WithHolder(command, "h", false); !changed && got != command {
			t.Errorf("%q became %q", command, got)
		}
	})
}
