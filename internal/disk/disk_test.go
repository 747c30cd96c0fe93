package disk_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/leasefence/leasefence/internal/disk"
)

func TestSaveSurvivesAKilledWritersLeftover(t *testing.T) {
	path := filepath.Join(t.TempDir(), "value.json")
	if err := os.WriteFile(path+".next", []byte(`{"format":1,"da`), 0o400); err != nil {
		t.Fatal(err)
	}
	var got string
	if err := errors.Join(disk.Save(path, "new", 0o600), disk.Load(path, &got)); err != nil || got != "new" {
		t.Fatalf("got %q, %v", got, err)
	}
}

func TestLoadRefusesWhatItCannotTrust(t *testing.T) {
	for text, want := range map[string]string{
		`{"format":2,"data":["another","shape"]}`: "upgrade leasefence",
		`{"data":["another","shape"],"format":2}`: "upgrade leasefence",
		`{"format":1,"da`:                         "damaged",
		`{"data":{}}`:                             "damaged",
		``:                                        "damaged",
	} {
		path := filepath.Join(t.TempDir(), "value.json")
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		if err := disk.Load(path, new(map[string]int)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}

func TestLockWaitsOnlyUpToItsLimit(t *testing.T) {
	alone := disk.Lock{Path: filepath.Join(t.TempDir(), "lock"), Mode: 0o600}
	shared := alone
	shared.Shared = true
	var unlocks []func()
	for range 2 {
		unlock, err := shared.Take(t.Context(), 0)
		if err != nil {
			t.Fatal(err)
		}
		unlocks = append(unlocks, unlock)
	}
	for _, unlock := range unlocks {
		if _, err := alone.Take(t.Context(), 1); !errors.Is(err, disk.ErrBusy) {
			t.Fatalf("got %v, want ErrBusy", err)
		}
		unlock()
	}
	unlock, err := alone.Take(t.Context(), 0)
	if err != nil {
		t.Fatal(err)
	}
	unlock()
}

func logged(t *testing.T, path string) (l disk.Logged, saved, latest string) {
	t.Helper()
	l, err := disk.ReadLogged(path)
	if err := errors.Join(err, l.Saved(&saved), l.Latest(&latest)); err != nil {
		t.Fatal(err)
	}
	return l, saved, latest
}

func TestALogCutAnywhereGivesAValueThatWasWritten(t *testing.T) {
	path, values := filepath.Join(t.TempDir(), "value.json"), []string{"saved", "first\n", "second"}
	for i, value := range values {
		l, _, _ := logged(t, path)
		write := l.Add
		if i == 0 {
			write = l.Save
		}
		if err := write(value); err != nil {
			t.Fatal(err)
		}
	}
	whole, _ := os.ReadFile(path + disk.LogSuffix)
	var met []string
	for length := range len(whole) + 1 {
		if err := os.WriteFile(path+disk.LogSuffix, whole[:length], 0o600); err != nil {
			t.Fatal(err)
		}
		l, _, latest := logged(t, path)
		met = append(met, latest)
		err := l.Add("next")
		if _, saved, latest := logged(t, path); err != nil || saved != "saved" || latest != "next" {
			t.Fatalf("after %q: got %q and %q, %v", whole[:length], saved, latest, err)
		}
	}
	if met = slices.Compact(met); !slices.Equal(met, values) {
		t.Errorf("got %q", met)
	}
}

func TestALogStaysShortAndEndsWithItsSavedValue(t *testing.T) {
	path := filepath.Join(t.TempDir(), "value.json")
	for i, want := 0, ""; i < 200; i++ {
		l, _, latest := logged(t, path)
		if latest != want {
			t.Fatalf("value %d is %.10q", i, latest)
		}
		if want = fmt.Sprintf("%-1000d", i); l.Add(want) != nil {
			t.Fatal("it was not added")
		}
	}
	if log, _ := os.ReadFile(path + disk.LogSuffix); len(log) > 50_000 {
		t.Errorf("the log has %d bytes", len(log))
	}
	// This leaves the log, as a writer does that is killed in the middle of a Save.
	err := disk.Save(path, "new", 0o600)
	if _, _, latest := logged(t, path); err != nil || latest != "new" {
		t.Errorf("got %.10q, %v", latest, err)
	}
}
