//go:build unix

package pauses

import (
	"slices"
	"strings"
	"sync"
	"testing"
)

type counts struct {
	acknowledged, lost int
	// refusedByResource are the FENCED writes whose claim had been answered 200,
	// and refusedEarlier all other refusals.
	refusedByResource, refusedEarlier int
	// failed updates were neither acknowledged nor refused, and may have landed.
	failed int
	pauses int
}

// ledger is what the workers were told, kept apart from the service and the counter.
type ledger struct {
	mu           sync.Mutex
	counts       counts
	acknowledged []string
	lost         map[string]bool
	failures     []string
}

func (l *ledger) note(o outcome, claimed bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case o.Error == "":
		l.acknowledged = append(l.acknowledged, o.ID)
	case o.Refused && claimed:
		l.counts.refusedByResource++
	case o.Refused:
		l.counts.refusedEarlier++
	default:
		l.counts.failed++
		l.failures = append(l.failures, o.Error)
	}
}

func (l *ledger) notePause() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.counts.pauses++
}

func (l *ledger) soFar() []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clip(l.acknowledged)
}

func (l *ledger) someFailures() []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.failures[:min(len(l.failures), 10)])
}

// audit counts as lost every update that was acknowledged before a read and is
// not in it, even if a later stale write brings it back.
func (l *ledger) audit(read func() string) counts {
	acknowledged, present := l.soFar(), map[string]bool{}
	for id := range strings.FieldsSeq(read()) {
		present[id] = true
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, id := range acknowledged {
		if !present[id] {
			l.lost[id] = true
		}
	}
	l.counts.acknowledged, l.counts.lost = len(acknowledged), len(l.lost)
	return l.counts
}

func TestAnUnacknowledgedUpdateDoesNotHideALoss(t *testing.T) {
	book := &ledger{lost: map[string]bool{}}
	book.note(outcome{ID: "a"}, true)
	book.note(outcome{ID: "b"}, true)
	book.note(outcome{ID: "c", Error: "no reply"}, true)
	if got := book.audit(func() string { return "a\nc\n" }); got != (counts{acknowledged: 2, lost: 1, failed: 1}) {
		t.Errorf("got %+v", got)
	}
}
