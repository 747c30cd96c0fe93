package testgit

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/leasefence/leasefence/internal/testkit"
)

// Forge is a Gitea on loopback, with the repository agent/app.
type Forge struct {
	// Repo is the bare repository, as the forge's administrator sees it.
	*Repo
	Access
	address string
}

const forgeSettings = `RUN_MODE = prod
WORK_PATH = %[1]s
I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = %[2]d
ROOT_URL = http://127.0.0.1:%[2]d/
DISABLE_SSH = true
OFFLINE_MODE = true
LFS_START_SERVER = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
[repository]
ROOT = %[1]s/repositories
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2_v1
[oauth2]
ENABLED = false
[actions]
ENABLED = false
[indexer]
ISSUE_INDEXER_TYPE = db
[cron.update_checker]
ENABLED = false
[log]
LEVEL = Warn
`

// StartForge starts a forge whose repository has one commit on main.
func StartForge(tb testing.TB) *Forge {
	tb.Helper()
	gitea := testkit.Program(tb, "forge", "gitea", "gitea")
	dir, port := tb.TempDir(), testkit.FreePort(tb)
	f := &Forge{Repo: At(tb, filepath.Join(dir, "repositories", "agent", "app.git")), address: fmt.Sprint("127.0.0.1:", port)}
	f.URL = "http://agent:" + Password + "@" + f.address + "/agent/app.git"
	config := filepath.Join(dir, "app.ini")
	f.write(config, fmt.Sprintf(forgeSettings, dir, port), 0o600)
	command := func(args ...string) *exec.Cmd {
		cmd := exec.Command(gitea, append([]string{"--config", config}, args...)...)
		cmd.Dir, cmd.Env = dir, []string{"HOME=" + dir, "PATH=" + os.Getenv("PATH")}
		return cmd
	}
	server := testkit.Start(tb, command("web"))
	testkit.Eventually(tb, "the forge to answer", func() bool {
		select {
		case <-server.Exited():
			tb.Fatalf("the forge ended:\n%s", server.Output())
		default:
		}
		status, _ := f.Try("GET", "/version", "")
		return status != 0
	})
	create := command("admin", "user", "create", "--username=agent", "--password="+Password, "--email=test@example.invalid", "--must-change-password=false")
	if output, err := create.CombinedOutput(); err != nil {
		tb.Fatalf("%v\n%s", err, output)
	}
	f.Call("POST", "/user/repos", `{"name": "app", "auto_init": true, "default_branch": "main", "readme": "Default"}`)
	return f
}

// Try calls the forge's API. The status is zero if there was no answer.
func (f *Forge) Try(method, path, body string) (status int, answer string) {
	request, err := http.NewRequestWithContext(f.tb.Context(), method, "http://"+f.address+"/api/v1"+path, strings.NewReader(body))
	if err != nil {
		f.tb.Fatal(err)
	}
	request.Header.Set("Content-Type", "application/json")
	request.SetBasicAuth("agent", Password)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, err.Error()
	}
	defer response.Body.Close() //nolint:errcheck // it was only read
	data, _ := io.ReadAll(response.Body)
	return response.StatusCode, string(data)
}

// Call is Try for a call that must succeed. It waits while the forge says that it
// is still checking a pull request.
func (f *Forge) Call(method, path, body string) {
	f.tb.Helper()
	var status int
	var answer string
	testkit.Eventually(f.tb, "the forge to be ready for "+path, func() bool {
		status, answer = f.Try(method, path, body)
		return !strings.Contains(answer, "try again later")
	})
	if status/100 != 2 {
		f.tb.Fatalf("%s %s: %d %s", method, path, status, answer)
	}
}
