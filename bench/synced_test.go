package main

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"testing"
)

func TestTheSyncedHandlerAnswersOnlyWhatItHasWritten(t *testing.T) {
	file, err := os.Create(filepath.Join(t.TempDir(), "log"))
	if err != nil {
		t.Fatal(err)
	}
	log := &syncedLog{file: file}
	var clients sync.WaitGroup
	for n := range 32 {
		clients.Go(func() {
			record := fmt.Appendf(nil, "<%d>", n)
			err := log.append(record)
			if stored, _ := os.ReadFile(file.Name()); err != nil || bytes.Count(stored, record) != 1 {
				t.Errorf("%s: got %v, and the log has %s", record, err, stored)
			}
		})
	}
	clients.Wait()
	if err := file.Close(); err != nil {
		t.Fatal(err)
	}
	if log.append([]byte("lost")) == nil {
		t.Error("a failed write was answered as done")
	}
}
