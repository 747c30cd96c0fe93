package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/guard"
	"github.com/leasefence/leasefence/internal/guard/database/server"
)

// sealerLag is how long a holder whose connection broke looks for a seal that explains it.
const sealerLag = time.Second

// diagnose turns a failure into FENCED if a newer holder has sealed: one that
// was evicted sees only a broken connection.
func (run Runner) diagnose(ctx context.Context, fence guard.Fence, failure error, left string) error {
	if _, known := errors.AsType[*api.Error](failure); known && left == "" {
		return failure
	}
	if left == "" {
		left = "That migration changed nothing."
	}
	broken := !server.Answered(failure)
	_, err := run.recheck(ctx, fence, broken)
	// A sealer polls for the lock, so the holder that it evicted can get there first.
	for start := time.Now(); broken && err == nil && time.Since(start) < sealerLag; {
		time.Sleep(sealerLag / 10)
		_, err = run.recheck(ctx, fence, false)
	}
	if refusal, ok := errors.AsType[*api.Error](err); ok && refusal.Code == api.CodeFenced {
		return api.Fenced(refusal.Refusal, "The database itself refused it.", left)
	}
	return fmt.Errorf("%w\n%s", failure, left)
}

// recheck reads the fence and the records again after a failure. With wait, it
// queues for the lock, behind the broken connection and any sealer that broke it.
func (run Runner) recheck(ctx context.Context, fence guard.Fence, wait bool) (History, error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*run.Patience)
	defer cancel()
	s, err := run.Open(ctx)
	if err != nil {
		return nil, err
	}
	defer s.Close()
	var refusal error
	if wait {
		_, refusal = s.Lock(ctx, fence, false)
	} else {
		_, refusal = s.Check(ctx, fence)
	}
	if refusal != nil && !errors.Is(refusal, api.ErrFenced) {
		return nil, refusal
	}
	h, err := readHistory(ctx, s, false)
	return h, cmp.Or(err, refusal)
}

// findOutcome finds out from the records whether a COMMIT with no reply landed.
func (run Runner) findOutcome(ctx context.Context, fence guard.Fence, last step, failure error, left string) error {
	h, err := run.recheck(ctx, fence, true)
	r, recorded := h.Find(last.version)
	switch fenced := errors.Is(err, api.ErrFenced); {
	case err != nil && !fenced:
		return api.Errorf(api.CodeUnavailable, "it is not known whether %q was committed (%v); see `leasefence migrate status` before you try again",
			last.during.Name, failure)
	case last.after == nil && !recorded, last.after != nil && recorded && r.Stamp() == last.after.Stamp():
		return nil
	case fenced:
		return err
	}
	return run.diagnose(ctx, fence, failure, left)
}

// noteRemains adds to a result what a failed write left of st's version.
func (run Runner) noteRemains(ctx context.Context, fence guard.Fence, result Result, st step, failure error) (Result, error) {
	if _, partly := errors.AsType[partialError](failure); !partly {
		return result, failure
	}
	change := Change{Action: ActionHalfDone, Version: st.version, Name: st.during.Name}
	h, err := run.recheck(ctx, fence, false)
	switch r, recorded := h.Find(st.version); {
	case err != nil:
		result.Changes = append(result.Changes, change)
	case recorded:
		result.note(change, &r)
		failure = fmt.Errorf("%w %s", failure, RepairAdvice(st.version))
	default:
		change.Action = ActionRolledBack
		result.note(change, nil)
	}
	return result, failure
}

// partialError is a failure that left part of its work behind.
type partialError struct{ error }

func (e partialError) Unwrap() error { return e.error }
