package holder

import (
	"errors"
	"slices"
	"time"

	"github.com/leasefence/leasefence/api"
)

// A change is news to a holder if another made it after the holder's work began,
// and the holder has not been shown it. This file is the one place that decides so.

const (
	// slack widens a question by time, since the service counts back from when it is asked.
	slack = 2 * time.Second
	// lastWrites is how far back the last migration of a database is looked for.
	lastWrites = 100
)

// review is what others have done to one protected resource.
type review struct {
	resource api.Resource
	work     Work
	// began is when the work did, and planned when it did but for its files.
	began, planned time.Time
	news           []api.Change
	// reached is how far the history was read for it.
	reached Shown
	// pushed has each text that is known to have been pushed, by its branch.
	pushed map[[2]string]bool
}

// protected returns the resources of the project file that overlap resources.
func (c *Command) protected(resources Resources) Resources {
	return where(c.Protected, func(r api.Resource) bool { return resources.Overlaps(r) })
}

// Earliest returns the first of the times that are not zero.
func Earliest(times ...time.Time) (first time.Time) {
	for _, t := range times {
		if !t.IsZero() && (first.IsZero() || t.Before(first)) {
			first = t
		}
	}
	return first
}

// review finds the news that would stop an action or, with none, any action.
func (c *Command) review(r api.Resource, action api.Action) (v review, err error) {
	e := c.do(Inspect{Resource: r, Action: action})
	if v.resource, v.work, v.pushed = r, e.Work, map[[2]string]bool{}; e.Err != nil {
		return v, e.Err
	}
	v.planned = Earliest(c.s.Harness.Started, c.s.Shown[r.Key].Refused)
	atWork := !Earliest(v.work.Began, v.planned).IsZero()
	for _, l := range c.overlapping(Resources{r}) {
		v.planned, atWork = Earliest(v.planned, l.At), atWork || !l.Unread
	}
	v.began = Earliest(v.work.Began, v.planned)
	if v.work.HasDatabase && (action == api.ActionRun || action == "") {
		if v.news, err = c.olderTexts(v, action == ""); err != nil {
			return v, err
		}
	}
	if action == api.ActionRun && len(v.work.Files) == 0 {
		// One who only applies what others wrote has no plan that they could spoil.
		return v, nil
	}
	changes, err := c.changesSince(&v)
	if err != nil || (!atWork && len(changes) == 0 && action != api.ActionEdit) {
		return v, err
	}
	// An edit waits for the remote only if it would otherwise be refused.
	news, err := c.newsAmong(&v, changes, action != api.ActionEdit)
	if len(news) > 0 && action == api.ActionEdit {
		news, err = c.newsAmong(&v, changes, true)
	}
	v.news = append(where(v.news, func(older api.Change) bool {
		return slices.ContainsFunc(older.Work.Files, func(f api.File) bool { return !brings(news, f) })
	}), news...)
	return v, err
}

func sameText(f api.File) func(api.File) bool {
	return func(other api.File) bool { return other.Path == f.Path && other.Blob == f.Blob }
}

func brings(changes []api.Change, f api.File) bool {
	return slices.ContainsFunc(changes, func(change api.Change) bool { return slices.ContainsFunc(change.Work.Files, sameText(f)) })
}

// changesSince asks the service what others changed after the work began, beyond
// what was shown. It returns their times by this machine's clock.
func (c *Command) changesSince(v *review) ([]api.Change, error) {
	last, from := c.lastShown(*v), v.began
	since := v.began
	if last.Revision != "" && !last.At.Before(v.began) {
		since, from = time.Time{}, last.From
	}
	state, err := c.ask(v.resource, last.Revision, since)
	v.reached = Shown{Revision: state.Revision, From: Earliest(from, c.now()), At: c.now()}
	if own := c.s.Shown[v.resource.Key].Revision; err == nil && !v.began.IsZero() && last.Revision == "" && own != "" {
		// Only a revision can tell a history that was wiped from one in which nothing happened.
		var vouched api.State
		vouched, err = c.ask(v.resource, own, v.began)
		if !slices.ContainsFunc(state.Changes, isUnknown) {
			state.Changes = append(where(vouched.Changes, isUnknown), state.Changes...)
		}
	}
	for _, event := range state.Events {
		v.notePush(event.Work, event.Type)
	}
	for _, change := range state.Changes {
		v.notePush(change.Work, api.EventWrite)
	}
	return where(state.Changes, func(change api.Change) bool { return !change.At.Before(since.Truncate(time.Millisecond)) }), err
}

func isUnknown(change api.Change) bool { return change.Unknown }

// ask returns a state with the changes after a revision and from about a time on, of
// which either may be zero.
func (c *Command) ask(r api.Resource, seen string, since time.Time) (api.State, error) {
	for allowed := slack; ; {
		q, asked := api.StateQuery{Resource: r.Name, Holder: c.Holder, Seen: seen}, c.now()
		if !since.IsZero() {
			q.WithinMs = (max(0, asked.Sub(since)) + allowed).Milliseconds()
		}
		e := c.do(q)
		if took := c.now().Sub(asked); e.Err == nil && q.WithinMs != 0 && took > allowed {
			// This process stalled, so the service counted back from too late.
			allowed = 2 * took
			continue
		}
		if now := e.State.AsOf; now.Before(asked.Truncate(time.Millisecond)) || now.After(c.now()) {
			for i, change := range e.State.Changes {
				e.State.Changes[i].At = change.At.Add(c.now().Sub(now))
			}
		}
		return e.State, e.Err
	}
}

func (v *review) notePush(w api.Work, kind api.EventType) {
	if kind == api.EventWrite && w.Action == api.ActionPush {
		for _, f := range w.Files {
			v.pushed[[2]string{w.Branch, contentKey(f)}] = true
		}
	}
}

// lastShown returns the newest read of the history that reaches back to the
// beginning of the work: the holder's own, or one that its work tree had.
func (c *Command) lastShown(v review) (last Shown) {
	if v.began.IsZero() {
		return last
	}
	if own := c.s.Shown[v.resource.Key]; !own.From.After(v.began) {
		last = own
	}
	if tree := v.work.Shown; c.inherits(tree.At) && !tree.From.After(v.began) && tree.At.After(last.At) {
		last = tree
	}
	return last
}

// inherits reports whether what was done in or shown to the work tree at some time
// counts as the holder's own. A session has rivals there from when it starts.
func (c *Command) inherits(at time.Time) bool {
	return c.s.Harness.Started.IsZero() || at.Before(c.s.Harness.Started)
}

// known reports whether the holder wrote, or was shown, what a change brought.
func (c *Command) known(v review, change api.Change, key string) bool {
	return c.s.Shown[v.resource.Key].has(key) || (c.inherits(change.At) && v.work.Shown.has(key))
}

func (c *Command) isOwn(v review, change api.Change) bool {
	tree := change.Work.Tree
	return change.Holder == c.Holder || (tree != "" && tree == v.work.Tree && c.inherits(change.At))
}

// newsAmong adds others' commits to changes, and returns those that are news, with
// only their files that are.
func (c *Command) newsAmong(v *review, changes []api.Change, remote bool) (news []api.Change, _ error) {
	e := c.do(Compare{Resource: v.resource, Changes: changes, Since: v.began, Planned: v.planned, Remote: remote})
	found := e.Comparison
	changes = append(v.unreported(found.Commits), changes...)
	slices.SortStableFunc(changes, func(a, b api.Change) int { return a.At.Compare(b.At) })
	newer, told := map[[2]string]bool{}, map[string]bool{}
	for _, change := range slices.Backward(changes) {
		w := change.Work
		change.Work.Files = where(w.Files, func(f api.File) bool {
			replaced := newer[[2]string{w.Branch, f.Path}]
			newer[[2]string{w.Branch, f.Path}] = true
			have, inResource := found.Have[f.Path]
			builtOn := (have.Blob == f.Blob && !have.Since.After(v.began)) || slices.ContainsFunc(found.Had, sameText(f))
			known := told[contentKey(f)] || c.known(*v, change, contentKey(f)) || c.known(*v, change, listedKey(f))
			return inResource && !replaced && !builtOn && !known
		})
		// Only a command that applied no migration did more than its files tell.
		filesTellAll := len(w.Versions) > 0 || (len(w.Files) > 0 && w.Action != api.ActionRun)
		switch {
		case c.isOwn(*v, change), slices.Contains(found.Gone, w.Branch), c.wasShown(*v, change):
		case len(change.Work.Files)+w.MoreFiles == 0 && (filesTellAll || otherDatabase(w, v.work.Work)):
		default:
			news = append(news, change)
			for _, f := range change.Work.Files {
				told[contentKey(f)] = true
			}
		}
	}
	slices.Reverse(news)
	unshown := where(found.Collisions, func(change api.Change) bool {
		return slices.ContainsFunc(change.Work.Files, func(f api.File) bool { return !told[contentKey(f)] && !c.known(*v, change, contentKey(f)) })
	})
	return append(unshown, news...), e.Err
}

// unreported leaves out the commits whose push was reported, since the report says
// better whose they were, and when. They stay known after it has left the history.
func (v *review) unreported(commits []api.Change) []api.Change {
	return where(commits, func(commit api.Change) bool {
		unreported := slices.ContainsFunc(commit.Work.Files, func(f api.File) bool { return !v.pushed[[2]string{commit.Work.Branch, contentKey(f)}] })
		if !unreported {
			v.reached.Known = append(v.reached.Known, commitKey(commit))
		}
		return unreported
	})
}

// wasShown is for what no revision orders: a commit, and a read by the last release.
func (c *Command) wasShown(v review, change api.Change) bool {
	if isCommit(change) {
		return c.known(v, change, commitKey(change))
	}
	return change.Token != 0 && change.Token <= c.s.Shown[v.resource.Key].Token
}

func otherDatabase(a, b api.Work) bool {
	return a.Database != "" && b.Database != "" && a.Database != b.Database
}

// olderTexts returns another's last migration of the database, if it was made with
// a newer text of a file than the work tree has. That is news whenever work began.
func (c *Command) olderTexts(v review, anyDatabase bool) ([]api.Change, error) {
	e := c.do(api.EventsQuery{Resource: v.resource.Name, Types: []api.EventType{api.EventWrite}, Tail: true, Limit: lastWrites})
	var last []api.Change
	met := map[string]bool{"": true}
	for _, event := range slices.Backward(e.Events) {
		change, w := event.Change(), event.Work
		if w.Action != api.ActionRun || met[w.Database] || (!anyDatabase && w.Database != v.work.Database) {
			continue
		}
		met[w.Database] = true
		change.Work.Files = where(w.Files, func(f api.File) bool {
			rewriting := slices.ContainsFunc(v.work.Files, func(own api.File) bool { return own.Path == f.Path })
			return len(f.Was) > 0 && !rewriting && !c.known(v, change, contentKey(f))
		})
		if len(change.Work.Files) > 0 && !c.isOwn(v, change) {
			last = append(last, change)
		}
	}
	if len(last) == 0 {
		return nil, e.Err
	}
	e = c.do(Compare{Resource: v.resource, Changes: last})
	for i, change := range last {
		last[i].Work.MoreFiles, last[i].Detail = 0, "your checkout has an older text than it applied: get that one before you migrate"
		last[i].Work.Files = where(change.Work.Files, func(f api.File) bool {
			have := e.Comparison.Have[f.Path].Blob
			return have != f.Blob && slices.Contains(f.Was, have)
		})
	}
	return where(last, func(change api.Change) bool { return len(change.Work.Files) > 0 }), e.Err
}

// noNews is FENCED if there is news of resources. Only a read lifts that, and no
// retry. Otherwise it returns what the work tree holds of each.
func (c *Command) noNews(resources Resources, action api.Action) (reviews []review, _ error) {
	for _, r := range c.protected(resources) {
		v, err := c.review(r, action)
		if err != nil {
			return nil, err
		}
		if len(v.news) > 0 {
			// Dropping the lease or touching the files must not make the work look younger.
			c.s.changeShown(r, func(s *Shown) { s.Refused = Earliest(v.began, c.now()) })
			return nil, c.refuse(v, action, api.Changed(r.Name, v.news))
		}
		if c.noteShown(v); v.work.Conflict != nil {
			c.attempt = v.work.Conflict.Detail
			return nil, c.refuse(v, action, v.work.Conflict)
		}
		reviews = append(reviews, v)
	}
	return reviews, nil
}

// refuse puts a refusal in the history, and returns it.
func (c *Command) refuse(v review, action api.Action, refusal *api.Error) error {
	work := v.work.Work
	work.Action, work.Rival = action, refusal.CurrentHolder
	c.report(api.ReportRequest{
		LeaseID: c.leaseOn(v.resource), Resource: v.resource.Name, Also: c.subject.Names(),
		Type: api.EventFenced, Reason: refusal.Reason, Detail: c.attempt, Work: work,
	})
	return refusal
}

// withChanges adds to the refusal for a lost lease what others have done since its grant.
func (c *Command) withChanges(err error) error {
	refusal, fenced := errors.AsType[*api.Error](err)
	if !fenced || refusal.Code != api.CodeFenced || refusal.Changes != nil {
		return err
	}
	i := slices.IndexFunc(c.s.Lost, func(d MustRead) bool { return d.Refusal.Resource == refusal.Resource && !d.Since.IsZero() })
	if i < 0 || refusal.Reason == api.ReasonChanged {
		return err
	}
	since := c.s.Lost[i].Since
	state, _ := c.ask(api.Resource{Name: refusal.Resource}, "", since)
	refusal.Add(where(state.Changes, func(change api.Change) bool { return change.At.After(since) }))
	return err
}
