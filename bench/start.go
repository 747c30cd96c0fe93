package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"time"
)

// startLoad is the name under which -loads picks compareStart.
const startLoad = "start"

// compareStart times `leasefence version` and an empty Go program, in alternation.
func compareStart(ctx context.Context, o *options) (ratio, error) {
	dir, err := os.MkdirTemp("", "leasefence-bench-")
	if err != nil {
		return ratio{}, err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	if err := os.WriteFile(filepath.Join(dir, "empty.go"), []byte("package main\n\nfunc main() {}\n"), 0o600); err != nil {
		return ratio{}, err
	}
	program := filepath.Join(dir, "empty")
	if output, err := exec.CommandContext(ctx, "go", "build", "-o", program, program+".go").CombinedOutput(); err != nil {
		return ratio{}, fmt.Errorf("building an empty program: %w\n%s", err, output)
	}
	commands := [][]string{{program}, {o.leasefence, "version"}}
	times := make([][]time.Duration, len(commands))
	for range 40 * o.rounds {
		for i, argv := range commands {
			cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
			cmd.Env = append([]string{}, o.env...)
			began := time.Now()
			if err := cmd.Run(); err != nil {
				return ratio{}, fmt.Errorf("%s: %w", argv[0], err)
			}
			times[i] = append(times[i], time.Since(began))
		}
	}
	floor, ours := median(times[0]), median(times[1])
	printHeading("Start of a process", "Program", "p50")
	printRow("An empty Go program", brief(floor))
	printRow("`leasefence version`", brief(ours))
	return ratio{load: "Start of a process", of: "version", to: "an empty program", value: ours.Seconds() / floor.Seconds(), target: 2, atMost: true}, nil
}
