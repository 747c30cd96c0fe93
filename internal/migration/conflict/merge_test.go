package conflict

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/leasefence/leasefence/internal/testkit/testgit"
)

// files are texts by path. The text gone deletes the file.
type files map[string]string

const gone = "\x00"

func (f files) write(tb testing.TB, dir string) {
	tb.Helper()
	for name, text := range f {
		path := filepath.Join(dir, name)
		err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(text), 0o600))
		if text == gone {
			err = os.Remove(path)
		}
		if err != nil {
			tb.Fatal(err)
		}
	}
}

func (f files) commit(tb testing.TB, repo *testgit.Repo) {
	tb.Helper()
	f.write(tb, repo.Dir)
	repo.Git("add", "--all")
	repo.Git("commit", "--quiet", "--allow-empty", "--message=Change")
}

// in makes files in a folder from names, each with its name as its text. A leading - deletes one.
func in(folder, names string) files {
	f := files{}
	for name := range strings.FieldsSeq(names) {
		if f[folder+"/"+name] = "-- " + name; name[0] == '-' {
			delete(f, folder+"/"+name)
			f[folder+"/"+name[1:]] = gone
		}
	}
	return f
}

func newRepo(tb testing.TB) *testgit.Repo {
	tb.Helper()
	repo := testgit.At(tb, tb.TempDir())
	repo.Git("init", "--quiet", "--template=", "--initial-branch=main")
	return repo
}

// merging checks our files against theirs, first uncommitted and then as a commit.
func merging(t *testing.T, start, theirs, ours files) Report {
	t.Helper()
	repo := newRepo(t)
	start.commit(t, repo)
	theirs.commit(t, repo)
	repo.Git("switch", "--quiet", "--create", "topic", "main~")
	ours.write(t, repo.Dir)
	uncommitted, err := Repo{Root: repo.Dir}.Check(t.Context(), Merge{Base: "main"})
	if err != nil {
		t.Fatal(err)
	}
	files{}.commit(t, repo)
	committed, err := Repo{Root: repo.Dir}.Check(t.Context(), Merge{Base: "main", Tip: "topic"})
	if err != nil || fmt.Sprint(committed) != fmt.Sprint(uncommitted) {
		t.Fatalf("committed: %v, %v\nuncommitted: %v", committed, err, uncommitted)
	}
	return committed
}

// verdict wants no conflict if want is empty, and otherwise one whose text has each of its parts.
func verdict(t *testing.T, report Report, want string) {
	t.Helper()
	if want == "" || len(report.Conflicts) != 1 {
		if want != "" || len(report.Conflicts) > 0 {
			t.Fatalf("got %v, want %q", report.Conflicts, want)
		}
		return
	}
	message := Refusal("the", "main", report.Conflicts).Error()
	for part := range strings.SplitSeq(want, "|") {
		if !strings.Contains(message, part) {
			t.Errorf("no %q in: %s", part, message)
		}
	}
}

func TestNumbersAreReadAsEachToolReadsThem(t *testing.T) {
	const flyway = "src/main/resources/db/migration"
	for _, c := range []struct{ name, folder, start, theirs, ours, want string }{
		{"one number", "db/migrations", "0001_a.sql", "0002_money.sql", "0002_currency.sql", "0002_money.sql|0002_currency.sql|renumber"},
		{"the next number", "db/migrations", "0001_a.sql", "0002_money.sql", "0003_currency.sql", ""},
		{"zeros", "migrations", "", "2_a.sql", "00002_b.go", "2_a.sql|goose create"},
		{"a Go test", "migrations", "", "2_a.go", "2_a_test.go", ""},
		{"a title with a digit", "migrations", "", "2_a.sql", "2_2fa.sql", "2_2fa.sql"},
		{"both ours", "migrations", "1_a.sql", "", "2_a.sql 2_b.sql", "2_a.sql|2_b.sql"},
		{"a pair", "migrations", "1_a.up.sql 1_a.down.sql", "", "2_b.up.sql 2_b.down.sql", ""},
		{"other pairs", "migrations", "", "", "2_b-up.sql 2_b-down.sql 3_c.sql 3_c_rollback.sql 4.do.d.sql 4.undo.d.sql 5_e.mysql.up.sql 5_e.postgres.up.sql", ""},
		{"two pairs", "migrations", "", "2_a.up.sql 2_a.down.sql", "2_b.up.sql 2_b.down.sql", "2_a.up.sql|2_b.up.sql|migrate create"},
		{"out of order", "migrations", "", "20240302000000_a.sql", "20240301000000_b.sql", ""},
		{"old duplicates", "migrations", "1_a.sql 1_b.sql", "2_a.sql 2_b.sql", "3_c.sql 1_b.sql", ""},
		{"an old duplicate retitled", "migrations", "1_a.sql 1_b.sql", "", "-1_b.sql 1_c.sql", ""},
		{"a new duplicate beside old ones", "migrations", "1_a.sql 1_b.sql", "2_a.sql", "2_b.sql", "2_a.sql|2_b.sql"},
		{"we rename", "migrations", "1_a.sql", "2_b.sql", "-1_a.sql 1_c.sql", ""},
		{"they rename", "migrations", "1_a.sql", "-1_a.sql 1_c.sql", "2_b.sql", ""},
		{"squash-merged already", "migrations", "1_a.sql", "2_b.sql", "2_b.sql 3_c.sql", ""},
		{"a folder for each database", "migrations", "mysql/1_a.sql", "mysql/2_a.sql", "postgres/2_b.sql", ""},
		{"dates", "migrations", "2024-01-05-a.sql", "2024-01-06-b.sql", "2024-01-06-c.sql 2024_01_07_d.sql", ""},
		{"Flyway", flyway, "V1__a.sql", "V1.1__b.sql", "V01_1_0__c.sql", "V1.1__b.sql|Flyway"},
		{"Flyway's parts", flyway, "V1__a.sql", "V1.1__b.sql R__view.sql", "V1.10__c.sql V11__d.sql U1.1__b.sql B1__all.sql R__other.sql", ""},
		{"Flyway by release", flyway, "2023/V1__a.sql", "2023/V2__b.sql", "2024/V2__c.sql", "2023/V2__b.sql|2024/V2__c.sql"},
		{"Flyway by topic", flyway, "ddl/V1__a.sql dml/V2__b.sql", "ddl/V3__c.sql", "dml/V3__d.sql", "ddl/V3__c.sql"},
		{"Flyway by vendor", flyway, "h2/V1__a.sql mysql/V1__a.sql", "h2/V2__b.sql", "mysql/V2__b.sql oracle/V1__a.sql", ""},
		{"Rails", "db/migrate", "", "20240105000000_a.rb", "20240105000000_b.rb", "bin/rails generate"},
		{"Rails by class", "db/migrate", "", "20240105000000_add_tax.rb", "20240106000000_add_tax.rb", "one name"},
		{"Supabase", "supabase/migrations", "", "20240105_1_a.sql", "20240105_2_b.sql", "supabase migration new"},
		{"Supabase's text", "supabase/migrations", "", "2_a.sql", "02_b.sql", ""},
		{"Prisma", "prisma/migrations", "migration_lock.toml", "20240105000000_a/migration.sql", "20240105000000_b/migration.sql", `20240105000000_a"|prisma migrate dev`},
		{"Prisma by day", "prisma/migrations", "0_init/migration.sql", "20240105_a/migration.sql", "20240105_b/migration.sql", ""},
		{"Knex, one author", "migrations", "", "", "20240105000000_a.js 20240105000000_b.js", ""},
		{"Knex in parts", "migrations", "", "20240105_01_a.ts", "20240105_02_b.ts 20240105_01_a.d.ts", ""},
		{"Laravel", "database/migrations", "", "2024_01_05_000001_a.php", "2024_01_05_000002_b.php", ""},
		{"Diesel", "migrations", "", "2024-01-05-000001_a/up.sql", "2024-01-05-000002_b/up.sql 2024-01-05-000002_b/down.sql", ""},
		{"Drizzle", "drizzle", "meta/_journal.json", "0001_a.sql", "0001_b.sql meta/0001_snapshot.json", "drizzle-kit generate"},
		{"no migrations", "db/seeds", "", "01_a.sql", "01_b.sql", ""},
		{"tests", "tests/migrations", "", "01_a.sql", "01_b.sql", ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			verdict(t, merging(t, in(c.folder, c.start), in(c.folder, c.theirs), in(c.folder, c.ours)), c.want)
		})
	}
}

func django(body string) string {
	return "from django.db import migrations\n\n\nclass Migration(migrations.Migration):\n    " + body + "\n    operations = []\n"
}

func after(app string, parents ...string) string {
	var list strings.Builder
	for _, parent := range parents {
		fmt.Fprintf(&list, "        (%q, %q),  # it's needed\n", app, parent)
	}
	return django("dependencies = [\n        migrations.swappable_dependency(settings.AUTH_USER_MODEL),\n" + list.String() + "    ]")
}

func revision(id, parents string) string {
	return fmt.Sprintf("\"\"\"Step\n\nrevision = 'no'\n\"\"\"\nrevision: str = %q\ndown_revision: Union[str, None] = %s\n\ndef upgrade():\n    revision = f()\n", id, parents)
}

func TestHeadsAreCountedWhereMigrationsNameTheirParents(t *testing.T) {
	const shop, versions = "shop/migrations/", "alembic/versions/"
	first, money := files{shop + "0001_initial.py": after("shop"), shop + "__init__.py": ""}, files{shop + "0002_money.py": after("shop", "0001_initial")}
	root, b := files{versions + "a.py": revision("a", "None")}, files{versions + "b.py": revision("b", "'a'")}
	for _, c := range []struct {
		name                string
		start, theirs, ours files
		want, unclear       string
	}{
		{"Django forks", first, money, files{shop + "0003_tax.py": after("shop", "0001_initial"), shop + "0004_more.py": after("shop", "0003_tax")},
			`0003_tax.py" depend on ("shop", "0002_money")|0002_money.py|makemigrations --merge`, ""},
		{"Django merges", first, money, files{shop + "0002_tax.py": after("shop", "0001_initial"), shop + "0003_merge.py": after("shop", "0002_tax", "0002_money")}, "", ""},
		{"another app's parent", first, money, files{shop + "0003_tax.py": django(`dependencies = [("shop", "0001_initial"), ("users", "0002_money")]`)}, "0003_tax.py", ""},
		{"another label", first, files{shop + "0002_a.py": after("store", "0001_initial")}, files{shop + "0003_b.py": after("store", "0002_a")}, "", ""},
		{"another label forks", first, files{shop + "0002_a.py": after("store", "0001_initial")}, files{shop + "0002_b.py": after("store", "0001_initial")}, `("store", "0002_a")`, ""},
		{"a squash", first, money, files{shop + "0001_squashed.py": django(`replaces = [(b"shop", b"0001_initial")]`)}, "", ""},
		{"run_before", first, money, files{shop + "0002_tax.py": django("dependencies = [['shop', '0001_initial']]\n    run_before = [('shop', '0002_money')]")}, "", ""},
		{"computed", first, money, files{shop + "0002_tax.py": django("dependencies = parents()")}, "", "0002_tax.py"},
		{"appended", first, money, files{shop + "0002_tax.py": django("dependencies = []\n    if x:\n        dependencies.append(y)")}, "", "0002_tax.py"},
		{"computed in the base", first, files{shop + "0002_a.py": django("dependencies = [(APP, '0001_initial')]")}, files{shop + "0003_b.py": after("shop", "0002_a")}, "", "0002_a.py"},
		{"one path", first, money, files{shop + "0002_money.py": after("shop", "0001_initial") + "# ours\n"}, "Both sides add", ""},
		{"Alembic forks", root, b, files{versions + "c.py": revision("c", "'a'")}, `b.py|c.py" to "b"|alembic merge b c`, ""},
		{"as Windows saves it", root, b, files{versions + "c.py": "\ufeff" + strings.ReplaceAll(revision("c", "\\\n  u'a'"), "\n", "\r\n")}, "c.py", ""},
		{"in a folder by year", root, b, files{versions + "2024/c.py": revision("c", "'a'")}, "2024/c.py", ""},
		{"beside a helper", root, b, files{versions + "c.py": revision("c", "'a'"), versions + "util.py": "x = 1"}, "c.py", "util.py"},
		{"Alembic follows", root, b, files{versions + "c.py": revision("c", "'b'")}, "", ""},
		{"Alembic merges", root, b, files{versions + "c.py": revision("c", "'a'"), versions + "m.py": revision("m", "(\n 'b',\n 'c')")}, "", ""},
		{"one id", root, b, files{versions + "c.py": revision("b", "'a'")}, `both have the revision "b"`, ""},
		{"two roots", nil, root, files{versions + "c.py": revision("c", "None")}, "two heads", ""},
		{"a branch on purpose", root, b, files{versions + "c.py": revision("c", "None") + "branch_labels = ('audit',)\n"}, "", ""},
		{"two heads already", root, files{versions + "b.py": revision("b", "'a'"), versions + "c.py": revision("c", "'a'")}, files{versions + "d.py": revision("d", "'c'")}, "", ""},
		{"they move what we reword", files{versions + "a.py": revision("a", "None"), versions + "c.py": revision("c", "'a'")},
			files{versions + "b.py": revision("b", "'a'"), versions + "c.py": revision("c", "'b'")}, files{versions + "c.py": revision("c", "'a'") + "# why\n"}, "", ""},
		{"an id that is computed", root, files{versions + "b.py": "revision = ID\ndown_revision = 'a'"}, files{versions + "c.py": revision("c", "'b'")}, "", "b.py"},
		{"no version", nil, nil, files{"migrations/new.sql": ""}, "", "new.sql"},
		{"Knex", nil, files{"migrations/002_a.js": ""}, files{"migrations/002_b.js": "exports.up = function(knex) {}"}, "knex migrate:make", ""},
		{"dbmate", nil, files{"migrations/2_a.sql": ""}, files{"migrations/2_b.sql": "-- migrate:up"}, "dbmate new", ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			report := merging(t, c.start, c.theirs, c.ours)
			verdict(t, report, c.want)
			if named := slices.ContainsFunc(report.Unclear, func(f string) bool { return filepath.Base(f) == c.unclear }); named != (c.unclear != "") || len(report.Unclear) > 1 {
				t.Errorf("not understood: %q, want %q", report.Unclear, c.unclear)
			}
		})
	}
}

func TestAProjectBelowTheRepositorysRootChecksItsListedFolder(t *testing.T) {
	repo := newRepo(t)
	in("api/sch[e]ma", "1_a.sql").commit(t, repo)
	in("api/sch[e]ma", "2_b.sql").commit(t, repo)
	repo.Git("switch", "--quiet", "--detach", "main~")
	in("api/sch[e]ma", "2_c.sql").commit(t, repo)
	for _, tip := range []string{"", "HEAD"} {
		report, err := Repo{Root: filepath.Join(repo.Dir, "api"), Folders: Folders{"sch[e]ma"}}.Check(t.Context(), Merge{Base: "main", Tip: tip})
		if err != nil {
			t.Fatal(err)
		}
		verdict(t, report, `"sch[e]ma/2_c.sql" and "sch[e]ma/2_b.sql"`)
	}
}

func FuzzNoFileCausesAPanic(f *testing.F) {
	f.Add("migrations/V1_2__a.sql", after("shop", "0001_initial"))
	f.Add("2024-01-05T1/up.sql", revision("a", "('b',\n'c"))
	f.Add("V__.py", "class Migration(x):\n replaces = ['a']\n dependencies = '\\")
	f.Fuzz(func(t *testing.T, name, source string) {
		if n := Parse(name); n.IsMigration() && !strings.HasPrefix(name, n.Path) {
			t.Errorf("%q is not in %q", name, n.Path)
		}
		if found := forks("a/migrations", nil, []*node{{script: readScript(source), path: "a.py", own: true}}); found != nil {
			t.Errorf("one file conflicts with itself: %v", found)
		}
	})
}

func TestMigrationsThatCollideHaveOneSlot(t *testing.T) {
	repo := Repo{Root: t.TempDir()}
	files{
		"shop/migrations/0001_initial.py": after("shop"), "shop/migrations/0002_a.py": after("shop", "0001_initial"),
		"shop/migrations/0003_b.py": django(`dependencies = [("users", "0009_z"), ("shop", "0002_a"), ("auth", "0001_initial")]`),
		"alembic/versions/c.py":     revision("c", "'a'"),
	}.write(t, repo.Root)
	for file, want := range map[string]string{
		"db/migrations/0042_a.up.sql": "number 42 in db/migrations", "db/migrations/0042_a.down.sql": "", "db/seeds/01_a.sql": "",
		"shop/migrations/0001_initial.py": "first in shop/migrations", "shop/migrations/0003_b.py": "after 0002_a in shop/migrations",
		"alembic/versions/c.py": "after a in alembic/versions", "alembic/versions/missing.py": "",
	} {
		if got := repo.Slot(t.Context(), file); got != want {
			t.Errorf("%s: got %q, want %q", file, got, want)
		}
	}
}

func TestAGraphIsReadWhateverGitsSettingsAndTheFoldersName(t *testing.T) {
	for _, dir := range []string{"alembic/versions", "a[p]p/alembic/versions"} {
		repo := newRepo(t)
		for _, setting := range []string{"grep.lineNumber", "grep.column", "grep.fullName", "grep.extendedRegexp", "submodule.recurse"} {
			repo.Git("config", setting, "true")
		}
		repo.Git("config", "color.ui", "always")
		files{dir + "/a.py": revision("a", "None"), dir + "/b é.py": "\ufeff" + revision("b", "'a'"), dir + "/empty.py": ""}.commit(t, repo)
		for parent, want := range map[string]string{"'b'": "", "'a'": "b é.py|two heads"} {
			files{dir + "/c.py": revision("c", parent)}.write(t, repo.Dir)
			report, err := Repo{Root: repo.Dir}.Check(t.Context(), Merge{Base: "main"})
			if verdict(t, report, want); err != nil || len(report.Unclear) > 0 {
				t.Errorf("%v, %v", report, err)
			}
		}
	}
}
