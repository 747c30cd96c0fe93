//go:build unix

package day

import (
	"slices"
	"strings"
	"time"
)

// A refusal is needless unless the oracle finds a cause for it in what another agent did.

type actKind int

const (
	plain actKind = iota
	writeMigration
	useDatabase
	useStaging
	push
	mergeBranch
	// haveMigration lasts from an agent's first write of one to the end of its task.
	haveMigration
)

type act struct {
	agent          string
	kind           actKind
	branch, column string
	began, ended   time.Time
	// idle is true of an act that changed no migration and no schema.
	idle bool
}

func (o *oracle) begin(a *agent, kind actKind) *act {
	if kind == writeMigration && a.migrating == nil {
		a.migrating = o.begin(a, haveMigration)
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	begun := &act{agent: a.name, kind: kind, branch: a.branch, column: a.task.column, began: time.Now(), idle: kind == push && a.migrating == nil}
	if kind != plain {
		o.acts = append(o.acts, begun)
	}
	return begun
}

func (o *oracle) finish(done *act, idle bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if done != nil {
		done.ended, done.idle = time.Now(), done.idle || idle
	}
}

// rival reports whether another agent was at something that matches, at or after a time.
func (o *oracle) rival(a *agent, since time.Time, matches func(*act) bool) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return slices.ContainsFunc(o.acts, func(other *act) bool {
		return other.agent != a.name && (other.ended.IsZero() || other.ended.After(since)) && matches(other)
	})
}

func (o *oracle) end(a *agent, done *act, r result) {
	changedSchema := strings.Contains(r.text, "Applying") || strings.Contains(r.text, "Dropped")
	o.finish(done, (done.kind == useDatabase && !changedSchema) || (done.kind == push && !r.ok))
	o.note(toolCall, "")
	switch {
	case !r.refused():
	case r.denied && instead.MatchString(r.text) && (done.kind == useDatabase || done.kind == useStaging):
		o.note(redirected, "")
	case r.says("FENCED"):
		o.judgeRefusal(o.isStale(a, done), a.last)
		if r.says("changes that you have not seen") && !o.rival(a, a.began, func(other *act) bool { return other.column == done.column }) {
			o.note(precaution, "")
		}
	case r.says("HELD") && o.isContended(a, done):
		o.note(madeToWait, "")
	default:
		o.note(needlessRefusal, a.last)
	}
}

func (o *oracle) judgeRefusal(hasCause bool, what string) {
	o.note(map[bool]finding{true: fairRefusal, false: needlessRefusal}[hasCause], what)
}

// isContended reports whether another was using the same thing during an act.
func (o *oracle) isContended(a *agent, mine *act) bool {
	return o.rival(a, mine.began, func(other *act) bool {
		switch {
		case other.kind == haveMigration:
			return mine.kind == writeMigration
		case mine.kind == push:
			return other.kind == push && other.branch == mine.branch
		}
		return other.kind == mine.kind
	})
}

func (o *oracle) isStale(a *agent, mine *act) bool {
	if mine.ended.Sub(mine.began) > ttl && mine.kind != writeMigration && o.isContended(a, mine) {
		// It was still for long enough to lose its lease, and another wanted that.
		return true
	}
	switch mine.kind {
	case useStaging:
		return o.isBehindStaging(a)
	case push:
		return o.wouldDropWork(a) || o.hasUnreadMigrations(a) || o.forksMain(a)
	case useDatabase:
		return o.hasUnreadMigrations(a) || o.lacksApplied(a, mine)
	default:
		return o.hasUnreadMigrations(a)
	}
}

// lacksApplied reports whether another has applied a migration that the agent's checkout lacks, since
// the last reset. Another's reset may have come after the refusal, so that one does not count.
func (o *oracle) lacksApplied(a *agent, mine *act) bool {
	resetSince := o.rival(a, mine.began, func(other *act) bool { return other.kind == useDatabase })
	for _, e := range slices.Backward(o.journal()) {
		if e.verb == "ended" && e.object == "reset_db" && e.detail == "0" && !resetSince {
			break
		}
		if e.verb == "applied" && e.agent != a.name && a.files(migrations+"/*"+e.object+".py") == nil {
			return true
		}
	}
	return false
}

func (o *oracle) isBehindStaging(a *agent) bool {
	for _, e := range slices.Backward(o.journal()) {
		if e.verb == "building" && e.agent != a.name {
			return !a.is("git merge-base --is-ancestor " + e.object + " HEAD")
		}
	}
	return false
}

// wouldDropWork reports whether the branch on the forge has a note that the agent's checkout lacks.
func (o *oracle) wouldDropWork(a *agent) bool {
	notes, there := o.remote.try("git ls-tree --name-only refs/heads/" + a.branch + " notes/")
	return there && slices.ContainsFunc(strings.Fields(notes), func(note string) bool { return a.files(note) == nil })
}

// hasUnreadMigrations reports whether an agent works on a migration, and another has
// changed one or the schema since the agent's task began or it last read the state.
func (o *oracle) hasUnreadMigrations(a *agent) bool {
	since := a.informed
	if since.IsZero() {
		since = a.began
	}
	return a.migrating != nil && o.rival(a, since, func(other *act) bool {
		return !other.idle && other.kind != useStaging && (other.kind != haveMigration || a.informed.IsZero())
	})
}

// forksMain reports whether the agent has a migration, and main has one that the agent lacks.
func (o *oracle) forksMain(a *agent) bool {
	onMain := strings.Fields(o.team.must(o.remote, "git ls-tree --name-only main "+migrations+"/"))
	return a.migrating != nil && slices.ContainsFunc(onMain, func(file string) bool { return a.files(file) == nil })
}
