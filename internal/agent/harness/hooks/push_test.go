package hooks_test

import (
	"testing"

	"github.com/leasefence/leasefence/internal/agent/harness/hooks"
)

func TestForcedAndRawPushesAreSentToTheFencedOne(t *testing.T) {
	eachHarness(t, func(t *testing.T, w *world, h *hooks.Harness) {
		a := w.session(h, "a")
		a.denies(a.sh("git push --force origin main"), "--force", "`leasefence push main`")
		a.denies(a.sh("git fetch && (env A=b git push --force-with-lease)"), "--force-with-lease", "leasefence push")
		a.denies(a.sh("git switch -c feat/x && git push -u origin HEAD"), "protected", "`leasefence push feat/x`")
		a.denies(a.sh("git push origin HEAD:$(cat name)"), "Write the branch's name out", "leasefence push")
		a.passes(a.sh("git commit -q --allow-empty -m 'Never git push --force' && git push -q origin HEAD:feature"))
		if w.remote.Branch("feature") == "" || w.remote.Branch("feat/x") != "" || w.requests.Load() != 0 {
			t.Error("the wrong branch was pushed, or the service was asked")
		}
	})
}

func TestAnApprovedPushLandsOnlyIfNobodyCame(t *testing.T) {
	eachHarness(t, func(t *testing.T, w *world, h *hooks.Harness) {
		a, b := w.session(h, "a"), w.session(h, "b")
		w.shared.Git("switch", "-qc", "feat/x")
		approved := w.shared.Commit("x", "1\n", "Approved")
		a.passes(a.sh("leasefence acquire git:feat/x"))
		a.passes(a.sh("leasefence push", func() {
			w.wantHolder("git:feat/x", "")
			w.service.Advance(pastTTL)
		}))
		w.shared.Commit("x", "2\n", "Approved too late")
		late := a.sh("leasefence push", func() { b.passes(b.sh("leasefence acquire git:feat/x && leasefence release")) })
		w.wantText(late.shown, "FENCED")
		if got := w.remote.Branch("feat/x"); late.code != 77 || got != approved {
			t.Errorf("exit %d, and the branch is at %s, not %s", late.code, got, approved)
		}
	})
}
