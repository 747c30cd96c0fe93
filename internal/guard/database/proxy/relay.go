package proxy

import (
	"bufio"
	"errors"
	"io"
	"net"
	"slices"
	"sync/atomic"
)

// A session can drop its own mark, as a pool does when it resets a connection. So the
// relay follows where messages begin and end, and marks and checks such a session
// again before its next command, as it did before its first.

const bufferBytes = 16 << 10

// protocol follows one session. Its methods get whole messages, and return what is to be passed on.
type protocol interface {
	// size returns the length of a message from its first headerBytes.
	size(header []byte) int
	headerBytes() int
	// fromClient may call r.ask first. Its error ends the session.
	fromClient(r *relay, message []byte) ([]byte, error)
	// fromServer holds back the answers to what the proxy asked.
	fromServer(r *relay, message []byte) []byte
	// refusal tells the client why its session ends.
	refusal(err error) []byte
}

// relay is a session that is logged in.
type relay struct {
	protocol
	client, server net.Conn
	// database is the one that the client named.
	database string
	// welcome tells the client that it is logged in.
	welcome []byte
	// opening, if set, marks a session that is not yet, while the client takes in its welcome.
	opening []byte
	proxy   *Proxy
	// ended, if set, is called last.
	ended func()

	toServer *bufio.Writer
	// asking is true from ask until its answer.
	asking  atomic.Bool
	answers chan error
	// leaving is true once the client has asked the server to hang up.
	leaving atomic.Bool
	// hungUp is closed once the server has.
	hungUp chan struct{}
}

// run copies both ways until the server hangs up, and reports whether it did so unasked.
func (r *relay) run() (cut bool) {
	r.toServer, r.answers, r.hungUp = bufio.NewWriterSize(r.server, bufferBytes), make(chan error, 1), make(chan struct{})
	if r.ended != nil {
		defer r.ended()
	}
	clientDone := make(chan error, 1)
	var entered atomic.Bool
	go func() {
		var barred error
		if r.opening != nil {
			barred = r.ask(r.opening)
		}
		entered.Store(barred == nil)
		refused := r.pass(r.toServer, r.client, func(message []byte) ([]byte, error) {
			// A client listens for its refusal only once it has spoken.
			if barred != nil {
				return nil, barred
			}
			return r.fromClient(r, message)
		})
		clientDone <- refused
		if half, ok := r.server.(interface{ CloseWrite() error }); ok && refused == nil {
			_ = half.CloseWrite()
		} else {
			_ = r.server.Close()
		}
	}()
	toClient := bufio.NewWriterSize(r.client, bufferBytes)
	_, _ = toClient.Write(r.welcome)
	_ = r.pass(toClient, r.server, func(message []byte) ([]byte, error) { return r.fromServer(r, message), nil })
	cut = len(clientDone) == 0 && entered.Load()
	if close(r.hungUp); !cut {
		if refused := <-clientDone; refused != nil {
			_, _ = r.client.Write(r.refusal(refused))
		}
	}
	_ = r.client.Close()
	_ = r.server.Close()
	return cut && !r.leaving.Load()
}

// pass copies what edit makes of each message, until either side fails. Only edit's error is returned.
func (r *relay) pass(to *bufio.Writer, from io.Reader, edit func(message []byte) ([]byte, error)) error {
	in := bufio.NewReaderSize(flushing{from, to}, bufferBytes)
	for message := []byte(nil); ; {
		header, lost := in.Peek(r.headerBytes())
		if lost == nil {
			size := max(r.size(header), len(header))
			message = slices.Grow(message[:0], size)[:size]
			_, lost = io.ReadFull(in, message)
		}
		if lost != nil {
			return nil //nolint:nilerr // a side that is gone needs no telling
		}
		edited, err := edit(message)
		if err != nil {
			return err
		}
		// A write that failed fails the next flush too.
		_, _ = to.Write(edited)
	}
}

// flushing sends what has been passed on before it waits for more.
type flushing struct {
	io.Reader
	passed *bufio.Writer
}

func (f flushing) Read(p []byte) (int, error) {
	if err := f.passed.Flush(); err != nil {
		return 0, err
	}
	return f.Reader.Read(p)
}

// ask sends a message that marks an idle session, and then checks the lease.
func (r *relay) ask(message []byte) error {
	r.asking.Store(true)
	_, _ = r.toServer.Write(message)
	if err := r.toServer.Flush(); err != nil {
		return err
	}
	select {
	case err := <-r.answers:
		if err != nil {
			return err
		}
		return r.proxy.gate.Enter(r.proxy.closing)
	case <-r.hungUp:
		return io.EOF
	}
}

func (r *relay) answer(marked bool) {
	r.asking.Store(false)
	if marked {
		r.answers <- nil
	} else {
		r.answers <- errUnmarked
	}
}

var errUnmarked = errors.New("the session could not be marked with its lease, so no later holder could end it")
