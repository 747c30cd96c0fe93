package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/prometheus/procfs"
)

// patience bounds any one request, start or stop.
const patience = time.Minute

// process is a server that can be started again with the same folder and port.
type process struct {
	argv, env []string
	address   string
	log       string
	// user is nil for the benchmark's own.
	user *syscall.Credential
	// ready says whether a process that is listening can serve. It may be nil.
	ready func(context.Context) bool

	cmd    *exec.Cmd
	proc   procfs.Proc
	exited chan struct{}
}

func (p *process) start(ctx context.Context) error {
	log, err := os.Create(p.log)
	if err != nil {
		return err
	}
	defer func() { _ = log.Close() }()
	cmd, exited := exec.Command(p.argv[0], p.argv[1:]...), make(chan struct{})
	cmd.Env, cmd.Stdout, cmd.Stderr = append([]string{}, p.env...), log, log
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setpgid: true, Credential: p.user}
	if err := cmd.Start(); err != nil {
		return err
	}
	p.cmd, p.exited = cmd, exited
	go func() { _ = cmd.Wait(); close(exited) }()
	if p.proc, err = procfs.NewProc(cmd.Process.Pid); err == nil {
		err = poll(ctx, 10*time.Millisecond, patience, func() (bool, error) {
			select {
			case <-exited:
				return false, errors.New(cmd.ProcessState.String())
			default:
				return p.listening() && (p.ready == nil || p.ready(ctx)), nil
			}
		})
	}
	if err != nil {
		output, _ := os.ReadFile(p.log)
		return fmt.Errorf("%s did not start: %w\n%s", p.argv[0], err, output)
	}
	return nil
}

// listening asks the kernel rather than connect, since another program may have
// taken the port, and must get none of the load.
func (p *process) listening() bool {
	fs, err := procfs.NewDefaultFS()
	if err != nil {
		return false
	}
	sockets, _ := fs.NetTCP() //nolint:staticcheck // Netlink is faster, but not worth a dependency for a start-up check.
	open, _ := p.proc.FileDescriptorTargets()
	for _, s := range sockets {
		if fmt.Sprintf("%s:%d", s.LocalAddr, s.LocalPort) == p.address && slices.Contains(open, fmt.Sprintf("socket:[%d]", s.Inode)) {
			return true
		}
	}
	return false
}

// stop sends the signal and waits for the process to end.
func (p *process) stop(signal syscall.Signal) {
	if p.cmd == nil {
		return
	}
	_ = p.cmd.Process.Signal(signal)
	select {
	case <-p.exited:
	case <-time.After(patience):
		_ = p.cmd.Process.Kill()
		<-p.exited
	}
}

// cpu includes children, such as Redis's rewrites of its log and PostgreSQL's sessions.
func (p *process) cpu() (time.Duration, error) {
	const tick = 10 * time.Millisecond
	s, err := p.proc.Stat()
	if err != nil {
		return 0, err
	}
	total := time.Duration(int(s.UTime+s.STime)+s.CUTime+s.CSTime) * tick
	children, err := os.ReadFile(fmt.Sprintf("/proc/%[1]d/task/%[1]d/children", p.proc.PID))
	for child := range strings.FieldsSeq(string(children)) {
		// Ticks are too coarse for 64 children, and one that has just ended has no file.
		var running time.Duration
		stat, _ := os.ReadFile("/proc/" + child + "/schedstat")
		_, _ = fmt.Sscan(string(stat), &running)
		total += running
	}
	return total, err
}

func freeAddresses(n int) ([]string, error) {
	var addresses []string
	for range n {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return nil, err
		}
		// Each stays open until all are chosen, so that they differ.
		defer func() { _ = l.Close() }()
		addresses = append(addresses, l.Addr().String())
	}
	return addresses, nil
}

func poll(ctx context.Context, every, limit time.Duration, done func() (bool, error)) error {
	for end := time.Now().Add(limit); time.Now().Before(end); {
		if ok, err := done(); ok || err != nil {
			return err
		}
		if err := sleep(ctx, every); err != nil {
			return err
		}
	}
	return fmt.Errorf("gave up after %s", limit)
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
