package agent_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/api/client"
	"github.com/leasefence/leasefence/internal/agent"
	"github.com/leasefence/leasefence/internal/agent/files"
)

const (
	counterProcesses = 8
	counterUpdates   = 200
	// counterWorkerEnv makes the test binary one of the processes.
	counterWorkerEnv = "LEASEFENCE_TEST_COUNTER_WORKER"
)

func TestEightProcessesLoseNoUpdateToOneFile(t *testing.T) {
	if setup := os.Getenv(counterWorkerEnv); setup != "" {
		countUp(t, strings.Split(setup, "\n"))
		return
	}
	w := newFileWorld(t)
	w.put("counter", "0")
	var workers sync.WaitGroup
	for i := range counterProcesses {
		cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
		cmd.Env = append(os.Environ(), fmt.Sprintf("%s=%s\nworker-%d\n%s\n%s", counterWorkerEnv, w.server.URL, i, w.state, w.root))
		workers.Go(func() {
			if output, err := cmd.CombinedOutput(); err != nil {
				t.Errorf("worker %d: %v\n%s", i, err, output)
			}
		})
	}
	workers.Wait()
	w.has("counter", strconv.Itoa(counterProcesses*counterUpdates))
}

// countUp reads with no lease, so that only the guard stands between two updates.
func countUp(t *testing.T, setup []string) {
	a, err := agent.Open(agent.Options{
		Client: client.Config{URLs: setup[:1], Timeout: time.Minute}, Holder: setup[1], StateDir: setup[2], Dir: setup[3],
	})
	if err != nil {
		t.Fatal(err)
	}
	for done := 0; done < counterUpdates; {
		var text strings.Builder
		_, err := files.Read(a, "counter", &text)
		count, unreadable := strconv.Atoi(text.String())
		if err := errors.Join(err, unreadable); err != nil {
			t.Fatal(err)
		}
		began := time.Now()
		_, err = files.Write(t.Context(), a, "counter", strings.NewReader(strconv.Itoa(count+1)), "")
		if e, refused := errors.AsType[*api.Error](err); err == nil {
			done++
		} else if !refused || (e.Reason != api.ReasonChanged && e.Code != api.CodeHeld) {
			t.Fatal(err)
		} else {
			// With no pause, every update would cost seven refusals.
			time.Sleep(min(rand.N(8*counterProcesses*time.Since(began)+1), 2*time.Second))
		}
	}
}
