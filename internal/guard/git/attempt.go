package git

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/guard/git/fenceref"
)

// ErrInDoubt marks a push whose reply was lost while the remote could not be
// asked either. The holder's next push finds out.
var ErrInDoubt = errors.New("whether the push landed is not known yet; push again to find out, which is safe")

// RejectedError is a push that the remote turned down for reasons of its own.
type RejectedError struct {
	// Reasons has git's words for each ref.
	Reasons map[string]string
	text    string
}

func (e *RejectedError) Error() string { return e.text }

// Part is a guarded branch in a push.
type Part struct {
	*Branch
	PushRequest
}

// batch is refs that move together.
type batch struct {
	remote  *Remote
	pushes  []*push
	others  []Move
	options Options
	// stepwise is set once the host has refused an atomic push.
	stepwise bool
}

// Push moves branches and any other refs, all or none. It is FENCED unless each fence is
// still the holder's, nobody has rewritten its branch, and nobody else's commit is dropped
// or undone. More than one ref needs options.Atomic. It returns a result for each part.
func (r *Remote) Push(ctx context.Context, parts []Part, others []Move, options Options) ([]Pushed, error) {
	t := &batch{remote: r, others: others, options: options}
	for _, part := range parts {
		t.pushes = append(t.pushes, &push{Part: part, expected: *cmp.Or(part.Listed, new(part.Last[part.ref]))})
	}
	err := t.run(ctx)
	var results []Pushed
	for _, p := range t.pushes {
		if err == nil && p.why != "" && p.why != noAtomic && p.expected != p.SHA {
			p.journal()
		}
		results = append(results, p.result(err))
	}
	return results, err
}

func (t *batch) run(ctx context.Context) error {
	for _, p := range t.pushes {
		if err := p.prepare(ctx); err != nil {
			return err
		}
	}
	for try := 1; ; try++ {
		moving := slices.DeleteFunc(slices.Clone(t.pushes), func(p *push) bool { return p.expected == p.SHA })
		if len(moving)+len(t.others) == 0 {
			return nil
		}
		for _, p := range moving {
			if err := p.keep(ctx); err != nil {
				return err
			}
		}
		answer, err := t.attempt(ctx, moving)
		if err != nil || answer.err == nil {
			return err
		}
		if err := t.afterRefusal(ctx, answer, try); err != nil {
			return err
		}
	}
}

// afterRefusal returns nil if the push should be tried again. What the remote
// holds now, not the wording of its refusal, decides whether that is FENCED.
func (t *batch) afterRefusal(ctx context.Context, answer reply, try int) error {
	again := answer.contended() && try < maxTries && !slices.ContainsFunc(t.others, func(m Move) bool { return answer.reasons[m.Ref] == staleInfo })
	if again && try > 1 {
		if err := pause(ctx, try); err != nil {
			return err
		}
	}
	for _, p := range t.pushes {
		// A seal by itself shows whether it was the fence that the host would not take.
		own, ofFence := answer.reasons[p.ref], answer.reasons[p.fenceRef]
		sealing := p.opening && !again && !forOthersSake(ofFence)
		p.opening = p.opening && !sealing
		err := p.check(ctx)
		if _, refused := errors.AsType[*api.Error](err); refused || again && err != nil {
			return err
		}
		if sealing && err == nil && (p.unfenced != "" || p.uncut || own != ofFence || mentions(answer.words(), "leasefence: ")) {
			again, t.stepwise = true, false
		}
	}
	if again {
		return nil
	}
	return &RejectedError{answer.reasons, fmt.Sprintf("%v. Nothing was pushed, and the lease is not the cause", t.pushes[0].failure(answer))}
}

func (p *push) failure(answer reply) error {
	return p.remote.failure(fmt.Sprintf("push %q to", branchName(p.ref)), errors.New(answer.words()))
}

// attempt pushes once. With no error, the reply says for certain whether the
// refs moved.
func (t *batch) attempt(ctx context.Context, moving []*push) (reply, error) {
	if !t.stepwise {
		answer, err := t.attemptAtomic(ctx, moving)
		if err != nil || answer.err == nil || !answer.lacksAtomic() || t.options.Atomic {
			return answer, err
		}
		t.stepwise = true
	}
	// Moving the fence first narrows a stale holder's chance to the gap between
	// two pushes.
	p := moving[0]
	p.why = noAtomic
	step := p.next(p.tip, p.Fence, fenceref.Intent, p.move())
	if answer := p.sendStep(ctx, &step); answer.err != nil {
		return answer, nil //nolint:nilerr // the reply carries the failure
	}
	p.tip = step
	return p.resolveUnfenced(ctx, t.remote.send(ctx, t.options, p.move()))
}

// attemptAtomic is the fenced write. Each fence must move in it: git leaves a
// ref that does not change out of the transaction, and its lease with it.
func (t *batch) attemptAtomic(ctx context.Context, moving []*push) (reply, error) {
	options, moves := t.options, slices.Clone(t.others)
	var fenced []*push
	var steps []fenceref.Step
	for _, p := range moving {
		if p.opening || p.tip.Under(p.Fence) {
			step := p.next(p.tip, p.Fence, fenceref.Push, p.move())
			if err := p.write(ctx, &step); err != nil {
				return reply{}, err
			}
			fenced, steps, moves, options.Atomic = append(fenced, p), append(steps, step), append(moves, p.moveTo(step)), true
		} else if p.why == "" {
			p.why = "the host hides the fence ref from readers"
		}
		moves = append(moves, p.move())
	}
	answer := t.remote.send(ctx, options, moves...)
	switch {
	case answer.err == nil:
		for i, p := range fenced {
			p.remote.cacheTip(p.fenceRef, steps[i])
			if answer.upToDate && len(moves) == 2 {
				p.recordFound(ctx, steps[i])
			}
		}
		return answer, nil
	case answer.lacksAtomic(), len(moving) == 0:
		return answer, nil
	case len(fenced) == 0:
		return moving[0].resolveUnfenced(ctx, answer)
	}
	landed, err := fenced[0].landed(ctx, steps[0], answer.decided || answer.turnedAway())
	return fenced[0].resolve(answer, landed, err)
}

// recordFound tells Around that the branch got to its SHA by another way.
func (p *push) recordFound(ctx context.Context, step fenceref.Step) {
	found := p.next(step, p.Fence, fenceref.Found, p.move())
	p.sendStep(ctx, &found)
	p.expected = p.SHA
}

// landed finds out whether a step is on the fence. While the fence is still at
// the step's parent, a push that the host has not answered could yet land, so a
// void step takes its place first.
func (p *push) landed(ctx context.Context, step fenceref.Step, decided bool) (bool, error) {
	for try := 1; ; try++ {
		seen, err := p.observe(ctx)
		switch {
		case err != nil:
			return false, err
		case seen.tip.ID != step.Parent:
			steps, err := p.record(seen.tip)(ctx)
			return slices.ContainsFunc(steps, step.Same), err
		case decided:
			return false, nil
		}
		current := seen.heads[p.ref]
		void := p.next(seen.tip, p.Fence, fenceref.Void, Move{Ref: p.ref, Old: current, New: current})
		answer := p.sendStep(ctx, &void)
		if answer.err == nil || !answer.contended() || try == maxTries {
			return false, answer.err
		}
		if err := pause(ctx, try); err != nil {
			return false, err
		}
	}
}

// resolveUnfenced is resolve for a branch that was pushed with no fence. With none to
// void, a branch that has not moved proves nothing.
func (p *push) resolveUnfenced(ctx context.Context, answer reply) (reply, error) {
	if answer.err == nil || answer.decided || answer.turnedAway() {
		return answer, nil
	}
	seen, err := p.observe(ctx)
	current, q := seen.heads[p.ref], p.remote.inquire()
	switch {
	case err != nil || current == p.expected:
		return p.resolve(answer, false, ErrInDoubt)
	case current == p.SHA:
		return reply{}, nil
	case q.contains(ctx, p.expected, p.SHA):
		// A rewind cannot be told from a branch that has moved on.
		return answer, nil
	}
	q.obtain(ctx, current)
	landed := q.contains(ctx, current, p.SHA)
	return p.resolve(answer, landed, q.err)
}

// resolve joins a failed push's reply with what the remote showed afterwards.
func (p *push) resolve(answer reply, landed bool, unknown error) (reply, error) {
	switch {
	case landed:
		return reply{}, nil
	case unknown == nil, answer.decided, causeOf(answer.words()) != "":
		return answer, nil
	}
	return answer, fmt.Errorf("%w: %w", p.failure(answer), ErrInDoubt)
}
