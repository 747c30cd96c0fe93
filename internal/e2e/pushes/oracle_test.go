//go:build unix

package pushes

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// TestRandomGitWorkLosesNothingAndIsNotHeldUp has three clones, two with one email, do
// random work on a listed branch and on one that is not. Every edit writes a word that
// is used once, and every clone has an author's name of its own, which the guard never
// looks at. So the oracle knows whose content a push would lose.
func TestRandomGitWorkLosesNothingAndIsNotHeldUp(t *testing.T) {
	t.Parallel()
	first, count := envNumber("LEASEFENCE_TEST_SEED", 1), envNumber("LEASEFENCE_TEST_SEEDS", 2)
	for seed := first; seed < first+count; seed++ {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			g := newGame(t, seed)
			for range 150 {
				g.turn()
			}
			if t.Log(g.verdicts); g.verdicts[mustRefuse] == 0 || g.verdicts[mustPass] == 0 {
				t.Error("the game did not reach both verdicts")
			}
		})
	}
}

func envNumber(name string, otherwise uint64) uint64 {
	if n, err := strconv.ParseUint(os.Getenv(name), 10, 64); err == nil {
		return n
	}
	return otherwise
}

const (
	mustPass   = "must pass"
	mustRefuse = "must be refused"
	// either is for what the manual says that the guard cannot tell.
	either = "either"
)

type player struct {
	member
	name, email string
	// had has the words that its local topic has had.
	had map[string]bool
}

type game struct {
	*team
	random  *rand.Rand
	players []*player
	forge   member
	words   int
	// writers has the player who wrote each word.
	writers  map[string]*player
	log      []string
	verdicts map[string]int
}

var wordPattern = regexp.MustCompile(`word\d+`)

func newGame(t *testing.T, seed uint64) *game {
	g := &game{team: newTeam(t), random: rand.New(rand.NewPCG(seed, 0)), verdicts: map[string]int{}, writers: map[string]*player{}}
	g.forge = g.person()
	var slots strings.Builder
	for i := range 200 {
		fmt.Fprintf(&slots, "slot %d is free\n-\n", i)
	}
	g.forge.Commit("slots", slots.String(), "Make room")
	g.forge.Git("push", "origin", "main", "main:topic", "main:release")
	for i, email := range []string{"agents@example.invalid", "agents@example.invalid", "reviewer@example.invalid"} {
		p := &player{name: string(rune('A' + i)), email: email, had: map[string]bool{}}
		p.member = g.holder(p.name).as(email)
		p.Env = append(p.Env, "GIT_AUTHOR_NAME="+p.name, "GIT_EDITOR=true")
		p.Git("branch", "topic", "origin/topic")
		p.Git("branch", "release", "origin/release")
		g.players = append(g.players, p)
	}
	return g
}

// edit writes a new word, into a file of its own or over a line of the shared one.
func (g *game) edit(p *player) string {
	g.words++
	word := fmt.Sprint("word", g.words)
	g.writers[word] = p
	file, content := word, word+"\n"
	if g.random.IntN(2) == 0 {
		file, content = "slots", strings.Replace(p.read("slots"), fmt.Sprintf("slot %d is free", g.words), word, 1)
	}
	if err := os.WriteFile(filepath.Join(p.Dir, file), []byte(content), 0o644); err != nil {
		g.Fatal(err)
	}
	p.Git("add", "--all")
	return word
}

func (g *game) wordsIn(m member, revision string) map[string]bool {
	found, _ := m.Try("grep", "-h", "^word", revision)
	words := map[string]bool{}
	for _, word := range wordPattern.FindAllString(found, -1) {
		words[word] = true
	}
	return words
}

func (g *game) turn() {
	p, branch := g.players[g.random.IntN(len(g.players))], []string{"topic", "release"}[g.random.IntN(2)]
	p.Git("switch", "--quiet", branch)
	tip, _ := p.Try("log", "--no-merges", "--format=%an %H", "origin/main..HEAD", "-1")
	plain := strings.HasSuffix(tip, p.Git("rev-parse", "HEAD"))
	try := func(args ...string) {
		g.log = append(g.log, fmt.Sprint(p.name, " on ", branch, ": ", args))
		if _, err := p.Try(args...); err != nil {
			_, _ = p.Try("rebase", "--abort")
			p.Git("reset", "--hard")
		}
	}
	switch n := g.random.IntN(20); {
	case n < 5:
		try("commit", "--message", "Write "+g.edit(p))
	case n < 8:
		try("pull", []string{"--rebase", "--rebase", "--no-rebase"}[n-5], "origin", branch)
	case n < 9 && plain:
		try("commit", "--amend", "--message", fmt.Sprint("Reworded ", len(g.log)))
	case n < 11 && plain && tip[:1] == p.name:
		if n == 10 {
			p.Git("reset", "--hard", "HEAD~1")
			p.Git("commit", "--allow-empty", "--reuse-message", "ORIG_HEAD")
		}
		try("commit", "--amend", "--message", "Amend with "+g.edit(p))
	case n < 13 && plain:
		try("reset", "--hard", "HEAD~1")
	case n < 14:
		p.Git("reset", "--soft", p.Git("merge-base", "HEAD", "origin/main"))
		try("commit", "--message", fmt.Sprint("Squash ", len(g.log)))
	case n < 15:
		p.Git("fetch", "--prune")
		try("rebase", "origin/main")
	case n < 16:
		g.squashIntoMain()
	case n < 17 && branch == "topic":
		g.push(p, branch, "")
		return
	case n < 18 && branch == "release":
		g.commitStaleTree(p)
	}
	if branch == "topic" {
		maps.Copy(p.had, g.wordsIn(p.member, "HEAD"))
	}
	if g.random.IntN(3) > 0 {
		g.push(p, branch, p.Git("rev-parse", "HEAD"))
	}
}

func (g *game) squashIntoMain() {
	g.log = append(g.log, "the forge squashes topic into main")
	g.forge.Git("fetch", "--prune")
	if _, err := g.forge.Try("merge", "--squash", "origin/topic"); err == nil {
		_, _ = g.forge.Try("commit", "--message", fmt.Sprint("Merged ", len(g.log)))
		g.forge.Git("push")
	}
	g.forge.Git("reset", "--hard")
}

// commitStaleTree puts the tree from before another's latest commit on top of it.
func (g *game) commitStaleTree(p *player) {
	p.Git("fetch")
	author, parents, _ := strings.Cut(p.Git("log", "-1", "--format=%an %P", "origin/release"), " ")
	if author == p.name || strings.Contains(parents, " ") || len(g.wordsIn(p.member, "origin/release")) <= len(g.wordsIn(p.member, parents)) {
		return
	}
	before := p.Git("rev-parse", "HEAD")
	p.Git("reset", "--hard", parents)
	p.Git("reset", "--soft", "origin/release")
	p.Git("commit", "--message", "Stale, with "+g.edit(p))
	g.judge(p, mustRefuse, "origin", "release")
	p.Git("reset", "--hard", before)
}

func (g *game) push(p *player, branch, sha string) {
	old, remote := g.remote.Branch(branch), member{g.remote, g.team}
	if old == sha {
		return
	}
	kept, merged, verdict := map[string]bool{}, g.wordsIn(remote, "main"), mustPass
	args := []string{"--force", "origin", ":" + branch}
	if sha != "" {
		kept, args[2] = g.wordsIn(p.member, sha), branch
	}
	commits := ""
	if old != "" {
		commits = g.remote.Git("log", "--no-merges", "--format=%x00%an %ae", "--patch", "--unified=0", old, "^main")
	}
	for _, commit := range strings.Split(commits, "\x00")[1:] {
		author := strings.Fields(commit)
		words := wordPattern.FindAllString(strings.Join(regexp.MustCompile(`(?m)^\+word\d+`).FindAllString(commit, -1), " "), -1)
		if author[0] == p.name {
			// What it squashed into its commit is still another's.
			words = slices.DeleteFunc(words, func(w string) bool { return g.writers[w] == p })
		}
		all := func(in func(string) bool) bool {
			return !slices.ContainsFunc(words, func(w string) bool { return !in(w) })
		}
		switch {
		case all(func(w string) bool { return kept[w] }), all(func(w string) bool { return merged[w] }):
		case all(func(w string) bool { return kept[w] || merged[w] }),
			author[0] == p.name && branch == "topic" && all(func(w string) bool { return kept[w] || merged[w] || g.writers[w].email == p.email }),
			branch == "topic" && author[1] == p.email && all(func(w string) bool { return p.had[w] }):
			verdict = map[string]string{mustPass: either, either: either, mustRefuse: mustRefuse}[verdict]
		default:
			verdict = mustRefuse
		}
	}
	if !g.judge(p, verdict, args...) && g.random.IntN(3) == 0 {
		g.judge(p, mustPass, append([]string{"-o", "take-over"}, args...)...)
	}
}

// judge pushes, and reports whether that landed.
func (g *game) judge(p *player, verdict string, args ...string) bool {
	before := g.refs()
	output, err := p.Try(append([]string{"push"}, args...)...)
	g.verdicts[verdict]++
	g.log = append(g.log, fmt.Sprint(p.name, ": push ", args, ", which ", verdict, ": ", err))
	landed := g.refs() != before
	if landed != (err == nil) || !landed && !strings.Contains(output, "FENCED") || verdict != either && landed != (verdict == mustPass) {
		graph := []string{"log", "--graph", "--format=%h %an %at %s", "--name-only", "-15"}
		g.Fatalf("%s\n%s\nthe remote had\n%s\nthe clone has\n%s\n%s", strings.Join(g.log[max(0, len(g.log)-25):], "\n"), output,
			g.remote.Git(append(graph, regexp.MustCompile(`\b[0-9a-f]{40}\b`).FindAllString(before, -1)...)...), p.Git(graph...), before)
	}
	return landed
}
