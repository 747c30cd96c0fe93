package main

import (
	"io"
	"net/http"
	"os"
	"sync"
)

// syncedLog is the least that a durable service can do: it appends each request to a
// file, and answers after an fsync, which the requests that are waiting share.
type syncedLog struct {
	file *os.File

	// writing is held for a whole append and fsync.
	writing sync.Mutex
	mu      sync.Mutex
	next    *syncedGroup
}

type syncedGroup struct {
	data []byte
	err  error
	done chan struct{}
}

func (l *syncedLog) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err == nil {
		err = l.append(body)
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
	}
}

// append has the first caller of a group write it, so a lone one waits for nobody.
func (l *syncedLog) append(record []byte) error {
	l.mu.Lock()
	first := l.next == nil
	if first {
		l.next = &syncedGroup{done: make(chan struct{})}
	}
	group := l.next
	group.data = append(group.data, record...)
	l.mu.Unlock()
	if first {
		l.write(group)
	}
	<-group.done
	return group.err
}

func (l *syncedLog) write(group *syncedGroup) {
	defer close(group.done)
	l.writing.Lock()
	defer l.writing.Unlock()
	l.mu.Lock()
	l.next = nil
	l.mu.Unlock()
	if _, group.err = l.file.Write(group.data); group.err == nil {
		group.err = l.file.Sync()
	}
}
