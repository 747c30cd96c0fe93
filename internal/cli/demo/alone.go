package demo

import "github.com/leasefence/leasefence/api"

// playAlone has the agents take leases from the service, and write with plain
// SQL and git. Nothing at the place of the write looks at a token.
func (s *scene) playAlone() {
	acquire := func(holder, purpose string) (grant api.Grant) {
		s.do(func() (err error) {
			grant, err = s.service.Acquire(s.ctx, api.AcquireRequest{Resources: resources, Holder: holder, TTLMs: ttl.Milliseconds(), Purpose: purpose})
			return err
		})
		return grant
	}
	heartbeat := func(grant api.Grant) {
		s.do(func() error { return errorOf(s.service.Renew(s.ctx, api.RenewRequest{LeaseID: grant.LeaseID})) })
	}

	a := acquire(holderA, purposeA)
	s.say(holderA, saidGrantA, a.Token)

	s.at(aApplies)
	heartbeat(a)
	s.draft(holderA, name42, upA, subjectA)
	s.sql(upA)
	s.say(holderA, saidAppliesA)

	s.at(bAcquires)
	b := acquire(holderB, purposeB)
	s.say(holderB, saidGrantB, b.Token)

	s.at(bWrites)
	heartbeat(b)
	s.draft(holderB, name42, upB, subjectB)
	s.sql(down + upB)
	s.git(holderB, "push", "--quiet", "origin", branch)
	s.say(holderB, saidWritesB)

	s.at(bReleases)
	s.do(func() error {
		return errorOf(s.service.Release(s.ctx, api.ReleaseRequest{LeaseID: b.LeaseID, Note: noteB}))
	})
	s.say(holderB, saidReleaseB)
	s.leftByB = s.inspect()

	s.at(aWakes)
	s.say(holderA, saidWakesA)
	s.try(saidReapplyA, func() error {
		s.sql(down + upA)
		return nil
	})
	s.try(saidPushA, func() error {
		s.git(holderA, "push", "--quiet", "--force", "origin", branch)
		return nil
	})
}
