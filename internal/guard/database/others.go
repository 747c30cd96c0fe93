package database

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/guard/database/catalog"
	"github.com/leasefence/leasefence/internal/migration"
)

// No lease is held between two commands, so a shared database can have migrations that
// only another's checkout has. This file is what a run does about those.

// maxNamed bounds the versions in one message.
const maxNamed = 3

// isOwn takes in the work tree, which each new session of a lone agent has under another name.
func (w *watch) isOwn(holder string, work api.Work) bool {
	return holder == w.job.Fence.Holder || work.Tree != "" && work.Tree == w.job.Work.Tree
}

func (w *watch) isOthers(v catalog.Version) bool { return v.Holder != "" && !w.isOwn(v.Holder, v.Work) }

// review compares the database with the checkout. It returns the warnings, and those for a command that fails.
func (w *watch) review(ctx context.Context, writes []api.Event) (before, failed []string, refusal error) {
	all := slices.Concat(w.before.Versions, w.before.Records)
	attribute(all, writes)
	// Of the built-in migrate's records only others' matter here, and a lone agent's folder need not be listed for its own.
	all = append(all[:len(w.before.Versions)], slices.DeleteFunc(all[len(w.before.Versions):], func(v catalog.Version) bool { return !w.isOthers(v) })...)
	// An empty folder may only mean that the tool keeps its files elsewhere.
	anyFile := catalog.Match(all, w.dirs())
	for _, v := range all {
		if v.Missing = v.Missing && (anyFile || v.Work.Files != nil); w.isOthers(v) {
			w.others = append(w.others, v)
		}
	}
	versions, undone := all[:len(w.before.Versions)], w.undone(writes)
	if !slices.ContainsFunc(versions, func(v catalog.Version) bool { return v.Missing }) {
		return undone, nil, nil
	}
	// Every run comes here, so the long history of leases is left until there is something to explain.
	w.describe(ctx, versions, nil)
	skipped, refusal := w.skipped(versions)
	before, failed = w.ahead(versions)
	return slices.Concat(undone, before, skipped), slices.Concat(failed, skipped), refusal
}

// skipped is FENCED if the tool would pass over a migration and report success. On the branch
// that it was applied from, the holder's own is more likely renamed and edited, and gets a warning.
func (w *watch) skipped(versions []catalog.Version) (warnings []string, _ error) {
	for _, v := range slices.Backward(versions) {
		if v.Skipped() == "" || len(warnings) == maxNamed {
			continue
		}
		fact := fmt.Sprintf("the database %s has the version %.100q (%s), but %s.", w.Address, v.Name(), v.Whose(), v.Skipped())
		const advice = "Read that migration, and renumber yours if it is still needed, or use a database of your own."
		if !w.job.TakeOver && !w.job.Fence.Shared && (!w.isOwn(v.Holder, v.Work) || v.Branch != w.job.Work.Branch) {
			return nil, api.Refuse(w.refusal(api.ReasonConflict, v), "the command did not start, because "+fact,
				"A retry is refused too. "+advice+" To roll it back or to reset the database, add --take-over to `leasefence run`.")
		}
		warnings = append(warnings, fact+" "+advice+" If the applied one is yours, roll it back under its old name first.")
	}
	return warnings, nil
}

func (w *watch) refusal(reason api.Reason, v catalog.Version) api.Refusal {
	return api.Refusal{Reason: reason, Resource: w.Resource.Name, CurrentHolder: v.Holder, CurrentToken: v.Token}
}

// ahead explains the versions that the checkout lacks, for which a tool has only words of its own. Old files
// may have been squashed away, so one that is not the newest in its table is named only if the command fails.
func (w *watch) ahead(versions []catalog.Version) (before, failed []string) {
	var lacked []catalog.Version
	newest := false
	for i, v := range versions {
		if last := i == len(versions)-1 || versions[i+1].Table != v.Table; v.Missing && v.Local == "" && (v.Holder != "" || last) {
			newest, lacked = newest || last, append(lacked, v)
		}
	}
	if lacked == nil {
		return nil, nil
	}
	names, advice := explain(lacked)
	if slices.ContainsFunc(lacked, func(v catalog.Version) bool { return !w.isOwn(v.Holder, v.Work) }) {
		advice = "Do not reset the database or edit its version table: that undoes another's work. " + advice
	}
	failed = []string{fmt.Sprintf("the database %s is ahead of this checkout, which has no file for the applied version %s. %s", w.Address, names, advice)}
	if newest {
		return failed, failed
	}
	return nil, failed
}

// explain names the newest of some versions that the checkout lacks, and the ways on.
func explain(lacked []catalog.Version) (names, advice string) {
	var facts []string
	for _, v := range slices.Backward(lacked[max(0, len(lacked)-maxNamed):]) {
		facts = append(facts, fmt.Sprintf("%.100q (%s)", v.Name(), v.Whose()))
	}
	merge := "the branch that has it"
	if branch := lacked[len(lacked)-1].Branch; branch != "" {
		merge = fmt.Sprintf("%.100q", branch)
	}
	return strings.Join(facts, ", or "), "Merge " + merge + ", or wait until it is merged and pull, or use a database of your own."
}

// resets returns the check of each request, which refuses a reset that would undo another's
// migration with no file here to apply it again. With none of those it reads no SQL.
func (w *watch) resets() func(database, sql string) error {
	stakes := slices.DeleteFunc(slices.Clone(w.others), func(v catalog.Version) bool { return !v.Missing })
	if len(stakes) == 0 || w.job.TakeOver {
		return func(string, string) error { return nil }
	}
	anywhere, inside := w.resetPatterns(stakes)
	names, advice := explain(stakes)
	return func(database, sql string) error {
		if !strings.Contains(sql, "drop") && !strings.Contains(sql, "truncate") && !strings.Contains(sql, "delete") {
			return nil
		}
		for _, statement := range migration.Request(sql, w.Dialect) {
			if anywhere.MatchString(statement.Text) || cmp.Or(database, w.Login.Database) == w.Login.Database && inside.MatchString(statement.Text) {
				return api.Refuse(w.refusal(api.ReasonChanged, stakes[len(stakes)-1]), fmt.Sprintf("the command was stopped before it reset the "+
					"database %s, because that would undo another's work: this checkout has no file for the applied version %s.", w.Address, names),
					"A retry is refused too. "+advice+" Only if that work may be dropped, add --take-over to `leasefence run`: its author is then told.")
			}
		}
		return nil
	}
}

// resetPatterns match the statements that drop the database, and those in it that drop
// or empty the tables which record some versions, or drop whatever a loop finds. A tool that
// loads a schema, as Rails does, forces out each table in a form that its migrations do not use.
func (w *watch) resetPatterns(versions []catalog.Version) (anywhere, inside *regexp.Regexp) {
	const quote, ifExists = "[\"`]?", `\s+(if\s+exists\s+)?`
	oneOf := func(names ...string) string {
		for i, name := range names {
			names[i] = regexp.QuoteMeta(strings.ToLower(strings.Trim(name, "\"`")))
		}
		return quote + "(" + strings.Join(slices.Compact(names), "|") + ")" + quote
	}
	var schemas, tables []string
	for _, v := range versions {
		parts := strings.Split(v.Table, ".")
		schemas, tables = append(schemas, parts[0]), append(tables, parts[len(parts)-1])
	}
	table, database := oneOf(tables...), "database"
	if w.Dialect == migration.MySQL {
		database = "(database|schema)"
	}
	return regexp.MustCompile(`^(/\*!\d*\s*)?drop\s+` + database + ifExists + oneOf(w.Login.Database) + `([\s*]|$)`),
		regexp.MustCompile(`(?s)^(do\b.*\b)?(drop\s+owned\b` +
			`|drop\s+schema([^;]*[\s,])` + oneOf(append(schemas, "public")...) + `([\s,;']|$)` +
			`|(drop\s+table|truncate)([^;]*[\s,.])` + table + `([\s,;']|$)` +
			"|drop table if exists [\"`]\\S+ cascade$" +
			`|delete\s+from\s+(\S+\.)?` + table + `$` +
			`|drop\s+(table|schema)` + ifExists + `(\S*%[is]|(\S+\.)?"?'))`)
}

// dropped returns the versions of others that a command has undone. Where a tool keeps only
// its newest, one that was replaced counts only if the checkout could not have built on it.
func (w *watch) dropped(now []catalog.Version, applied []string) (names []string) {
	tags := map[string]string{}
	for _, v := range now {
		tags[v.Recorded] = v.Tag
	}
	for _, v := range w.others {
		if tag, there := tags[v.Recorded]; v.Missing && tag != v.Tag || !there && applied == nil {
			names = append(names, v.Recorded)
		}
	}
	return names
}

// undone tells of what others dropped that the holder had applied from this branch, until it next writes.
func (w *watch) undone(writes []api.Event) (warnings []string) {
	mine := map[string]bool{}
	for _, e := range writes {
		own := w.isOwn(e.Holder, e.Work)
		if lost := slices.DeleteFunc(slices.Clone(e.Work.Dropped), func(name string) bool { return !mine[name] }); own {
			warnings = nil
		} else if len(lost) > 0 {
			warnings = append(warnings, fmt.Sprintf("%.100q%s has undone the version %s, which you had applied to the database %s. "+
				"Its tables, columns and rows may be gone: apply it again, or use a database of your own",
				e.Holder, e.Work.Where(), catalog.Listed(lost), w.Address))
		}
		for _, version := range e.Work.Versions {
			name, _, _ := strings.Cut(version, fromFile)
			mine[name] = own && e.Work.Branch == w.job.Work.Branch
		}
	}
	return warnings
}
