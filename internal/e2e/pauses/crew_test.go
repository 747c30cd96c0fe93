//go:build unix

package pauses

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/leasefence/leasefence/api/client"
	"github.com/leasefence/leasefence/internal/testkit"
	"github.com/leasefence/leasefence/internal/testkit/testserver"
)

const (
	// One claim in this many has its worker stopped as the answer arrives.
	claimsPerPause = 10
	// betweenPauses is the longest that a worker runs before a pause at any point.
	betweenPauses = 30 * ttl
	// longestPause is past the 2 s after which a seal ends a database connection.
	longestPause = 8 * ttl
)

// member is a worker as the test sees it. It reaches the service through a
// proxy, which is how the test knows the instant at which a claim is answered.
type member struct {
	book    *ledger
	ctx     context.Context
	pauses  *sync.WaitGroup
	group   atomic.Int64
	stopped atomic.Bool
	// claimed is whether the update under way had its claim accepted.
	claimed atomic.Bool

	mu     sync.Mutex
	random *rand.Rand
}

// startCrew starts a service and the workers. End kills the workers.
func startCrew(t *testing.T, c counter, book *ledger, guarded bool, size, seed uint64) (end func()) {
	server := testserver.Start(t)
	service, err := url.Parse(server.URL)
	must(t, err)
	var own http.Handler
	if c.service != nil {
		own = c.service(server.ClientWith(client.Config{HTTPClient: &http.Client{Transport: stallAfterCheck{}}, Timeout: testkit.Patience}), guarded)
	}
	self, err := os.Executable()
	must(t, err)

	ctx, cancel := context.WithCancel(t.Context())
	var pauses sync.WaitGroup
	var kills []func()
	for i := range size {
		m := &member{book: book, ctx: ctx, pauses: &pauses, random: rand.New(rand.NewPCG(seed, i))}
		proxy := httptest.NewServer(m.handler(service, own))
		t.Cleanup(proxy.Close)
		spec, err := json.Marshal(workerSpec{
			Holder: fmt.Sprintf("worker-%d", i), URL: proxy.URL, Place: c.place, Guarded: guarded,
			Dir: c.workDir(), StateDir: t.TempDir(), DatabaseURL: c.databaseURL,
		})
		must(t, err)
		cmd := exec.Command(self)
		cmd.Env = append(os.Environ(), workerVariable+"="+string(spec))
		cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
		process := testkit.Start(t, cmd)
		m.group.Store(int64(cmd.Process.Pid))
		kill := sync.OnceFunc(func() {
			select {
			case <-process.Exited():
				t.Errorf("worker %d ended by itself", i)
			default:
				m.signal(syscall.SIGKILL)
			}
			m.group.Store(0)
			process.Kill()
			proxy.Close()
		})
		t.Cleanup(kill)
		kills = append(kills, kill)
		pauses.Go(m.pauseNowAndThen)
	}
	end = func() {
		cancel()
		for _, kill := range kills {
			kill()
		}
		pauses.Wait()
	}
	t.Cleanup(end)
	return end
}

func (m *member) handler(service *url.URL, own http.Handler) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET "+counterPath, func(w http.ResponseWriter, r *http.Request) { own.ServeHTTP(w, r) })
	mux.HandleFunc("PUT "+counterPath, func(w http.ResponseWriter, r *http.Request) {
		own.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), writerKey{}, m)))
	})
	mux.HandleFunc("POST "+outcomePath, func(w http.ResponseWriter, r *http.Request) {
		var o outcome
		if err := json.NewDecoder(r.Body).Decode(&o); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		m.book.note(o, m.claimed.Swap(false))
	})
	mux.Handle("/v1/", &httputil.ReverseProxy{
		Rewrite:  func(r *httputil.ProxyRequest) { r.SetURL(service) },
		ErrorLog: log.New(io.Discard, "", 0),
		ModifyResponse: func(answer *http.Response) error {
			if answer.Request.URL.Path == "/v1/claim" {
				accepted := answer.StatusCode == http.StatusOK
				if m.claimed.Store(accepted); accepted && m.roll(claimsPerPause) == 0 {
					m.pause()
				}
			}
			return nil
		},
	})
	return mux
}

func (m *member) roll(n int64) int64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.random.Int64N(n)
}

// signal reaches the worker and the git that it runs.
func (m *member) signal(s syscall.Signal) {
	if group := int(m.group.Load()); group != 0 {
		_ = syscall.Kill(-group, s)
	}
}

// sleep returns false once the run has ended.
func (m *member) sleep(d time.Duration) bool {
	select {
	case <-m.ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

func (m *member) pauseNowAndThen() {
	for m.sleep(time.Duration(m.roll(int64(betweenPauses)))) {
		m.pause()
	}
}

// pause stops the worker now. It is continued after up to three TTLs or, half of
// the time, once the others have made some updates, however slow the machine.
func (m *member) pause() {
	if !m.stopped.CompareAndSwap(false, true) {
		return
	}
	m.signal(syscall.SIGSTOP)
	m.book.notePause()
	length, until := time.Duration(m.roll(int64(3*ttl))), 0
	if m.roll(2) == 0 {
		until = len(m.book.soFar()) + 1 + int(m.roll(3))
	}
	m.pauses.Go(func() {
		began := time.Now()
		for m.sleep(length) && len(m.book.soFar()) < until && time.Since(began) < longestPause {
			length = 10 * time.Millisecond
		}
		m.signal(syscall.SIGCONT)
		m.stopped.Store(false)
	})
}
