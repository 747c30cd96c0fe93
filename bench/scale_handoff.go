package main

import (
	"context"
)

func (sc *scale) handOff(ctx context.Context) error {
	s, err := sc.startAlone(ctx)
	if err != nil {
		return err
	}
	// One more client than there are waiters holds the lock.
	queue := func(waiters int) trial {
		return load{clients: waiters + 1, prefix: "queue", contended: true}.on(s, leanClient)
	}
	return sc.compare(ctx, "A hand-off, with 1,000 against 16 waiters", 2, timePerStep, queue(1000), queue(16))
}
