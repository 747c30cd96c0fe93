package cli

import (
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/leasefence/leasefence/api"
	"github.com/leasefence/leasefence/internal/agent"
	"github.com/leasefence/leasefence/internal/service/duration"
)

const statsDetails = `

A lease's hold runs from its grant to its end, and its wait is its time in the queue. Its gap is the
longest silence that its holder came back from, even if only to be FENCED. A lease is abandoned if
it lapsed and its holder never came back, and "the abandoned in all" is how long those would
together have blocked others. The report also lists up to ten reservations, which are leases held
for 30 minutes or more.

The advice is the shortest TTL that outlasts the gap of 99% of leases. It is one of 1s, 2s, 5s, 10s,
30s, 1m, 2m, 5m, 10m, 15m, 30m, 1h, 2h, 6h and 12h, kept within ttl.min and ttl.max. The other rows
are the next shorter TTL, those that outlast 50%, 90% and all of the gaps, and the one that most
leases had.

With fewer than 20 gaps there is no advice, and with fewer than 100 it is called a guess. If over 1%
of leases were abandoned, the report warns that the tail may be longer, since a holder that looks
dead may only have been slow.

It reads at most the newest 50,000 events and 20,000 held leases, says if there were more, and shows
the 50 busiest resources.`

func statsCommand() *cobra.Command {
	var since string
	cmd := holderCommand(&cobra.Command{
		Use:   "stats [RESOURCE]",
		Short: "Show hold times, heartbeat gaps and waits, and advise a TTL",
		Long: "Read the newest history and show, for each resource, the median and tail of hold times,\n" +
			"heartbeat gaps and waits, and what each of a few TTLs would have cost." + statsDetails,
		Args: cobra.MaximumNArgs(1),
	}, func(cmd *cobra.Command, a *agent.Agent, args []string) error {
		resource, err := subject(a, args)
		if err != nil {
			return err
		}
		q := api.StatsQuery{Resource: resource.Name}
		if q.Since, err = parseMoment(cmd.Context(), a.Service, "since", since); err != nil {
			return err
		}
		stats, err := a.Service.Stats(cmd.Context(), q)
		if err != nil {
			return err
		}
		return printResult(cmd, stats, func(w io.Writer) { printStats(w, stats) })
	})
	cmd.Flags().StringVar(&since, "since", "", "read no history before this `time`: "+momentExamples)
	return cmd
}

func printStats(w io.Writer, stats api.Stats) {
	window := stats.Window
	if window.Events == 0 {
		fmt.Fprintln(w, "No events are on record for this selection.")
	} else {
		fmt.Fprintf(w, "Events read: %d, from %s to %s.\n", window.Events,
			window.From.Local().Format(time.DateTime), window.To.Local().Format(time.DateTime+" MST"))
	}
	if window.Truncated {
		fmt.Fprintln(w, "Older events were not read. Name a resource to reach further back.")
	}
	if window.HeldTruncated {
		fmt.Fprintln(w, "Not every held lease was read, so a reservation may be missing. Name a resource to read fewer.")
	}
	if len(stats.Resources) != 1 {
		printUsage(w, "All resources", stats.Overall)
	}
	for _, r := range stats.Resources {
		printUsage(w, api.Printable(r.Resource), r.Usage)
	}
	if stats.MoreResources > 0 {
		fmt.Fprintf(w, "\nQuieter resources not shown: %d. Name one to see it.\n", stats.MoreResources)
	}
	if stats.Overall.Reservations > 0 {
		fmt.Fprintf(w, "\nReservations (held for %s or more): %d. Lease for the write, not for the whole task.\n",
			duration.Millis(stats.ReservationMs), stats.Overall.Reservations)
	}
	for _, r := range stats.Reservations {
		verb := "held"
		if r.StillHeld {
			verb = "has held"
		}
		fmt.Fprintf(w, "  %s %s %s for %s (token %d)\n", api.Printable(r.Holder), verb,
			api.Printable(api.Clip(strings.Join(r.Resources, ", "), 200)), duration.Millis(r.HeldMs), r.Token)
	}
}

func printUsage(w io.Writer, name string, u api.Usage) {
	fmt.Fprintf(w, "\n%s\n  leases %d, lapsed %d, abandoned %d, fenced %d (%.1f%%)\n", name, u.Leases, u.Lapsed, u.Abandoned, u.Fenced, 100*u.FenceRate)
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	header := "  \tmedian\tp90\tp99\tmax\tleases\n"
	for _, row := range []struct {
		name string
		api.Distribution
	}{{"hold", u.Hold}, {"longest gap", u.Gap}, {"wait", u.Wait}} {
		if row.Count > 0 {
			fmt.Fprintf(table, "%s  %s\t%s\t%s\t%s\t%s\t%d\n", header, row.name,
				duration.Millis(row.P50Ms), duration.Millis(row.P90Ms), duration.Millis(row.P99Ms), duration.Millis(row.MaxMs), row.Count)
			header = ""
		}
	}
	if u.EnoughData {
		fmt.Fprint(table, "\n  TTL\twould have lapsed\ta dead holder blocks\tthe abandoned in all\n")
	}
	for _, c := range u.Candidates {
		var marks string
		if c.TTLMs == u.TTLMs {
			marks += "  <- in use"
		}
		if c.TTLMs == u.RecommendedTTLMs {
			marks += "  <- advised"
		}
		fmt.Fprintf(table, "  %s\t%d (%.1f%%)\tup to %s\t%s%s\n",
			duration.Millis(c.TTLMs), c.WouldLapse, 100*c.LapseRate, duration.Millis(c.TTLMs), duration.Millis(c.BlockedMs), marks)
	}
	_ = table.Flush()
	fmt.Fprintf(w, "  %s\n", api.Printable(u.Advice))
}
