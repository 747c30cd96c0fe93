// Package simulation runs the holder's rule book against the service's, in one
// thread and from a seed. Holders run commands and jobs side by side, a step at a
// time, through lapses, revokes, crashes, outages and lost replies.
//
// The checks never look at a holder's state. They go by what really happened: the
// service's history, what the guards were asked, and what each holder was shown.
package simulation
