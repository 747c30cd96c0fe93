package conflict

import (
	"cmp"
	"path"
	"slices"
	"strings"
)

// role is what a file's name says about it.
type role int

// The roles from numbered on are those of migrations.
const (
	// aside is no migration of its own: a README, a down script, a repeatable script.
	aside role = iota
	// unnumbered is code that has no version in its name.
	unnumbered
	// numbered is known to its tool by the number, so that two cannot share one.
	numbered
	// sorted is known to its tool by its whole name, and the number only gives the order.
	sorted
	// linked is Python, where a migration names its parents.
	linked
)

// languages are the roles of the files that start with a number.
var languages = map[string]role{
	".sql": numbered, ".go": numbered, ".rb": numbered, ".exs": numbered, ".cql": numbered,
	".java": numbered, ".kt": numbered, ".py": linked,
	".js": sorted, ".cjs": sorted, ".mjs": sorted, ".ts": sorted, ".cts": sorted, ".mts": sorted,
	".php": sorted, ".cs": sorted,
}

// Name is what a path says about a migration.
type Name struct {
	// Path is the file's, or the folder's for a tool that gives each migration one.
	Path string
	kind role
	// dir holds the sequence or the graph.
	dir string
	// version is as it is written, and number the same for every spelling of it.
	version, number string
	// title is what the files of one migration have in common after the version.
	title  string
	flyway bool
}

// Parse reads the path of a file in a folder of migrations.
func Parse(file string) Name {
	dir, base := path.Split(file)
	n := Name{Path: file, dir: strings.TrimSuffix(dir, "/")}
	ext := path.Ext(base)
	stem, kind := base[:len(base)-len(ext)], languages[strings.ToLower(ext)]
	switch {
	case kind == aside || isAside(stem, kind) || strings.HasSuffix(base, "_test.go"):
	case kind == linked:
		n.read(stem, numbered)
		n.kind = linked
		// Alembic may keep one graph in several folders below versions.
		if at := strings.Index("/"+dir, "/versions/"); at >= 0 {
			n.dir = dir[:at+len("versions")]
		}
	case n.read(stem, kind):
		if ext == ".go" {
			n.title += ext
		}
	case stem == "migration" && n.read(path.Base(dir), sorted), stem == "up" && n.read(path.Base(dir), numbered):
		n.Path, n.dir = n.dir, path.Dir(n.dir)
	default:
		n.kind = unnumbered
	}
	return n
}

func isAside(stem string, kind role) bool {
	if stem == "" || strings.ContainsRune("._~", rune(stem[0])) || stem == "down" {
		return true
	}
	if kind == linked {
		return stem == "env"
	}
	// Flyway's repeatable, undo and baseline scripts stand beside the versions.
	if prefix, _, found := strings.Cut(stem, "__"); found && strings.ContainsRune("RUB", rune(stem[0])) {
		return strings.Trim(prefix[1:], digits+"._") == ""
	}
	for _, qualifiers, more := strings.Cut(stem, "."); more; {
		var word string
		word, qualifiers, more = strings.Cut(qualifiers, ".")
		if slices.Contains([]string{"down", "undo", "rollback", "test", "spec", "d"}, strings.ToLower(word)) {
			return true
		}
	}
	return false
}

const digits = "0123456789"

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

// read takes the version from the start of a name, and reports whether it has one.
func (n *Name) read(stem string, kind role) bool {
	joiners := "."
	switch {
	case stem[0] == 'V' && strings.Contains(stem, "__"):
		n.flyway, stem, joiners, kind = true, stem[1:], "._", numbered
	case kind == sorted || isDated(stem):
		joiners = "._-T"
	}
	end := versionEnd(stem, joiners)
	if end == 0 {
		return false
	}
	n.kind, n.version, n.number = kind, stem[:end], normal(stem[:end])
	n.title, _, _ = strings.Cut(strings.TrimLeft(stem[end:], "_-. "), ".")
	if isDated(stem) && !n.flyway {
		// No tool that goes by numbers could tell one year's migrations apart.
		n.kind = sorted
	}
	return true
}

// isDated reports whether a name starts like 2024-01-05 or 2024_01_05.
func isDated(stem string) bool {
	return len(stem) >= 10 && strings.HasPrefix(stem, "20") && !isDigit(stem[4]) && stem[4] == stem[7] &&
		strings.Trim(stem[2:4]+stem[5:7]+stem[8:10], digits) == ""
}

// versionEnd returns the length of the groups of digits that start a name. In 2_2fa, that is one.
func versionEnd(stem, joiners string) (end int) {
	for at := 0; at < len(stem) && isDigit(stem[at]); at++ {
		for at < len(stem) && isDigit(stem[at]) {
			at++
		}
		if at == len(stem) || strings.IndexByte("_-. ", stem[at]) >= 0 {
			end = at
		}
		if at == len(stem) || strings.IndexByte(joiners, stem[at]) < 0 {
			break
		}
	}
	return end
}

// normal drops the zeros that do not count, so that 01_0 is 1.
func normal(version string) string {
	if !strings.ContainsAny(version, "._-T") {
		return cmp.Or(strings.TrimLeft(version, "0"), "0")
	}
	groups := strings.FieldsFunc(version, func(r rune) bool { return !isDigit(byte(r)) })
	for i := range groups {
		groups[i] = normal(groups[i])
	}
	for len(groups) > 1 && groups[len(groups)-1] == "0" {
		groups = groups[:len(groups)-1]
	}
	return strings.Join(groups, ".")
}

// IsMigration reports whether the name is a migration's, as far as a name can tell.
func (n Name) IsMigration() bool { return n.kind >= numbered }

// isDay reports whether the version is only a date, which a day's migrations share by design.
func (n Name) isDay() bool {
	return n.kind == sorted && strings.HasPrefix(n.version, "20") && (len(n.version) == 8 || len(n.version) == 10 && isDated(n.version))
}

// same reports whether two files are parts of one migration, as 2_a-up.sql and 2_a-down.sql are.
func (n Name) same(other Name) bool {
	bare := func(title string) string {
		for _, end := range []string{"up", "down", "do", "undo", "rollback"} {
			if rest, found := strings.CutSuffix(title, end); found && (rest == "" || strings.ContainsAny(rest[len(rest)-1:], "_-")) {
				return strings.TrimRight(rest, "_-")
			}
		}
		return title
	}
	return n.dir == other.dir && n.version == other.version && bare(n.title) == bare(other.title)
}

// Collides reports whether two migrations conflict if neither's author had the other. Two
// in one graph do whatever their names, since neither can come after the other.
func (n Name) Collides(other Name) bool {
	if n.dir != other.dir || !n.IsMigration() || !other.IsMigration() {
		return false
	}
	if n.kind == linked || other.kind == linked {
		return n.kind == other.kind
	}
	return n.number == other.number && !n.isDay()
}
