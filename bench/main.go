package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"
)

// options is the command line.
type options struct {
	leasefence, etcd        string
	env                     []string
	systems, clients, loads choice
	rounds                  int
	duration                time.Duration

	scale             bool
	stores, scenarios choice
	shrink            int
	soakLength        time.Duration
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context) error {
	if len(os.Args) == 6 && os.Args[1] == peerCommand {
		return servePeer(ctx, os.Args[2], os.Args[3], os.Args[4], os.Args[5])
	}
	o, err := parseFlags()
	if err != nil {
		return err
	}
	fmt.Printf("%d cores, %s; median of %d interleaved rounds of %s.\n", runtime.NumCPU(), runtime.Version(), o.rounds, o.duration)
	if len(o.env) > 0 {
		fmt.Printf("Leasefence runs with `%s`.\n", strings.Join(o.env, " "))
	}
	if o.scale {
		return measureScale(ctx, o)
	}
	return compareSpeed(ctx, o)
}

func parseFlags() (*options, error) {
	o := &options{
		systems:   all(etcd, postgres, embedded, onRedis, synced, bare, empty),
		clients:   all(leanClient, stockClient),
		loads:     all(each(loads, func(l load) string { return l.name })...),
		stores:    all(embedded, onRedis),
		scenarios: all(each(scenarios, func(s scenario) string { return s.name })...),
	}
	o.scenarios.picked = slices.DeleteFunc(slices.Clone(o.scenarios.known), func(name string) bool { return name == "soak" })
	flag.StringVar(&o.leasefence, "leasefence", "../bin/leasefence", "the `binary` to measure")
	flag.StringVar(&o.etcd, "etcd", "../bin/etcd", "the `binary` of etcd, as built from the folder etcd")
	flag.Func("env", "set `NAME=VALUE` for the Leasefence processes; may be repeated", func(entry string) error {
		if !strings.Contains(entry, "=") {
			return errors.New("it is not of the form NAME=VALUE")
		}
		o.env = append(o.env, entry)
		return nil
	})
	flag.Var(&o.systems, "systems", "the `list` of systems to run")
	flag.Var(&o.clients, "clients", "the `list` of HTTP clients to run them with")
	flag.Var(&o.loads, "loads", "the `list` of loads")
	flag.IntVar(&o.rounds, "rounds", 5, "how many rounds to take the median of")
	flag.DurationVar(&o.duration, "duration", 2*time.Second, "the length of a round")
	flag.BoolVar(&o.scale, "scale", false, "measure how Leasefence scales instead")
	flag.Var(&o.stores, "stores", "with -scale, the `list` of stores")
	flag.Var(&o.scenarios, "scenarios", "with -scale, the `list` of scenarios; soak runs only if it is named")
	flag.IntVar(&o.shrink, "shrink", 1, "with -scale, divide the leases and events by this, for a quick look without verdicts")
	flag.DurationVar(&o.soakLength, "soak", 10*time.Minute, "the length of the soak")
	flag.Parse()
	switch {
	case flag.NArg() > 0:
		return nil, fmt.Errorf("%q is not a flag; separate a list with commas", flag.Arg(0))
	case o.rounds < 1 || o.rounds > 100:
		return nil, errors.New("-rounds must be from 1 to 100")
	case o.duration < 100*time.Millisecond || o.duration > time.Minute:
		return nil, errors.New("-duration must be from 100ms to 1m")
	case o.shrink < 1 || o.shrink > 100:
		return nil, errors.New("-shrink must be from 1 to 100")
	case o.soakLength < 3*time.Second || o.soakLength > 6*time.Hour:
		return nil, errors.New("-soak must be from 3s to 6h")
	}
	return o, nil
}

// choice is a flag that picks some of the known names.
type choice struct{ known, picked []string }

func all(names ...string) choice { return choice{known: names, picked: names} }

func (c *choice) has(name string) bool { return slices.Contains(c.picked, name) }
func (c *choice) String() string       { return strings.Join(c.picked, ",") }

func (c *choice) Set(list string) error {
	c.picked = nil
	for name := range strings.SplitSeq(strings.ToLower(list), ",") {
		name = strings.TrimSpace(name)
		if !slices.Contains(c.known, name) {
			return fmt.Errorf("%q is not one of %s", name, strings.Join(c.known, ", "))
		}
		if !c.has(name) {
			c.picked = append(c.picked, name)
		}
	}
	return nil
}

func progress(format string, args ...any) { fmt.Fprintf(os.Stderr, format+"\n", args...) }
