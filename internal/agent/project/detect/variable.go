package detect

import (
	"cmp"
	"context"
	"io"
	"maps"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/leasefence/leasefence/internal/agent/project"
	"github.com/leasefence/leasefence/internal/text"
)

const (
	usualVariable = "DATABASE_URL"
	// maxConfigBytes is far more than any file of settings has.
	maxConfigBytes = 1 << 20

	name = `([A-Z][A-Z0-9_]*)`
	// read is how code and templates get a variable.
	read = `(?:(?i:env\w*|config)(?:\.\w+!?)?\s*[(\[]\s*['"]|env\.|\$\$?[({]?(?:env\.)?)`
	// urlName is a name that says by itself what it holds.
	urlName = `((?:[A-Z0-9]+_)*(?:DATABASE|DB|POSTGRES(?:QL)?|PG|MYSQL|MARIADB|SQL|SQLALCHEMY|DATASOURCE|JDBC|FLYWAY|GOOSE)` +
		`(?:_[A-Z0-9]+)*_(?:URL|URI|DSN|DBSTRING|CONNECTION_STRING)(?:_[A-Z0-9]+)*)\b`
	// otherUse marks a variable for some other database than the one that developers migrate.
	otherUse = `(^|_)(TEST(ING)?|E2E|SHADOW|REPLICA|READ(ONLY)?|REDIS|MONGO(DB)?|CACHE|QUEUE|CABLE|PUBLIC|PROD(UCTION)?|STAGING)(_|$)`
	// otherSection is such a database's part of a YAML file, and otherFile a file of settings for one.
	otherSection = `(?m)^(production|staging|test):.*(\n([ \t].*|\r)?)*`
	otherFile    = `test|(^|[._-])(prod(uction)?|staging)([._-]|$)`
)

// sources are the files that may name the variable, the surest first. Each pattern has the name as
// its group, or else stands for the usual one. A source with a language serves only such migrations.
var sources = []struct {
	language, file string
	patterns       []string
}{
	// Prisma migrates over the direct URL, where there is one.
	{".sql", `\.prisma$|prisma\.config\.\w+$`, []string{`directUrl\s*[=:].*?` + read + name, `\burl\s*[=:].*?` + read + name, read + urlName}},
	{"", `(drizzle\.config|knexfile|ormconfig|data-?source)\.\w+$|(^|/)(database\.yml|database\.php|dbconfig\.yml|atlas\.hcl|flyway\.(conf|toml))$`,
		[]string{`\b(?:url|connection|connectionString|datasource)['"]?\s*[=:].*?` + read + urlName, `(?m)\b(?:url|connection|connectionString)\s*[=:]\s*['"]?(?:<%=\s*|process\.)?` + read + name, read + urlName}},
	{".py", `(^|/)env\.py$`, []string{read + urlName}},
	{".py", `settings[^/]*(/\w+)?\.py$|(^|/)config\.py$`, []string{
		`(?:\.db(?:_url)?\(|dj_database_url\.config\((?:env=)?)\s*['"]` + name, read + urlName,
		`\.db(?:_url)?\(|dj_database_url\.config\(`, `(?im)^\s+` + urlName + `\s*:\s*\w`,
	}},
	{".exs", `config/\w+\.exs$`, []string{read + urlName}},
	{"", `application[^/]*\.(properties|ya?ml)$|(^|/)(pom\.xml|build\.gradle(\.kts)?)$`, []string{
		`(?:datasource|flyway)(?:\.|:\s+)(?:jdbc\.)?url\s*[=:]\s*['"]?` + read + name, read + name + `:jdbc:`, read + urlName,
	}},
	{"", `(?i)(^|/)(makefile|justfile|taskfile\.ya?ml|package\.json)$`, []string{
		`dbmate.* (?:-e|--env)[ =]['"]?` + name, `(?:migrat|goose|supabase|flyway|atlas).*?` + read + urlName,
	}},
	{"", `(^|/)(\.env|env\.)[^/]*$|compose[^/]*\.ya?ml$`, []string{
		`\b(GOOSE_DBSTRING|FLYWAY_URL)\s*[=:]`, `\b(DATABASE_URL)\s*[=:]`, `\b` + urlName + `\s*[=:]`,
		`\b` + name + `\s*[=:]\s*['"]?(?:jdbc:)?(?:postgres|mysql|mariadb)[\w+]*://`,
	}},
}

// sourceWords has one that is in the path of each source, which spares most files their patterns.
var sourceWords = strings.Fields("prisma config file data env settings atlas flyway application pom.xml gradle package.json compose")

// manifests mark the root of one program among several in a repository.
var manifests = []string{
	"package.json", "pyproject.toml", "manage.py", "Gemfile", "go.mod", "pom.xml", "build.gradle", "build.gradle.kts",
	"mix.exs", "composer.json", "Cargo.toml",
}

// mention is a variable that a file names.
type mention struct {
	variable, file, language string
	// home is the program that the file belongs to, with a slash at its end unless it is the root.
	home string
	rank int
}

// Databases returns the folders of migrations under root, each with the variable that the
// project's own files name for its database. It runs none of them, and keeps no value.
func Databases(ctx context.Context, root string) (found []project.Migrations) {
	files := files(ctx, root)
	folders := foldersOf(files)
	if len(folders) == 0 {
		return nil
	}
	// Git does not list .env.
	for folder := range folders {
		for dir := folder; dir != "."; {
			dir = path.Dir(dir)
			files = append(files, path.Join(dir, ".env"))
		}
	}
	all := mentions(root, files)
	for _, folder := range slices.Sorted(maps.Keys(folders)) {
		near := slices.DeleteFunc(slices.Clone(all), func(m mention) bool {
			return !strings.HasPrefix(folder, m.home) || m.language != "" && m.language != path.Ext(folders[folder])
		})
		m := guess(folder, folders[folder])
		if len(near) > 0 && !isFurtherDatabase(folder) {
			best := slices.MinFunc(near, func(a, b mention) int {
				return cmp.Or(len(b.home)-len(a.home), a.rank-b.rank, shared(b.file, folder)-shared(a.file, folder))
			})
			m = project.Migrations{Folder: folder, URLEnv: best.variable, NamedIn: best.file}
		}
		found = append(found, m)
	}
	return found
}

// shared counts the folders that two paths start with.
func shared(a, b string) (n int) {
	for as, bs := strings.Split(a, "/"), strings.Split(b, "/"); n < min(len(as), len(bs)) && as[n] == bs[n]; {
		n++
	}
	return n
}

func mentions(root string, files []string) (found []mention) {
	homes := map[string]bool{"": true}
	for _, file := range files {
		if dir, name := path.Split(file); slices.Contains(manifests, name) {
			homes[dir] = true
		}
	}
	files = slices.DeleteFunc(files, func(file string) bool {
		file = strings.ToLower(file)
		return !slices.ContainsFunc(sourceWords, func(word string) bool { return strings.Contains(file, word) })
	})
	files = slices.Compact(slices.Sorted(slices.Values(files)))
	otherUse, otherFile := regexp.MustCompile(otherUse), regexp.MustCompile(otherFile)
	for rank, source := range sources {
		isSource := regexp.MustCompile(source.file)
		for _, file := range files {
			if !isSource.MatchString(file) || isForeign(file) || otherFile.MatchString(path.Base(file)) {
				continue
			}
			home, _ := path.Split(file)
			for !homes[home] {
				home, _ = path.Split(strings.TrimSuffix(home, "/"))
			}
			if variable := firstVariable(code(filepath.Join(root, file)), source.patterns, otherUse); variable != "" {
				found = append(found, mention{variable, file, source.language, home, rank})
			}
		}
	}
	return found
}

func firstVariable(code string, patterns []string, unwanted *regexp.Regexp) string {
	for _, pattern := range patterns {
		for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(code, -1) {
			if variable := strings.ToUpper(append(match, usualVariable)[1]); !unwanted.MatchString(variable) {
				return variable
			}
		}
	}
	return ""
}

// code returns a file without its comments and the sections for other databases, or nothing if it is no regular file.
func code(path string) string {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return ""
	}
	file, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer func() { _ = file.Close() }()
	data, _ := io.ReadAll(io.LimitReader(text.Reader(file), maxConfigBytes))
	code := regexp.MustCompile(`(?m)^\s*(#|//)[^\r\n]*`).ReplaceAllString(string(data), "")
	if strings.HasSuffix(path, ".yml") {
		return regexp.MustCompile(otherSection).ReplaceAllString(code, "")
	}
	return code
}

// isFurtherDatabase reports whether a folder is that of one of a Rails app's other databases.
func isFurtherDatabase(folder string) bool {
	return strings.HasSuffix(folder, "_migrate") && path.Base(folder) != "post_migrate"
}

// guess is for a folder whose variable no file names. Sample is one of its migrations.
func guess(folder, sample string) project.Migrations {
	m := project.Migrations{Folder: folder, URLEnv: usualVariable}
	how := "and have your tool read it"
	switch base := path.Base(sample); {
	case path.Ext(base) == ".rb":
		how = "but first give `test:` in config/database.yml a url of its own, such as `url: postgres:///app_test`. " +
			"Otherwise Rails takes the variable for its tests too, and they empty this database"
		if isFurtherDatabase(folder) {
			database := regexp.MustCompile(`\W`).ReplaceAllString(strings.TrimSuffix(path.Base(folder), "migrate"), "_")
			m.URLEnv = strings.TrimLeft(strings.ToUpper(database), "0123456789") + usualVariable
		}
	case base[0] == 'V' && strings.Contains(base, "__"):
		m.URLEnv, how = "FLYWAY_URL", "as jdbc:postgresql://HOST/NAME?user=USER&password=PASSWORD, which Flyway reads (Spring Boot reads SPRING_DATASOURCE_URL)"
	case strings.Contains(sample, "versions/") && path.Ext(base) == ".py":
		how = `and in env.py write: config.set_main_option("sqlalchemy.url", os.environ["DATABASE_URL"].replace("%", "%%"))`
	case path.Ext(base) == ".py":
		how = `and in Django's settings write: DATABASES = {"default": dj_database_url.config()}`
	case strings.HasSuffix(folder, "supabase/migrations"):
		how = "which `supabase status` prints, and migrate with: sh -c 'supabase db push --db-url \"$DATABASE_URL\"'"
	}
	m.Advice = "Set that to the URL, " + how + ". If another variable has the URL, write its name as url_env in " + project.FileName + "."
	return m
}
