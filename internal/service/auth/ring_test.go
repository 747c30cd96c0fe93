package auth

import (
	"context"
	"log/slog"
	"os"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestEachBreakAndRepairOfTheFileIsLoggedOnce(t *testing.T) {
	good := fixture(t)
	path := saved(t, good)
	ring, err := Load(path)
	must(t, err)
	var levels []string
	log := slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{ReplaceAttr: func(_ []string, a slog.Attr) slog.Attr {
		if a.Key == slog.LevelKey {
			levels = append(levels, a.Value.String())
		}
		return a
	}}))
	synctest.Test(t, func(t *testing.T) {
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		go ring.Watch(ctx, log)
		for _, text := range []string{good + "typo: [", good, good + "typo: [", good} {
			must(t, os.WriteFile(path, []byte(text), 0o600))
			time.Sleep(3 * reloadEvery)
			synctest.Wait()
		}
	})
	if want := []string{"ERROR", "INFO", "ERROR", "INFO"}; !slices.Equal(levels, want) {
		t.Errorf("the log has %v, want %v", levels, want)
	}
}
