package git

import (
	"context"
	"errors"
	"fmt"

	"github.com/leasefence/leasefence/internal/agent/guard/git/fenceref"
)

// ErrInDoubt marks a push whose reply was lost while the remote could not be
// asked either. The holder's next push finds out.
var ErrInDoubt = errors.New("whether the push landed is not known yet; push again to find out, which is safe")

// attempt pushes once. With no error, the reply says for certain whether the
// branch moved.
func (p *push) attempt(ctx context.Context) (reply, error) {
	if !p.tip.Under(p.Fence) {
		if p.why == "" {
			p.why = "the host hides the fence ref from readers"
		}
		return p.attemptAlone(ctx)
	}
	if p.why == "" {
		answer, err := p.attemptAtomic(ctx)
		if err != nil || answer.err == nil || !answer.lacksAtomic() {
			return answer, err
		}
		p.why = noAtomic
	}
	// Moving the fence first narrows a stale holder's chance to the gap between
	// two pushes.
	step := fenceref.Next(p.tip, p.Fence, fenceref.Intent, p.move())
	if answer := p.sendStep(ctx, &step); answer.err != nil {
		return answer, nil //nolint:nilerr // the reply carries the failure
	}
	p.tip = step
	return p.attemptAlone(ctx)
}

// attemptAtomic is the fenced write. The fence must move in it: git leaves a
// ref that does not change out of the transaction, and its lease with it.
func (p *push) attemptAtomic(ctx context.Context) (reply, error) {
	step := fenceref.Next(p.tip, p.Fence, fenceref.Push, p.move())
	if err := p.write(ctx, &step); err != nil {
		return reply{}, err
	}
	answer := p.remote.send(ctx, []string{"--atomic"}, p.moveTo(step), p.move())
	switch {
	case answer.err == nil:
		p.remote.cacheTip(p.fenceRef, step)
		if answer.upToDate {
			p.recordFound(ctx, step)
		}
		return answer, nil
	case answer.lacksAtomic():
		return answer, nil
	}
	landed, err := p.settle(ctx, step, answer.decided)
	return p.resolve(answer, landed, err)
}

// recordFound tells Around that the branch got to its SHA by another way.
func (p *push) recordFound(ctx context.Context, step fenceref.Step) {
	found := fenceref.Next(step, p.Fence, fenceref.Found, p.move())
	p.sendStep(ctx, &found)
	p.expected = p.SHA
}

// settle finds out whether a step is on the fence. While the fence is still at
// the step's parent, a push that the host has not answered could yet land, so a
// void step takes its place first.
func (p *push) settle(ctx context.Context, step fenceref.Step, decided bool) (landed bool, err error) {
	for try := 1; ; try++ {
		seen, err := p.observe(ctx)
		switch {
		case err != nil:
			return false, err
		case seen.tip.ID != step.Parent:
			return p.remote.contains(ctx, seen.tip.ID, step.ID)
		case decided:
			return false, nil
		}
		current := seen.heads[p.ref]
		void := fenceref.Next(seen.tip, p.Fence, fenceref.Void, fenceref.Move{Ref: p.ref, Old: current, New: current})
		answer := p.sendStep(ctx, &void)
		if answer.err == nil || !answer.contended() || try == maxTries {
			return false, answer.err
		}
		if err := pause(ctx, try); err != nil {
			return false, err
		}
	}
}

// attemptAlone pushes the branch under its own lease and no fence.
func (p *push) attemptAlone(ctx context.Context) (reply, error) {
	answer := p.remote.send(ctx, nil, p.move())
	if answer.err == nil || answer.decided {
		return answer, nil
	}
	landed, err := p.arrived(ctx)
	return p.resolve(answer, landed, err)
}

// arrived reports whether the remote has what was pushed. With no fence to
// void, a branch that has not moved proves nothing.
func (p *push) arrived(ctx context.Context) (bool, error) {
	seen, err := p.observe(ctx)
	current := seen.heads[p.ref]
	switch {
	case err != nil:
		return false, err
	case current == p.expected:
		return false, ErrInDoubt
	case current == p.SHA:
		return true, nil
	}
	if rewind, err := p.remote.contains(ctx, p.expected, p.SHA); rewind || err != nil {
		return false, err
	}
	if err := p.remote.obtain(ctx, current); err != nil {
		return false, err
	}
	return p.remote.contains(ctx, current, p.SHA)
}

// resolve joins a failed push's reply with what the remote showed afterwards.
func (p *push) resolve(answer reply, landed bool, inquiry error) (reply, error) {
	switch {
	case landed:
		return reply{}, nil
	case inquiry == nil, answer.decided, causeOf(answer.words()) != "":
		return answer, nil
	}
	return answer, fmt.Errorf("%w: %w", p.failure(answer), ErrInDoubt)
}
