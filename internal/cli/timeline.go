package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/api/client"
	"github.com/leasefence/leasefence/internal/agent"
	"github.com/leasefence/leasefence/internal/service/timeline"
)

const (
	// largestPage is the most events or leases that the service gives at once,
	// and mostEntries the most of the timeline.
	largestPage, mostEntries = 1000, 10_000
	// firstReadPatience is how long a server may take to read a long history.
	firstReadPatience = 2 * time.Minute
	// followPause gathers a busy namespace's events into fewer queries.
	followPause = 200 * time.Millisecond
)

// timelineRun is one use of the command: what was asked, and what was found.
type timelineRun struct {
	Entries []timeline.Entry `json:"entries"`
	// Notes say what the entries leave out.
	Notes []string  `json:"notes"`
	AsOf  time.Time `json:"as_of"`
	// KnownSince is set if the history before this time has been dropped.
	KnownSince time.Time `json:"known_since,omitzero"`

	agent        *agent.Agent
	resource     api.Resource
	holder       string
	since, until time.Time
	limit        int
	// last is the id of the newest event that was read.
	last string
}

const timelineDetails = `

A row with no token needed no lease. A push with none has a row only if it changed a protected file
or dropped others' commits. A grant for "one write" is one that a push or write took for itself.
Losing a lease is one FENCED row, however many processes hear of it, and each later attempt is
another. Renewals are not recorded, so some silences get no row, but the release row gives the
longest.

A command under run gets one write when it ends, if a version table or the schema has changed. A run
that was fenced gets none, and "leasefence state" shows what it changed. If several folders share a
database, ask for database:NAME to see the holders of them all. Writes that PostgreSQL's triggers
refused show as one FENCED row with their count, and on the web page only after the next acquire.

For a write around a guard, ~ marks the latest time that it can have happened. A change that was
undone again is not shown. Without a RESOURCE, the ten most recently active branches are checked. A
remote or database that does not answer is named on stderr.

The service keeps a namespace's timeline in memory until 15 minutes after the last query.`

func timelineCommand() *cobra.Command {
	var since, until string
	var follow bool
	t := &timelineRun{Entries: []timeline.Entry{}, Notes: []string{}}
	cmd := holderCommand(&cobra.Command{
		Use:   "timeline [RESOURCE]",
		Short: "Show grants, lapses, writes and refusals in order, with the silences",
		Long: "Print what happened to a resource, or to all of them. In a checkout it also shows the\n" +
			"writes to branches and databases that went around the guards." + timelineDetails,
		Example: "  leasefence timeline db/migrations --since 14:20 --until 14:45\n  leasefence timeline --holder agent-A --follow",
		Args:    cobra.MaximumNArgs(1),
	}, func(cmd *cobra.Command, a *agent.Agent, args []string) (err error) {
		ctx := cmd.Context()
		// Only the flag filters: an agent's shell has the variable set to its own name.
		if t.agent = a; cmd.Flags().Lookup("holder").Value.String() != "" {
			t.holder = a.Holder
		}
		if err := t.choose(ctx, args, since, until); err != nil {
			return err
		}
		if err := t.read(ctx); err != nil {
			return err
		}
		if follow {
			return t.follow(cmd)
		}
		if wantsJSON(cmd) {
			return writeJSON(cmd.OutOrStdout(), t)
		}
		if len(t.Entries) == 0 {
			fmt.Fprintf(cmd.OutOrStdout(), "No events match in the namespace %q.\n", a.Service.Namespace())
		}
		defer t.printNotes(cmd)
		return (&timeline.Printer{W: cmd.OutOrStdout(), Zone: time.Local}).Print(t.Entries)
	})
	flags := cmd.Flags()
	flags.Lookup("holder").Usage = "show only the events of the holder with this `name`"
	flags.StringVar(&since, "since", "", "start at this `time`: "+momentExamples)
	flags.StringVar(&until, "until", "", "end at this `time`")
	flags.IntVar(&t.limit, "limit", 500, "show the last `N` events that match; 0 for all")
	flags.BoolVarP(&follow, "follow", "f", false, "go on to print events as they happen; with --json, one entry per line")
	cmd.MarkFlagsMutuallyExclusive("follow", "until")
	return cmd
}

func (t *timelineRun) choose(ctx context.Context, args []string, since, until string) (err error) {
	if t.limit < 0 {
		return api.Invalidf("limit", "%d is negative; give 0 for all events", t.limit)
	}
	if t.resource, err = subject(t.agent, args); err != nil {
		return err
	}
	if t.since, err = parseMoment(ctx, t.agent.Service, "since", since); err != nil {
		return err
	}
	if t.until, err = parseMoment(ctx, t.agent.Service, "until", until); err != nil {
		return err
	}
	if t.after(t.since) {
		return api.Invalidf("until", "%s is before --since, %s", t.until.Format(time.DateTime), t.since.Format(time.DateTime))
	}
	return nil
}

// after reports whether a time is past --until. Lines show whole seconds, and
// the one that shows that very second belongs to the selection.
func (t *timelineRun) after(at time.Time) bool {
	return !t.until.IsZero() && at.Truncate(time.Second).After(t.until)
}

func (t *timelineRun) read(ctx context.Context) error {
	entries, cut, err := t.newEntries(ctx, t.limit)
	if err != nil {
		return err
	}
	t.Entries = append(t.Entries, entries...)
	if cut {
		t.Notes = append(t.Notes, fmt.Sprintf("There are events before these %d. Raise --limit, or give 0 for all.", t.limit))
	} else if t.KnownSince.After(t.since) {
		t.Notes = append(t.Notes, fmt.Sprintf("The history before %s is no longer kept.", t.KnownSince.Local().Format(time.DateTime)))
	}
	// Nobody knows whose a bypass was.
	if t.holder == "" {
		t.addBypasses(ctx, entries)
	}
	timeline.Sort(t.Entries)
	return nil
}

// newEntries returns those of the selection that were recorded since the last
// call. With a limit, it returns that many events and the silences among them.
func (t *timelineRun) newEntries(ctx context.Context, limit int) (entries []timeline.Entry, cut bool, err error) {
	q := api.TimelineQuery{Resource: t.resource.Name, Holder: t.holder, Since: t.since, After: t.last, NoSpans: true, Limit: mostEntries}
	if !t.until.IsZero() {
		q.Until = t.until.Truncate(time.Second).Add(time.Second - 1)
	}
	if limit > 0 && limit < mostEntries/4 {
		q.Limit = 2*limit + 2
	}
	for events := 0; !cut; {
		page, err := t.page(ctx, q)
		if err != nil {
			return nil, false, err
		}
		if q.Before == "" {
			t.last, t.AsOf, t.KnownSince = page.LastEvent, page.AsOf, page.KnownSince
		}
		for _, entry := range slices.Backward(page.Entries) {
			if entry.ID != "" {
				events++
			}
			if cut = limit > 0 && events > limit; cut {
				break
			}
			entries = append(entries, entry)
		}
		if q.Before = page.Earlier; q.Before == "" {
			break
		}
	}
	slices.Reverse(entries)
	return entries, cut, nil
}

func (t *timelineRun) page(ctx context.Context, q api.TimelineQuery) (api.Timeline, error) {
	for giveUp := time.Now().Add(firstReadPatience); ; {
		page, err := t.agent.Service.Timeline(ctx, q)
		if !errors.Is(err, client.ErrOverloaded) || ctx.Err() != nil || time.Now().After(giveUp) {
			return page, err
		}
	}
}

func (t *timelineRun) follow(cmd *cobra.Command) error {
	ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	show := (&timeline.Printer{W: cmd.OutOrStdout(), Zone: time.Local}).Print
	if wantsJSON(cmd) {
		show = func(entries []timeline.Entry) error {
			for _, entry := range entries {
				if err := writeJSON(cmd.OutOrStdout(), entry); err != nil {
					return err
				}
			}
			return nil
		}
	}
	t.printNotes(cmd)
	if err := show(t.Entries); err != nil {
		return err
	}
	// The stream only says when to ask. One answer can cover many of its events.
	shown := map[string]bool{}
	// A silence is printed when it ends. If only a heartbeat ended it, it comes with
	// each answer until its holder's next event.
	silent := map[string]time.Time{}
	printed := func(entry timeline.Entry) bool {
		if entry.Type != api.EventSilence || entry.Ongoing {
			return entry.Ongoing
		}
		again := silent[entry.Holder].Equal(entry.From)
		silent[entry.Holder] = entry.From
		return again
	}
	for _, entry := range t.Entries {
		printed(entry)
	}
	for e, err := range t.agent.Service.Follow(ctx, api.EventsQuery{Resource: t.resource.Name, Holder: t.holder, After: cmp.Or(t.last, "0")}) {
		if err != nil {
			return err
		} else if shown[e.ID] {
			continue
		}
		time.Sleep(followPause)
		entries, _, err := t.newEntries(ctx, 0)
		if err != nil && ctx.Err() == nil {
			return err
		}
		clear(shown)
		for _, entry := range entries {
			shown[entry.ID] = true
		}
		if err := show(slices.DeleteFunc(entries, printed)); err != nil {
			return err
		}
	}
	return nil
}

func (t *timelineRun) printNotes(cmd *cobra.Command) {
	for _, note := range t.Notes {
		fmt.Fprintln(cmd.ErrOrStderr(), "Note:", api.Printable(note))
	}
}

const momentExamples = "15m or 2d ago, 14:26, 2026-01-31, or 2026-01-31T14:26:00Z"

// parseMoment reads a flag that names a time, and returns zero for none. The
// store's clock stamps the events, so "15m" counts back from that one.
func parseMoment(ctx context.Context, service *client.Client, flag, text string) (time.Time, error) {
	if text == "" {
		return time.Time{}, nil
	}
	if _, err := timeline.ParseMoment(text, time.Now()); err != nil {
		return time.Time{}, api.Invalidf(flag, "%v; give %s", err, momentExamples)
	}
	page, err := service.Events(ctx, api.EventsQuery{Tail: true, Limit: 1})
	if err != nil {
		return time.Time{}, err
	}
	return timeline.ParseMoment(text, page.AsOf.Local())
}
