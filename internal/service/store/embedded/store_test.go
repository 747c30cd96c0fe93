package embedded

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/service/lease"
	"github.com/leasefence/leasefence/internal/service/store"
	"github.com/leasefence/leasefence/internal/service/store/storetest"
	"github.com/leasefence/leasefence/internal/testkit"
)

func mustOpen(t *testing.T, dir string, opts store.Options, files vfs.FS) *Store {
	t.Helper()
	s, err := open(dir, opts, files)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = s.Close() })
	return s
}

func copyOf(t *testing.T, dir string) string {
	t.Helper()
	copied := t.TempDir()
	if err := os.CopyFS(copied, os.DirFS(dir)); err != nil {
		t.Fatal(err)
	}
	return copied
}

func TestFormat1OpensWhereverItsMigrationIsCutOff(t *testing.T) {
	opts, clock := storetest.FixtureOptions()
	clock.Advance(storetest.FixtureAge)
	storetest.CheckFixture(t, mustOpen(t, copyOf(t, "testdata/format-v1"), opts, vfs.Default), "FENCED reset docs")

	marked := copyOf(t, "testdata/format-v1")
	if err := checkFormat(marked); err != nil {
		t.Fatal(err)
	}
	if format, _ := os.ReadFile(filepath.Join(marked, formatFile)); string(format) != "3\n" {
		t.Fatalf("the format is %q", format)
	}
	// One step is taken at each start, and only what was synced is kept of it.
	slow, memory, steps := opts, vfs.NewCrashableMem(), 0
	slow.Policy.Batch = 1
	if _, err := vfs.Clone(vfs.Default, memory, marked, marked, vfs.CloneSync); err != nil {
		t.Fatal(err)
	}
	for dir := marked; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		parent, err := memory.OpenDir(filepath.Dir(dir))
		if err != nil {
			t.Fatal(err)
		}
		if err := errors.Join(parent.Sync(), parent.Close()); err != nil {
			t.Fatal(err)
		}
	}
	for done := false; !done; steps++ {
		s := mustOpen(t, marked, opts, memory.CrashClone(vfs.CrashCloneCfg{}))
		storetest.CheckFixture(t, s, "FENCED reset docs")
		if err := s.Close(); err != nil {
			t.Fatal(err)
		}
		s = mustOpen(t, marked, slow, memory)
		done, memory = s.namespaces[api.DefaultNamespace].header.Repair.Set == 0, memory.CrashClone(vfs.CrashCloneCfg{})
		if err := s.Close(); err != nil {
			t.Fatal(err)
		}
	}
	if steps < 3 {
		t.Errorf("it was cut off only %d times", steps)
	}
}

func TestFormats2And3Open(t *testing.T) {
	opts, clock := storetest.FixtureOptions()
	if dir := os.Getenv(storetest.FixtureEnv); dir != "" {
		s := mustOpen(t, dir, opts, vfs.Default)
		storetest.WriteFixture(t, s, clock)
		storetest.WriteFormat3(t, s)
		return
	}
	clock.Advance(storetest.FixtureAge)
	storetest.CheckFormat2(t, mustOpen(t, copyOf(t, "testdata/format-v2"), opts, vfs.Default))
	storetest.CheckFormat3(t, mustOpen(t, copyOf(t, "testdata/format-v3"), opts, vfs.Default))
}

func TestANewerFormatIsRefusedUntouched(t *testing.T) {
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, formatFile), []byte("4\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := Open(dir, storetest.Options()); !errors.Is(err, store.ErrNewerFormat) {
		t.Fatalf("got %v", err)
	}
	if files, _ := os.ReadDir(filepath.Join(dir, pebbleDir)); len(files) > 0 {
		t.Fatalf("it wrote %v", files)
	}
}

// Only what was synced survives this crash, as in a power cut.
func TestWhatWasAnsweredSurvivesAPowerCut(t *testing.T) {
	opts, clock := storetest.FixtureOptions()
	dir, memory := t.TempDir(), vfs.NewCrashableMem()
	storetest.WriteFixture(t, mustOpen(t, dir, opts, memory), clock)
	afterCut := memory.CrashClone(vfs.CrashCloneCfg{})
	if err := os.Remove(filepath.Join(dir, lockFile)); err != nil {
		t.Fatal(err)
	}
	clock.Advance(time.Minute)
	storetest.CheckFixture(t, mustOpen(t, dir, opts, afterCut), "32 agent-C held 60s; resumed")
}

func TestARestoredBackupRevivesNoLease(t *testing.T) {
	opts, clock := storetest.FixtureOptions()
	opts.Policy.ClockFloor = true
	s := mustOpen(t, t.TempDir(), opts, vfs.Default)
	a := storetest.Do(t, s, storetest.Acquire("A", "db"))
	backup, err := s.Backup(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	clock.Advance(time.Second)
	storetest.Do(t, s, &lease.Release{ID: storetest.ID(a)})
	lost := storetest.Do(t, s, storetest.Acquire("B", "db"))

	clock.Advance(time.Second)
	restored := mustOpen(t, backup, opts, vfs.Default)
	for _, id := range []lease.ID{storetest.ID(a), storetest.ID(lost)} {
		if r := storetest.Do(t, restored, &lease.Renew{ID: id}); r.Refusal.Reason != api.ReasonReset {
			t.Errorf("renewing %d: %s %+v", id.Token, r.Outcome, r.Refusal)
		}
	}
	c := storetest.Do(t, restored, storetest.Acquire("C", "db"))
	if c.Lease.Token <= lost.Lease.Token || c.Leases[0].Holder != "A" {
		t.Fatalf("after token %d, got %+v after %+v", lost.Lease.Token, c.Lease, c.Leases)
	}

	// From then on it is a data folder like any other.
	if err := restored.Close(); err != nil {
		t.Fatal(err)
	}
	if r := storetest.Do(t, mustOpen(t, backup, opts, vfs.Default), &lease.Renew{ID: storetest.ID(c)}); r.Outcome != lease.Done {
		t.Errorf("after a restart: %s %+v", r.Outcome, r.Refusal)
	}
}

func TestACopyOfARunningStoreRevivesNoLeaseAndAMovedOneKeepsThem(t *testing.T) {
	dir, opts := t.TempDir(), storetest.Options()
	s := mustOpen(t, dir, opts, vfs.Default)
	a, b := storetest.Do(t, s, storetest.Acquire("A", "a")), storetest.Do(t, s, storetest.Acquire("B", "b"))
	if birth, _ := birthOf(dir); birth == "" {
		t.Skip("this file system keeps no time of birth, so a copy cannot be told from its original")
	}
	// The file system's clock is coarse.
	time.Sleep(20 * time.Millisecond)
	running := copyOf(t, dir)
	storetest.Do(t, s, &lease.Release{ID: storetest.ID(a)})
	if err := s.Close(); err != nil {
		t.Fatal(err)
	}
	if r := storetest.Do(t, mustOpen(t, running, opts, vfs.Default), &lease.Renew{ID: storetest.ID(a)}); r.Refusal.Reason != api.ReasonReset {
		t.Errorf("a released lease, in the copy: %s %+v", r.Outcome, r.Refusal)
	}
	if r := storetest.Do(t, mustOpen(t, copyOf(t, dir), opts, vfs.Default), &lease.Renew{ID: storetest.ID(b)}); r.Outcome != lease.Done {
		t.Errorf("a held lease, after a move: %s %+v", r.Outcome, r.Refusal)
	}
}

// failingFS takes one byte of a write and then fails it, while it has an error.
type failingFS struct {
	vfs.FS
	err atomic.Pointer[syscall.Errno]
}

func (fs *failingFS) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	file, err := fs.FS.Create(name, category)
	return failingFile{file, fs}, err
}

type failingFile struct {
	vfs.File
	fs *failingFS
}

func (f failingFile) Write(data []byte) (int, error) {
	if errno := f.fs.err.Load(); errno != nil && len(data) > 1 {
		n, _ := f.File.Write(data[:1])
		return n, &os.PathError{Op: "write", Err: *errno}
	}
	return f.File.Write(data)
}

func try(s *Store, op lease.Op) error {
	ctx, cancel := context.WithTimeout(context.Background(), 300*time.Millisecond)
	defer cancel()
	_, err := s.Do(ctx, store.Request{Namespace: api.DefaultNamespace, Op: op})
	return err
}

func TestAFullDiskRefusesUntilThereIsRoom(t *testing.T) {
	dir, files := t.TempDir(), &failingFS{FS: vfs.Default}
	s := mustOpen(t, dir, storetest.Options(), files)
	a := storetest.Do(t, s, storetest.Acquire("A", "a"))

	files.err.Store(new(syscall.ENOSPC))
	testkit.Eventually(t, "the disk to be reported full", func() bool {
		if err := try(s, &lease.Renew{ID: storetest.ID(a)}); err == nil {
			t.Fatal("a write to a full disk was acknowledged")
		}
		return errors.Is(s.Ready(t.Context()), errDiskFull)
	})
	if err := try(s, storetest.Acquire("B", "b")); !errors.Is(err, errDiskFull) {
		t.Fatalf("got %v", err)
	}

	files.err.Store(nil)
	testkit.Eventually(t, "the store to recover", func() bool { return s.Ready(t.Context()) == nil })
	storetest.Do(t, s, storetest.Acquire("C", "c"))
	if err := s.Close(); err != nil {
		t.Fatal(err)
	}
	listed := storetest.Do(t, mustOpen(t, dir, storetest.Options(), vfs.Default), &lease.List{Limit: 10}).Leases
	if len(listed) != 2 || listed[0].Holder != "A" || listed[1].Holder != "C" {
		t.Fatalf("after a restart there are %+v", listed)
	}
}

func TestADiskErrorFailsTheStoreForGood(t *testing.T) {
	files := &failingFS{FS: vfs.Default}
	s := mustOpen(t, t.TempDir(), storetest.Options(), files)
	files.err.Store(new(syscall.EIO))
	if _, err := s.Do(t.Context(), store.Request{Namespace: api.DefaultNamespace, Op: storetest.Acquire("A", "a")}); err == nil {
		t.Fatal("a failed write was acknowledged")
	}
	// Memory has the grant and the disk has not, so not even a read is answered.
	files.err.Store(nil)
	if err := try(s, &lease.List{Limit: 1}); err == nil || !strings.Contains(err.Error(), "needs a restart") {
		t.Fatalf("got %v", err)
	}
}

func TestRetentionLeavesOnlyTheHeader(t *testing.T) {
	opts, clock := storetest.FixtureOptions()
	s := mustOpen(t, t.TempDir(), opts, vfs.Default)
	storetest.Fill(t, s, "src", storetest.RetentionLoad(), time.Minute)
	storetest.OutliveRetention(t, s, clock)

	var keys []string
	s.disk.scan([]byte{0}, []byte{0xff}, false, func(key, _ []byte) bool {
		keys = append(keys, string(key))
		return len(keys) < 5
	})
	ns := s.namespaces[api.DefaultNamespace]
	inMemory := len(ns.held) + len(ns.changedLeases) + len(ns.changedMarks) + ns.sets[lease.Held].Len() + ns.sets[lease.HeldBy].Len() + ns.sets[lease.Deadlines].Len()
	if len(keys) != 1 || inMemory != 0 {
		t.Fatalf("there remain the keys %q, and %d entries in memory", keys, inMemory)
	}
}
