//go:build unix

package child

import (
	"errors"
	"os"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
	"golang.org/x/term"
)

// Notify catches the signals that are passed on to a command. One that this
// process was started to ignore, as under nohup, stays ignored for both.
func Notify(signals chan<- os.Signal) {
	// Go tries out process handles before it first uses one, by starting a process. That need not wait for the lease.
	go func() { _, _ = os.FindProcess(os.Getpid()) }()
	for _, sig := range []os.Signal{unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM, unix.SIGUSR1, unix.SIGUSR2} {
		if !signal.Ignored(sig) {
			signal.Notify(signals, sig)
		}
	}
}

// SignalCode is the exit code that a shell gives for an end by a signal.
func SignalCode(sig os.Signal) int {
	number, _ := sig.(syscall.Signal)
	return 128 + int(number)
}

func (p *Process) start() (wait func() int, err error) {
	tty := openTerminal()
	p.cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	dieWithParent(p.cmd.SysProcAttr)
	// In a pipeline, a pager may need the terminal. The command then gets it only
	// once it reaches for it.
	tty.wanted = tty.file != nil && term.IsTerminal(int(os.Stdin.Fd())) && term.IsTerminal(int(os.Stdout.Fd()))
	if tty.wanted && tty.ownedBy(tty.group) {
		p.cmd.SysProcAttr.Foreground, p.cmd.SysProcAttr.Ctty = true, int(tty.file.Fd())
	}
	unstarted := *p.cmd
	if err = p.cmd.Start(); errors.Is(err, unix.ENOEXEC) {
		// A script with no #! line is the shell's, as it is to env and to every shell.
		unstarted.Path, unstarted.Args = "/bin/sh", append([]string{"sh", "--", p.cmd.Path}, p.cmd.Args[1:]...)
		p.cmd = &unstarted
		err = p.cmd.Start()
	}
	// Only now, or the command would inherit it. It lets this process move the
	// terminal, and write to it, from the background.
	signal.Ignore(unix.SIGTTOU)
	if err != nil {
		if p.cmd.SysProcAttr.Foreground {
			tty.give(tty.group)
		}
		tty.close()
		return nil, err
	}
	return func() int { return p.wait(tty) }, nil
}

func (p *Process) wait(tty *terminal) int {
	defer tty.close()
	pid := p.cmd.Process.Pid
	defer tty.takeBack(pid)
	if tty.file != nil {
		signal.Notify(tty.signals, unix.SIGTSTP, unix.SIGWINCH)
		go func() {
			for sig := range tty.signals {
				p.forward(sig)
			}
		}()
	}
	for {
		var status syscall.WaitStatus
		switch _, err := syscall.Wait4(pid, &status, syscall.WUNTRACED, nil); {
		case errors.Is(err, syscall.EINTR):
		case err != nil:
			return 1
		case status.Signaled():
			return SignalCode(status.Signal())
		case status.Exited():
			return status.ExitStatus()
		case tty.file != nil && status.StopSignal() != unix.SIGSTOP:
			tty.stopped(pid, status.StopSignal())
			p.forward(unix.SIGCONT)
		}
	}
}

func (p *Process) forward(sig os.Signal) {
	if number, ok := sig.(syscall.Signal); ok {
		_ = unix.Kill(-p.cmd.Process.Pid, number)
	}
}

// End asks the command's whole process group to stop, and kills what is left of
// it after a short grace.
func (p *Process) End() {
	p.forward(unix.SIGTERM)
	p.forward(unix.SIGCONT)
	for began := time.Now(); unix.Kill(-p.cmd.Process.Pid, 0) == nil; time.Sleep(10 * time.Millisecond) {
		if time.Since(began) > grace {
			p.forward(unix.SIGKILL)
			break
		}
	}
	// The command itself may have moved to another group.
	select {
	case <-p.done:
	default:
		_ = p.cmd.Process.Kill()
		<-p.done
	}
}
