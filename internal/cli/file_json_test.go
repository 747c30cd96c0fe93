//go:build linux

package cli_test

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/leasefence/leasefence/internal/testkit"
)

func readJSONCommand(t *testing.T, content string) *exec.Cmd {
	t.Helper()
	cmd := exec.Command(testkit.Binary(t), "read", "--json", "file")
	cmd.Dir, cmd.Env, cmd.Stderr = t.TempDir(), []string{"HOME=" + t.TempDir()}, t.Output()
	if err := os.WriteFile(filepath.Join(cmd.Dir, "file"), []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return cmd
}

func TestReadAsJSONKeepsEveryByte(t *testing.T) {
	t.Parallel()
	long := strings.Repeat("é\"😀\n\u202e€", 40_000)
	for name, c := range map[string]struct {
		content string
		text    bool
	}{
		"empty": {"", true}, "characters across pieces": {long, true},
		"a bad byte at the end": {long + "\xff", false}, "a cut character": {long + "\xe2\x82", false},
	} {
		output, err := readJSONCommand(t, c.content).Output()
		var got struct {
			SHA256  string
			Content *string
			Binary  []byte `json:"content_base64"`
		}
		if err != nil || json.Unmarshal(output, &got) != nil || (got.Content != nil) != c.text || bytes.ContainsRune(output, '\u202e') {
			t.Fatalf("%s: %v: %.200s", name, err, output)
		}
		if c.text {
			got.Binary = []byte(*got.Content)
		}
		if string(got.Binary) != c.content || got.SHA256 != fmt.Sprintf("%x", sha256.Sum256(got.Binary)) {
			t.Errorf("%s: the content or its hash differs", name)
		}
	}
}

func TestReadAsJSONTakesLessMemoryThanTheFile(t *testing.T) {
	t.Parallel()
	const size = 64 << 20
	for _, unit := range []string{"a", "\xff"} {
		cmd := readJSONCommand(t, strings.Repeat(unit, size))
		output, err := cmd.StdoutPipe()
		if err != nil || cmd.Start() != nil {
			t.Fatal("the command did not start", err)
		}
		// It is still alive, since the last megabyte does not fit into the pipe.
		_, err = io.CopyN(io.Discard, output, size-1<<20)
		status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", cmd.Process.Pid))
		_, _ = io.Copy(io.Discard, output)
		peak := regexp.MustCompile(`VmHWM:\s*(\d+) kB`).FindSubmatch(status)
		if ended := cmd.Wait(); err != nil || ended != nil || peak == nil {
			t.Fatalf("%v, %v: %s", err, ended, status)
		}
		if kB, _ := strconv.Atoi(string(peak[1])); kB<<10 > size {
			t.Errorf("it took %d kB for a file of %d kB", kB, size>>10)
		}
	}
}
