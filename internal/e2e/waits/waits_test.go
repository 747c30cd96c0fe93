//go:build unix

package waits

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/leasefence/leasefence/internal/harness/hooks"
	"github.com/leasefence/leasefence/internal/testkit"
)

var (
	measure = flag.Bool("measure", false, "play at the usual size and at ten times that, and print the table")
	full    = flag.Bool("full", false, "with -measure, also print each step, with its times")
	rounds  = flag.Int("rounds", 15, "with -measure, the most rounds of a scene")
)

const (
	leastRounds = 3
	sceneLength = 10 * time.Second
)

// scenes each prepare, and return one round. They work alone and in any order.
var scenes = []struct {
	name    string
	prepare func(*actor) func()
}{
	{"plain", plain}, {"leases", leases}, {"files", files}, {"history", history},
	{"push", push}, {"receive", receive}, {"database", database},
	{"tools", toolCalls}, {"events", events}, {"mcp", mcpTools},
	{"routes", embeddedRoutes}, {"redis", redisRoutes},
	{"install", install}, {"operate", operate},
}

func TestWaits(t *testing.T) {
	sizes := []size{tiny}
	if *measure {
		sizes = []size{usual, usual.times(10)}
	}
	var worlds []*world
	for _, s := range sizes {
		worlds = append(worlds, newWorld(t, s))
	}
	played := 0
	for _, scene := range scenes {
		t.Run(scene.name, func(t *testing.T) {
			play(t, worlds, scene.name, scene.prepare)
			played++
		})
	}
	if *measure {
		if *full {
			fmt.Println(fullTable(worlds[0].rows, worlds[1].rows))
		}
		fmt.Printf("The usual size is %s.\n\n%s", usual, compactTable(worlds[0].rows, worlds[1].rows))
	}
	if played == len(scenes) {
		for _, name := range everything(t, worlds[0]) {
			if !slices.ContainsFunc(worlds[0].rows, func(r *row) bool { return slices.Contains(r.covers, name) }) {
				t.Errorf("no scene times %q", name)
			}
		}
	}
}

func play(t *testing.T, worlds []*world, scene string, prepare func(*actor) func()) {
	var actors []*actor
	var turns []func()
	for _, w := range worlds {
		a := w.actor(t, scene)
		actors, turns = append(actors, a), append(turns, prepare(a))
	}
	round := func() {
		for _, turn := range turns {
			turn()
		}
	}
	if *measure {
		round()
		for _, a := range actors {
			a.rows = nil
		}
	}
	began := time.Now()
	round()
	for n := 1; *measure && n < *rounds && (n < leastRounds || time.Since(began) < sceneLength); n++ {
		round()
	}
	for _, a := range actors {
		a.world.rows = append(a.world.rows, a.rows...)
	}
}

// everything names what must be timed. Another test holds surface.txt to the program.
func everything(t *testing.T, w *world) (names []string) {
	surface, err := os.ReadFile(filepath.Join(testkit.Checkout(), "internal", "cli", "testdata", "surface.txt"))
	must(t, err)
	for line := range strings.Lines(string(surface)) {
		if kind, name, _ := strings.Cut(strings.TrimSpace(line), " "); kind == "route" || strings.HasSuffix(kind, "command") {
			names = append(names, name)
		}
	}
	for _, h := range hooks.Harnesses() {
		for _, event := range h.Events() {
			names = append(names, "hook "+h.Name+" "+event)
		}
	}
	server := w.actor(t, "lister").connect()
	defer func() { _ = server.Close() }()
	for tool, err := range server.Tools(t.Context(), nil) {
		must(t, err)
		names = append(names, "mcp "+tool.Name)
	}
	return names
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
