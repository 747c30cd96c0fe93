package conflict

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strings"
)

// node is a Python file in a graph of migrations. It is own if the merge brings it or moves it.
type node struct {
	script
	path string
	own  bool
}

// id is what other migrations call it.
func (n *node) id() string {
	if n.alembic {
		return n.revision
	}
	return strings.TrimSuffix(path.Base(n.path), ".py")
}

// graph has each migration's parents by id. Those that a squashed one replaces are left out.
type graph struct {
	nodes   map[string]*node
	parents map[string][]string
}

// appLabel returns what Django calls the app. Settings can make that any word, so it is the
// label whose dependencies fit the folder best, and the name of the app's folder in a tie.
func appLabel(dir string, nodes []*node) string {
	if !slices.ContainsFunc(nodes, func(n *node) bool { return n.django }) {
		return ""
	}
	known, score := make(map[string]bool, len(nodes)), map[string]int{}
	for _, n := range nodes {
		known[n.id()] = true
		for pair := range slices.Chunk(n.replaces, 2) {
			known[pair[len(pair)-1]] = true
			score[pair[0]]++
		}
	}
	for _, n := range nodes {
		if !n.django || n.unclear {
			continue
		}
		for pair := range slices.Chunk(n.parents, 2) {
			if known[pair[1]] && pair[1] != n.id() {
				score[pair[0]]++
			} else {
				score[pair[0]]--
			}
		}
	}
	best := path.Base(path.Dir(dir))
	for _, label := range slices.Sorted(maps.Keys(score)) {
		if score[label] > max(score[best], 0) {
			best = label
		}
	}
	return best
}

// ids returns those of a script's references that are to migrations of this graph.
func (n *node) ids(references []string, app string) (ids []string) {
	switch {
	case n.unclear:
		return nil
	case n.alembic:
		return references
	}
	for pair := range slices.Chunk(references, 2) {
		if pair[0] == app && !strings.HasPrefix(pair[1], "__") {
			ids = append(ids, pair[1])
		}
	}
	return ids
}

func newGraph(nodes []*node, app string) graph {
	g := graph{nodes: make(map[string]*node, len(nodes)), parents: make(map[string][]string, len(nodes))}
	squashed := map[string]string{}
	for _, n := range nodes {
		for _, id := range n.ids(n.replaces, app) {
			squashed[id] = cmp.Or(squashed[id], n.id())
		}
	}
	current := func(id string) string {
		// A squashed migration may be squashed again. The bound ends a ring.
		for range len(squashed) {
			if squashed[id] == "" {
				break
			}
			id = squashed[id]
		}
		return id
	}
	link := func(child, parent string) {
		if child, parent = current(child), current(parent); child != parent {
			g.parents[child] = append(g.parents[child], parent)
		}
	}
	for _, n := range nodes {
		id := n.id()
		if (n.django || n.alembic) && squashed[id] == "" {
			g.nodes[id] = n
		}
		for _, parent := range n.ids(n.parents, app) {
			link(id, parent)
		}
		for _, child := range n.ids(n.before, app) {
			link(child, id)
		}
	}
	return g
}

// heads returns the migrations that have no child, sorted.
func (g graph) heads() (heads []string) {
	hasChild := make(map[string]bool, len(g.parents))
	for _, parents := range g.parents {
		for _, parent := range parents {
			hasChild[parent] = true
		}
	}
	for id := range g.nodes {
		if !hasChild[id] {
			heads = append(heads, id)
		}
	}
	slices.Sort(heads)
	return heads
}

// lineage returns ids and all that they come after.
func (g graph) lineage(ids ...string) map[string]bool {
	found := map[string]bool{}
	for queue := slices.Clone(ids); len(queue) > 0; queue = queue[1:] {
		if id := queue[0]; !found[id] {
			found[id] = true
			queue = append(queue, g.parents[id]...)
		}
	}
	return found
}

// side returns the migrations that lead to one head and not to another, oldest first.
func (g graph) side(head, other string) (side []*node) {
	seen := g.lineage(other)
	for queue := []string{head}; len(queue) > 0; queue = queue[1:] {
		if n, exists := g.nodes[queue[0]]; exists && !seen[queue[0]] {
			seen[queue[0]] = true
			side, queue = append(side, n), append(queue, g.parents[queue[0]]...)
		}
	}
	slices.Reverse(side)
	return side
}

func isOwn(n *node) bool { return n.own }

// forks returns the conflicts that the graph of a folder has after a merge, and had not before.
func forks(dir string, before, after []*node) []Conflict {
	if twins := sameRevision(after); len(twins) > 0 {
		return twins
	}
	app := appLabel(dir, after)
	g := newGraph(after, app)
	heads := g.heads()
	if len(heads) <= 1 {
		return nil
	}
	was := newGraph(before, app)
	allowed := max(len(was.heads()), 1)
	for _, n := range after {
		lost := slices.ContainsFunc(g.parents[n.id()], func(parent string) bool { return g.nodes[parent] == nil })
		switch {
		case !n.own:
		case n.unclear, lost && slices.ContainsFunc(after, func(n *node) bool { return n.unclear && !n.django }):
			// What we cannot read may be just what joins the heads.
			return nil
		case n.labelled && len(before) > 0 && was.nodes[n.id()] == nil && !g.continues(n, was):
			allowed++
		}
	}
	if len(heads) <= allowed {
		return nil
	}
	return []Conflict{g.blame(heads, app)}
}

// continues reports whether a migration follows a head of an earlier graph.
func (g graph) continues(n *node, was graph) bool {
	heads := was.heads()
	return slices.ContainsFunc(g.parents[n.id()], func(parent string) bool { return slices.Contains(heads, parent) })
}

// blame names the fork: a head that the merge brings, and the head that is nearest to it.
func (g graph) blame(heads []string, app string) Conflict {
	mine := heads[max(0, slices.IndexFunc(heads, func(id string) bool { return g.nodes[id].own }))]
	others := slices.DeleteFunc(slices.Clone(heads), func(id string) bool { return id == mine })
	// A folder with more heads than this has no nearest one worth finding.
	const maxCompared = 32
	theirs := slices.MinFunc(others[:min(len(others), maxCompared)], func(a, b string) int {
		return cmp.Compare(len(g.side(mine, a)), len(g.side(mine, b)))
	})
	c := Conflict{File: g.nodes[mine].path, Other: g.nodes[theirs].path, Why: Fork, Tool: "Alembic", head: theirs, ownHead: mine}
	if g.nodes[mine].django {
		c.Tool, c.app = "Django", app
	}
	side := g.side(mine, theirs)
	if i := slices.IndexFunc(side, isOwn); i >= 0 {
		c.File = side[i].path
	}
	for _, n := range side {
		c.involved = append(c.involved, n.path)
	}
	return c
}

// sameRevision finds Alembic files that took an id which another has. Those that a merge brings come last.
func sameRevision(nodes []*node) (conflicts []Conflict) {
	first := map[string]*node{}
	for _, n := range nodes {
		if n.own && n.alembic {
			first[n.revision] = nil
		}
	}
	for _, n := range nodes {
		switch other, wanted := first[n.revision]; {
		case !n.alembic || !wanted:
		case other == nil:
			first[n.revision] = n
		case n.own:
			conflicts = append(conflicts, Conflict{File: n.path, Other: other.path, Why: Revision, Tool: "Alembic", head: n.revision})
		}
	}
	return conflicts
}
