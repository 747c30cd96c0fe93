//go:build unix

package child

import (
	"os"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// terminal does for the command what a shell's job control does for this process.
type terminal struct {
	// file is nil if there is no controlling terminal.
	file *os.File
	// group is this process's own.
	group int
	// wanted is true once the command should be in the foreground.
	wanted  bool
	signals chan os.Signal
}

func openTerminal() *terminal {
	t := &terminal{signals: make(chan os.Signal, 4)}
	t.group, _ = unix.Getpgid(0)
	t.file, _ = os.OpenFile("/dev/tty", os.O_RDWR, 0)
	return t
}

func (t *terminal) close() {
	signal.Stop(t.signals)
	close(t.signals)
	if t.file != nil {
		_ = t.file.Close()
	}
}

func (t *terminal) ownedBy(group int) bool {
	if t.file == nil {
		return false
	}
	foreground, err := unix.IoctlGetInt(int(t.file.Fd()), unix.TIOCGPGRP)
	return err == nil && foreground == group
}

func (t *terminal) give(group int) {
	_ = unix.IoctlSetPointerInt(int(t.file.Fd()), unix.TIOCSPGRP, group)
}

func (t *terminal) takeBack(command int) {
	if t.ownedBy(command) {
		t.give(t.group)
	}
}

// stopped answers the terminal's stopping of the command, and returns when the
// command should go on.
func (t *terminal) stopped(command int, by syscall.Signal) {
	t.wanted = t.wanted || by != unix.SIGTSTP
	if by == unix.SIGTSTP || !t.ownedBy(t.group) {
		t.takeBack(command)
		t.suspend()
	}
	if t.wanted && t.ownedBy(t.group) {
		t.give(command)
	}
}

// suspend stops this job, heartbeats and all, so that the shell gets its prompt.
func (t *terminal) suspend() {
	continued := make(chan os.Signal, 1)
	signal.Notify(continued, unix.SIGCONT)
	defer signal.Stop(continued)
	// Once Go has caught SIGTSTP it never stops on it again, and SIGSTOP would stop
	// even a job that no shell is there to continue.
	_ = unix.Kill(0, unix.SIGTTIN)
	select {
	case <-continued:
	case <-time.After(time.Second):
	}
}
