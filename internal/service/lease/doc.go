// Package lease is the rule book: grant, lapse, resume, queue and retention.
// It has no I/O and no clock, and imports only api. An operation and the time
// go in; changes to the Tables and a Result come out.
//
// The Redis store has the same rules in Lua, file for file. A change here needs
// its twin there, and the tests in internal/service/store hold the two equal.
//
// Three facts keep an operation's cost apart from the number of leases:
//
//   - Each resource key has a mark with the newest exclusive token granted on it,
//     and one with the newest granted below it, so the newest grant that overlaps
//     a name takes one look-up per segment. A shared grant sets no mark.
//   - A lapsed lease is superseded when that newest grant came after it.
//     A grant therefore need not visit the leases that it supersedes.
//   - A lease leaves the record with the event that ended it, so the history is
//     also the retention queue.
//
// Work that could grow without bound is done in batches, by later operations.
//
// Times are Unix milliseconds and durations milliseconds, unless named otherwise.
package lease
