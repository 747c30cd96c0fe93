package main

import (
	"context"
	"errors"
	"testing"
)

func TestATokenThatDoesNotRiseIsRefused(t *testing.T) {
	for _, next := range []int64{0, 4, 5} {
		var f fence
		if err := f.raise(5); err != nil {
			t.Fatal(err)
		}
		if f.raise(next) == nil {
			t.Errorf("token %d was accepted after 5", next)
		}
	}
}

func TestOneFailedStepFailsTheTrialWithItsCause(t *testing.T) {
	refused := errors.New("refused")
	for _, good := range []int{0, 100} {
		failing := trial{system: &system{}, connect: func(ctx context.Context) ([]step, error) {
			left := good
			waiting := func() error { return sleep(ctx, patience) }
			return []step{waiting, func() error {
				if left--; left < 0 {
					return refused
				}
				return nil
			}}, nil
		}}
		_, err := failing.run(t.Context(), patience, func(ctx context.Context) error { return sleep(ctx, patience) })
		if !errors.Is(err, refused) {
			t.Errorf("after %d good steps: got %v", good, err)
		}
	}
}
