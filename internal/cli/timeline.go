package cli

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/agent"
	"github.com/leasefence/leasefence/internal/service/timeline"
)

func init() { register("", timelineCommand) }

// largestPage is the most events or leases that the service gives at once.
const largestPage = 1000

// timelineRun is one use of the command: what was asked, and what was found.
type timelineRun struct {
	Entries []timeline.Entry `json:"entries"`
	// Notes say what the entries leave out.
	Notes []string  `json:"notes"`
	AsOf  time.Time `json:"as_of"`

	agent        *agent.Agent
	resource     api.Resource
	holder       string
	since, until time.Time
	limit        int
	narrator     timeline.Narrator
	// next is where the history goes on.
	next string
}

func timelineCommand() *cobra.Command {
	var since, until string
	var follow bool
	t := &timelineRun{Entries: []timeline.Entry{}, Notes: []string{}}
	cmd := holderCommand(&cobra.Command{
		Use:   "timeline [RESOURCE]",
		Short: "Show grants, lapses, writes and refusals in order, with the silences",
		Long: "Print what happened to a resource, or to all of them. In a checkout it also shows the\n" +
			"writes to branches and databases that went around the guards.",
		Example: "  leasefence timeline db/migrations --since 14:20 --until 14:45\n  leasefence timeline --holder agent-A --follow",
		GroupID: groupLook,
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
	flags.BoolVarP(&follow, "follow", "f", false, "go on to print events as they happen; with --json, one entry a line")
	cmd.MarkFlagsMutuallyExclusive("follow", "until")
	return cmd
}

func (t *timelineRun) choose(ctx context.Context, args []string, since, until string) (err error) {
	if t.limit < 0 {
		return api.Invalidf("limit", "%d is negative; give 0 for all events", t.limit)
	}
	if t.resource, err = optionalResource(args); err != nil {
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
	events, err := t.events(ctx)
	if err != nil {
		return err
	}
	for _, e := range events {
		t.Entries = append(t.Entries, t.narrator.Add(e)...)
	}
	if t.until.IsZero() && len(t.narrator.Silent(t.AsOf, nil)) > 0 {
		live, err := t.agent.Service.Leases(ctx, api.LeasesQuery{Holder: t.holder, Limit: largestPage})
		if err != nil {
			return err
		}
		t.Entries = append(t.Entries, t.narrator.Silent(t.AsOf, live.Leases)...)
	}
	// Nobody knows whose a bypass was.
	if t.holder == "" {
		t.addBypasses(ctx, events)
	}
	timeline.Sort(t.Entries)
	return nil
}

// events returns the last t.limit events of the selection.
func (t *timelineRun) events(ctx context.Context) (events []api.Event, err error) {
	q := api.EventsQuery{Resource: t.resource.Name, Holder: t.holder, Since: t.since, Limit: largestPage}
	if t.until.IsZero() && t.limit > 0 && t.limit < largestPage {
		q.Tail, q.Limit = true, t.limit+1
	}
	cut := false
	for more := true; more; q.After = t.next {
		page, err := t.agent.Service.Events(ctx, q)
		if err != nil {
			return nil, err
		}
		t.next, t.AsOf = page.Next, page.AsOf
		more = page.More && !t.after(page.Events[len(page.Events)-1].At)
		events = append(events, slices.DeleteFunc(page.Events, func(e api.Event) bool { return t.after(e.At) })...)
		if t.limit > 0 && len(events) > t.limit {
			events, cut = events[len(events)-t.limit:], true
		}
	}
	if cut {
		t.Notes = append(t.Notes, fmt.Sprintf("There are events before these %d. Raise --limit, or give 0 for all.", t.limit))
	}
	return events, nil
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
	for e, err := range t.agent.Service.Follow(ctx, api.EventsQuery{Resource: t.resource.Name, Holder: t.holder, After: t.next}) {
		if err == nil {
			err = show(t.narrator.Add(e))
		}
		if err != nil {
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
