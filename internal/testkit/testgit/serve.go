package testgit

import (
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/testkit"
)

// Password is that of the user "agent" over HTTPS and on a forge.
const Password = "correct-horse-9"

// Access is how a clone reaches a remote.
type Access struct {
	URL string
	// Settings are git's, each as KEY=VALUE.
	Settings []string
}

// CloneVia makes a checkout whose origin is reached that way.
func (r *Repo) CloneVia(access Access) *Repo {
	r.tb.Helper()
	clone, args := At(r.tb, r.tb.TempDir()), []string{"clone", "--quiet", "--template="}
	for _, setting := range access.Settings {
		args = append(args, "--config", setting)
	}
	clone.Git(append(args, access.URL, ".")...)
	return clone
}

// ServeHTTPS serves the repository on loopback to a user whose password is in the URL.
func (r *Repo) ServeHTTPS() Access {
	r.tb.Helper()
	backend := r.Handler()
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if _, password, _ := req.BasicAuth(); password != Password {
			w.Header().Set("WWW-Authenticate", `Basic realm="git"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		backend.ServeHTTP(w, req)
	}))
	r.tb.Cleanup(server.Close)
	authority := filepath.Join(r.tb.TempDir(), "ca.pem")
	r.write(authority, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})), 0o644)
	return Access{URL: fmt.Sprintf("https://agent:%s@%s/remote.git", Password, server.Listener.Addr()), Settings: []string{"http.sslCAInfo=" + authority}}
}

// ServeSSH serves the repository with OpenSSH on loopback, to a key of its own.
func (r *Repo) ServeSSH() Access {
	r.tb.Helper()
	sshd := testkit.Program(r.tb, "git over SSH", "openssh-server", "sshd", "/usr/sbin/sshd")
	dir, port := r.tb.TempDir(), testkit.FreePort(r.tb)
	key, config := filepath.Join(dir, "key"), filepath.Join(dir, "sshd_config")
	account, err := user.Current()
	if err == nil {
		err = exec.Command("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key).Run()
	}
	if err == nil && os.Geteuid() == 0 {
		// As root, sshd insists on the empty folder that its service would make.
		err = os.MkdirAll("/run/sshd", 0o755)
	}
	if err != nil {
		r.tb.Fatal(err)
	}
	r.write(config, fmt.Sprintf("ListenAddress 127.0.0.1:%d\nHostKey %[2]q\nAuthorizedKeysFile %[3]q\nSetEnv \"HOME=%[4]s\"\n"+
		"PidFile none\nStrictModes no\nUsePAM yes\nPasswordAuthentication no\nKbdInteractiveAuthentication no\nAcceptEnv GIT_PROTOCOL\n", port, key, key+".pub", dir), 0o600)
	testkit.Start(r.tb, exec.Command(sshd, "-D", "-e", "-f", config))
	address := fmt.Sprint("127.0.0.1:", port)
	testkit.Eventually(r.tb, "sshd to listen", func() bool {
		conn, err := net.Dial("tcp", address)
		return err == nil && conn.Close() == nil
	})
	return Access{
		URL: "ssh://" + account.Username + "@" + address + r.Dir,
		Settings: []string{"core.sshCommand=ssh -F none -i " + api.ShellQuote(key) + " -o IdentitiesOnly=yes -o IdentityAgent=none -o BatchMode=yes -o LogLevel=ERROR" +
			" -o KexAlgorithms=curve25519-sha256 -o StrictHostKeyChecking=accept-new -o UserKnownHostsFile=" + api.ShellQuote(filepath.Join(dir, "known_hosts"))},
	}
}
