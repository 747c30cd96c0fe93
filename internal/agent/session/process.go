package session

import (
	"iter"
	"os"
	"slices"
	"strings"
)

// Process is an entry of the system's process table.
type Process struct {
	PID int `json:"pid"`
	// Started orders processes, and tells apart two that had one PID.
	Started uint64 `json:"started"`

	parent int
	name   string
	// halted is true of one that is stopped, or has ended.
	halted bool
}

// ancestors yields this process's parent, its parent, and so on.
func ancestors() iter.Seq[Process] {
	return func(yield func(Process) bool) {
		const deepest = 64
		pid := os.Getppid()
		for range deepest {
			p, ok := find(pid)
			if !ok || !yield(p) {
				return
			}
			pid = p.parent
		}
	}
}

// Harness returns the program that started this hook, through any shell.
func Harness() (Process, bool) {
	for p := range ancestors() {
		if !p.passive() {
			return p, true
		}
	}
	return Process{}, false
}

// passive is true of a shell, which only waits for others, and of leasefence.
func (p Process) passive() bool {
	return slices.Contains([]string{"sh", "ash", "dash", "bash", "zsh", "fish", "cmd", "pwsh", "powershell", "leasefence"},
		strings.TrimSuffix(strings.ToLower(p.name), ".exe"))
}
