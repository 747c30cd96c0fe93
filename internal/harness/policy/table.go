package policy

import (
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/tidwall/match"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/agent/project"
	"github.com/leasefence/leasefence/internal/harness/idle"
	"github.com/leasefence/leasefence/internal/harness/prompt"
	"github.com/leasefence/leasefence/internal/harness/shell"
)

// row says which commands and MCP tools need a lease. The project file's rows and the
// built-in one are alike. Which paths need one, the project itself knows.
type row struct {
	// resources are one, or else the project's databases, of which any will do.
	resources []project.Resource
	commands  []shell.Pattern
	tools     []string
	// except has the patterns of arguments with which a command changes nothing.
	except string
	// spared are other commands that change nothing.
	spared []shell.Pattern
	// tasks, unless empty, are the words for which the name of a task or a script is
	// worth a look inside. Every one is otherwise.
	tasks []string
}

// databaseCommands migrate, reset, drop, flush or seed a database.
var databaseCommands = []string{
	"prisma migrate dev|deploy|reset", "prisma db push|seed|execute", "drizzle-kit migrate|push|push:*",
	"knex migrate:latest|migrate:up|migrate:down|migrate:rollback|seed:run",
	"typeorm|typeorm-ts-node-* migration:run|migration:revert|schema:drop|schema:sync",
	"sequelize|sequelize-cli db:migrate*|db:seed*|db:drop",
	"mikro-orm migration:up|migration:down|migration:fresh|schema:fresh|schema:drop|seeder:run",
	"node-pg-migrate up|down|redo", "supabase db reset|push", "supabase migration up|down",
	"rails|rake * db:migrate*|db:rollback*|db:reset*|db:drop*|db:seed*|db:setup*|db:prepare|db:purge*|db:truncate_all",
	"rails|rake * db:schema:load*|db:structure:load|db:fixtures:load",
	"manage.py|django-admin|django migrate|flush|loaddata|reset_db|reset_schema",
	"alembic upgrade|downgrade|stamp", "flask db upgrade|downgrade|stamp",
	"artisan migrate|migrate:fresh|migrate:refresh|migrate:reset|migrate:rollback|db:seed|db:wipe", "phinx migrate|rollback|seed:run",
	"console doctrine:migrations:migrate|doctrine:database:drop|doctrine:schema:drop|doctrine:fixtures:load",
	"flyway * migrate|clean|undo", "liquibase update|update-count|rollback|rollback-count|drop-all|dropAll",
	"mvn|mvnw * flyway:migrate|flyway:clean|liquibase:update|liquibase:rollback|liquibase:dropAll",
	"gradle|gradlew * *flywayMigrate|*flywayClean",
	"goose * up|up-by-one|up-to|down|down-to|redo|reset", "migrate * up|down|drop|goto|force",
	"dbmate up|down|migrate|rollback|drop|load", "atlas migrate|schema apply|down|clean",
	"sqlx migrate run|revert", "sqlx database|db drop|reset|setup", "diesel migration|database run|revert|redo|reset|setup",
	"mix * ecto.migrate|ecto.rollback|ecto.reset|ecto.drop|ecto.setup|ecto.load|*/seeds.exs",
	"mix do * ecto.migrate,|ecto.rollback,|ecto.reset,|ecto.drop,|ecto.setup,|ecto.load,",
	"dotnet ef database update|drop", "dotnet-ef database update|drop",
}

// lookalikes match one of those, and change no database.
var lookalikes = []string{"goose|migrate * create", "rails|rake -T|-D"}

// databaseTasks are the usual names of tasks that do so.
const databaseTasks = "migrate|migrate?up|migrate?down|migrate?dev|migrate?deploy|migrate?reset|migrate?fresh|seed|" +
	"db?migrate|db?migrate?up|db?migrate?down|db?migrate?dev|db?migrate?deploy|db?rollback|db?push|" +
	"db?reset|db?drop|db?flush|db?seed|reset?db|resetdb|drop?db|flush?db|seed?db"

// clientCommands empty or drop the database with a name. Any other is nobody's concern.
func clientCommands(name string) []shell.Pattern {
	const client, drops = "psql|mysql|mariadb|sqlite3 * ", "*DROP?SCHEMA*|*DROP?TABLE*|*TRUNCATE?*"
	named, sql := strings.ReplaceAll(`@|*/@|*/@\?*`, "@", name), drops+"|"+strings.ToLower(drops)
	return patterns("dropdb "+name, "mysqladmin|mariadb-admin drop "+name, client+named+" * "+sql, client+sql+" * "+named,
		client+strings.ReplaceAll("*DROP?DATABASE*?@|*DROP?DATABASE*?@;*|*drop?database*?@|*drop?database*?@;*", "@", name))
}

// table returns a project's rows.
func table(p *project.Project) (rows []row) {
	database := row{
		except: "--sql|--plan|--check|--pretend|--tasks|db:migrate:status*",
		spared: patterns(lookalikes...),
		tasks:  strings.Fields("db database migrate migration migrations reset resetdb seed drop flush schema prisma"),
	}
	for _, r := range p.Resources {
		if len(r.Commands)+len(r.Tools) > 0 {
			rows = append(rows, row{resources: []project.Resource{r}, commands: patterns(r.Commands...), tools: r.Tools})
		}
		if r.Database == nil {
			continue
		}
		database.resources = append(database.resources, r)
		if address, err := url.Parse(p.Getenv(r.Database.URLEnv)); err == nil && len(address.Path) > 1 {
			database.commands = append(database.commands, clientCommands(path.Base(address.Path))...)
		}
	}
	if database.resources == nil {
		return rows
	}
	database.commands = slices.Concat(database.commands, patterns(databaseCommands...),
		patterns("make|just "+databaseTasks, "npm run "+databaseTasks))
	return append(rows, database)
}

func patterns(texts ...string) (all []shell.Pattern) {
	for _, text := range texts {
		all = append(all, shell.NewPattern(text))
	}
	return all
}

func (r row) builtIn() bool { return r.tasks != nil }

func (r row) matches(run shell.Run) bool {
	fits := func(p shell.Pattern) bool { return p.Matches(run) }
	return slices.ContainsFunc(r.commands, fits) && !slices.ContainsFunc(r.spared, fits) && (r.except == "" || !run.Has(r.except))
}

// follows reports whether a run's tasks or script are worth a look inside. One that only
// happens to migrate, as one for tests may, is left alone.
func (r row) follows(run shell.Run) bool {
	names, named := run.Names(), func(word string) bool { return slices.Contains(r.tasks, word) }
	return names != nil && r.commands != nil && (!r.builtIn() || slices.ContainsFunc(idle.Split(strings.Join(names, " ")), named))
}

// needs reports whether an MCP tool is one of the row's. Harnesses join the names of a
// server and its tool in their own ways, and some write "-" as "_".
func (r row) needs(t Tool) bool {
	plain := strings.NewReplacer("-", "_")
	return t.Name != "" && slices.ContainsFunc(r.tools, func(pattern string) bool {
		server, tool, joined := strings.Cut(strings.TrimPrefix(strings.ToLower(pattern), project.ToolPrefix), project.ToolJoint)
		if !joined {
			tool = "*"
		}
		if pattern = server + t.Joint + tool; t.Joint == "" {
			// With no server's name to go by, a pattern for all of its tools says nothing.
			pattern = tool
		}
		return strings.Trim(pattern, "*?") != "" && match.Match(plain.Replace(strings.ToLower(t.Name)), plain.Replace(pattern))
	})
}

// prefixes are what a command of the row must start with, one for each choice.
func (r row) prefixes() (all []string) {
	if !r.builtIn() {
		return []string{"leasefence run " + api.ShellQuote(r.resources[0].Name) + " -- "}
	}
	for _, resource := range r.resources {
		if prefix := "leasefence run --database=" + resource.Database.URLEnv + " -- "; !slices.Contains(all, prefix) {
			all = append(all, prefix)
		}
	}
	if len(all) == 1 {
		return []string{"leasefence run --database -- "}
	}
	return all
}

// words has one that each of the row's commands must contain, unless it is vague.
func (r row) words() (words []string, vague bool) {
	runners := strings.Fields(shell.TaskRunners)
	for _, p := range r.commands {
		for name := range strings.SplitSeq(p.Program(), "|") {
			if vague = vague || isVague(name); !vague && !slices.Contains(runners, name) {
				words = append(words, idle.Split(name)[0])
			}
		}
	}
	if words = append(words, r.tasks...); !r.builtIn() && r.commands != nil {
		words = slices.Concat(words, runners, strings.Fields(shell.Shells), []string{idle.Scripts})
	}
	return words, vague
}

// instructionsBudget keeps what an install adds to each request under 350 tokens.
const instructionsBudget = 660

// Instructions is the ownership rule, and the lines that a model must use in a project,
// so that it need not be denied to learn them.
func Instructions(p *project.Project) string {
	var lines, last []string
	for _, r := range table(p) {
		if r.builtIn() {
			last = append(last, "`"+r.prefixes()[0]+"COMMAND` to migrate, reset or seed")
			continue
		}
		for _, command := range r.resources[0].Commands {
			lines = append(lines, "`"+r.prefixes()[0]+strings.TrimRight(command, "* ")+"`")
		}
	}
	if len(lines)+len(last) == 0 {
		return prompt.Rule
	}
	text := func(lines ...[]string) string {
		return prompt.Rule + " Always use " + api.Printable(strings.Join(slices.Concat(lines...), ", ")) + "."
	}
	var more []string
	for len(lines) > 0 && len(text(lines, more, last)) > instructionsBudget {
		lines, more = lines[:len(lines)-1], []string{"`leasefence run NAME --` for all `commands` in " + project.FileName}
	}
	return text(lines, more, last)
}
