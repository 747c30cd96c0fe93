package embedded

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/leasefence/leasefence/internal/service/lease"
	"github.com/leasefence/leasefence/internal/service/store/storetest"
)

// slowCopyFS calls meanwhile after the first read of a log.
type slowCopyFS struct {
	vfs.FS
	meanwhile func()
}

func (fs *slowCopyFS) Open(name string, opts ...vfs.OpenOption) (vfs.File, error) {
	file, err := fs.FS.Open(name, opts...)
	if err != nil || !strings.HasSuffix(name, ".log") {
		return file, err
	}
	return slowCopyFile{file, fs.meanwhile}, nil
}

type slowCopyFile struct {
	vfs.File
	meanwhile func()
}

func (f slowCopyFile) Read(data []byte) (int, error) {
	defer f.meanwhile()
	return f.File.Read(data)
}

func bigGrant(n int) *lease.Acquire {
	op := storetest.Acquire("A", fmt.Sprint("r", n))
	op.Purpose = strings.Repeat("x", 4096)
	return op
}

func TestWritesWaitWhileABackupCopiesTheLog(t *testing.T) {
	files := &slowCopyFS{FS: vfs.Default}
	s := mustOpen(t, t.TempDir(), storetest.Options(), files)
	before := storetest.Do(t, s, storetest.Acquire("A", "db"))
	var meanwhile error
	files.meanwhile = sync.OnceFunc(func() { meanwhile = try(s, bigGrant(0)) })
	backup, err := s.Backup(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	if meanwhile == nil {
		t.Error("the log was written to while it was being copied")
	}
	storetest.Do(t, s, &lease.Release{ID: storetest.ID(before)})
	after := storetest.Do(t, mustOpen(t, backup, storetest.Options(), vfs.Default), storetest.Acquire("B", "db"))
	if len(after.Leases) != 1 || after.Leases[0].Token != before.Lease.Token {
		t.Fatalf("the backup has %+v", after.Leases)
	}
}

// These are enough grants to fill several logs, and to reuse one.
func TestEveryGrantSurvivesAPowerCutWhereverTheLogEnds(t *testing.T) {
	memory := vfs.NewCrashableMem()
	dir := t.TempDir()
	s := mustOpen(t, dir, storetest.Options(), memory)
	for n := 1; n <= 400; n++ {
		storetest.Do(t, s, bigGrant(n))
		if n%57 != 0 {
			continue
		}
		if err := s.lock.Unlock(); err != nil {
			t.Fatal(err)
		}
		restarted := mustOpen(t, dir, storetest.Options(), memory.CrashClone(vfs.CrashCloneCfg{}))
		if held := storetest.Do(t, restarted, &lease.List{Limit: 1}).Header.Held; held != int64(n) {
			t.Fatalf("%d of %d leases are left", held, n)
		}
		if err := restarted.Close(); err != nil {
			t.Fatal(err)
		}
	}
}
