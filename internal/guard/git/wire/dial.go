// Package wire does the two things with a remote that git has no command for:
// it lists a few refs without downloading the rest, and it pushes on the
// connection that listed them all. Git's own programs still speak HTTP, log in
// and send the objects. It imports only api and gitcmd.
package wire

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"io"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/guard/git/gitcmd"
)

// ErrUnsupported marks a remote that is left to git's ordinary commands.
var ErrUnsupported = errors.New("not a transport that can be reached directly")

// Host is a remote's repository.
type Host struct {
	Git gitcmd.Git
	// Name is the remote's, and URL where it pushes.
	Name, URL string
	// Setting returns one of git's settings, or "".
	Setting func(key string) string
}

// conn is a running program: a remote helper of git's for HTTP, and otherwise
// the remote's service itself.
type conn struct {
	*gitcmd.Process
	out    *bufio.Reader
	helper bool
	hangUp func()
}

// dial starts "upload-pack" or "receive-pack".
func (h Host) dial(ctx context.Context, service string) (*conn, error) {
	c := &conn{}
	ctx, c.hangUp = context.WithCancel(ctx)
	if scheme, _, _ := strings.Cut(h.URL, "://"); scheme == "http" || scheme == "https" {
		c.helper, c.Process = true, h.Git.Start(ctx, "remote-"+scheme, h.Name, h.URL)
	} else {
		argv := h.command(service)
		if argv == nil {
			return nil, ErrUnsupported
		}
		cmd := gitcmd.Gently(exec.CommandContext(ctx, argv[0], argv[1:]...))
		cmd.Dir, cmd.Env, cmd.WaitDelay = h.Git.Dir, slices.DeleteFunc(os.Environ(), describesCheckout), time.Second
		if service == "upload-pack" {
			cmd.Env = append(cmd.Env, "GIT_PROTOCOL=version=2")
		}
		c.Process = gitcmd.Start(cmd)
	}
	c.Stderr.EchoTo(h.Git.Echo)
	c.out = bufio.NewReaderSize(c.Out, 1<<16)
	return c, nil
}

// describesCheckout reports whether a variable would lead the remote's git to
// the local repository.
func describesCheckout(entry string) bool {
	name, _, _ := strings.Cut(entry, "=")
	name, ours := strings.CutPrefix(name, "GIT_")
	return ours && slices.Contains([]string{
		"DIR", "COMMON_DIR", "WORK_TREE", "IMPLICIT_WORK_TREE", "PREFIX", "INDEX_FILE", "OBJECT_DIRECTORY", "ALTERNATE_OBJECT_DIRECTORIES",
		"CONFIG", "CONFIG_PARAMETERS", "CONFIG_COUNT", "GRAFT_FILE", "SHALLOW_FILE", "NO_REPLACE_OBJECTS", "REPLACE_REF_BASE", "PROTOCOL",
	}, name)
}

// command returns what git would run to reach a service by a path or by
// OpenSSH, or nil if the remote is anything less plain.
func (h Host) command(service string) []string {
	if h.Setting("remote."+h.Name+"."+strings.ReplaceAll(service, "-", "")) != "" {
		return nil
	}
	if dir := strings.TrimPrefix(h.URL, "file://"); filepath.IsAbs(dir) && !strings.Contains(dir, "%") {
		return []string{"git", service, dir}
	}
	host, port, path := sshAddress(h.URL)
	ssh := h.openSSH()
	if host == "" || path == "" || host[0] == '-' || path[0] == '-' || strings.ContainsAny(path, "'!") || ssh == nil {
		return nil
	}
	if service == "upload-pack" {
		ssh = append(ssh, "-o", "SendEnv=GIT_PROTOCOL")
	}
	if port != "" {
		ssh = append(ssh, "-p", port)
	}
	return append(ssh, host, "git-"+service+" '"+path+"'")
}

func sshAddress(address string) (host, port, path string) {
	if strings.ContainsAny(address, "[%?#") || strings.Contains(address, "::") {
		return "", "", ""
	}
	if strings.Contains(address, "://") {
		u, err := url.Parse(address)
		if err != nil || u.Scheme != "ssh" {
			return "", "", ""
		}
		if host, port, path = u.Hostname(), u.Port(), u.Path; u.User != nil {
			host = u.User.Username() + "@" + host
		}
	} else if host, path, _ = strings.Cut(address, ":"); strings.Contains(host, "/") {
		return "", "", ""
	}
	if strings.HasPrefix(path, "/~") {
		path = path[1:]
	}
	return host, port, path
}

// openSSH returns the user's ssh command, unless it may be another program.
func (h Host) openSSH() []string {
	program := cmp.Or(os.Getenv("GIT_SSH"), "ssh")
	argv := []string{program}
	if line := strings.TrimSpace(cmp.Or(os.Getenv("GIT_SSH_COMMAND"), h.Setting("core.sshcommand"))); line != "" {
		// As in git, a plain word needs no shell.
		if program, argv = strings.Fields(line)[0], []string{line}; api.ShellQuote(line) != line {
			argv = []string{"sh", "-c", line + ` "$@"`, "ssh"}
		}
	}
	if cmp.Or(os.Getenv("GIT_SSH_VARIANT"), h.Setting("ssh.variant"), strings.TrimSuffix(filepath.Base(program), ".exe")) != "ssh" {
		return nil
	}
	return argv
}

// send leaves a failure for the next read to find.
func (c *conn) send(text string) { _, _ = io.WriteString(c.In, text) }

// close says goodbye in the program's own protocol, and waits for it.
func (c *conn) close(goodbye string) {
	c.send(goodbye)
	defer time.AfterFunc(5*time.Second, c.hangUp).Stop()
	defer c.hangUp()
	_ = c.Wait()
}

// failed closes the connection, and returns err with what the program said.
func (c *conn) failed(err error) error {
	if c.close(""); !c.Started() {
		return ErrUnsupported
	}
	return &gitcmd.Error{Command: "connect", Code: -1, Said: c.Stderr.String(), Err: err}
}
