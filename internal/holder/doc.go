// Package holder is the rule book of one holder: what it may do, given what it
// has been granted, has lost and has read. It does no I/O, reads no clock, and
// imports only api.
//
// A [Command] pursues one [Goal]. [Command.Step] takes the holder's [State] and one
// [Event], changes the state, and returns the next [Step]. Its driver saves the
// state, takes the step, and comes back with what happened. Any number of
// commands may share a state, and any may be killed between two steps. outgrows.go says
// what must outlast a power cut too.
//
// What always holds, and the files that see to it:
//
//  1. A write goes out only under a lease that was sealed and whose state was
//     read (write.go).
//  2. A loss is never forgotten until its state was read, and a read does not hide
//     it from a job that still runs under the lost lease (mustread.go).
//  3. A job never outlives its lease. A holder never fences or blocks itself. A
//     step that fails leaves the holder with what it had (job.go, request.go,
//     seal.go, widen.go).
//  4. What another changed after this holder's work began stops its writes until it
//     has been shown, and nothing else does (news.go). What it changes itself goes
//     into the history, with or without a lease (report.go).
//  5. Under a harness, a read counts only once it has gone back to the model
//     (harness.go).
//  6. A guess about what a shell command did never permits a write (lastread.go).
//  7. An outage is never FENCED, and makes a holder forget nothing (answer.go).
//
// # One acquire
//
// The command starts in cli/acquire.go, and agent/leases.go turns its names into resources. In
// acquire.go:
//
//  1. If the holder lost a lease and has not read the state since, the answer is FENCED
//     (mustread.go). Leases that it still believes in are confirmed with the service.
//  2. It takes a Lock against the holder's other commands, and reuses or widens any lease of its
//     own that overlaps.
//  3. It notes the request with an idempotency key, then sends it (request.go). The service grants
//     the next token in service/lease/acquire.go, or in the same rules in Lua.
//  4. Seal: agent/targets.go finds the guard for each name, and each guard shuts the last holder
//     out. If a seal fails, the lease is released as unused (seal.go).
//  5. Read: agent/view.go reads the history and each guard, and the command prints that with any
//     news. The state records how far the holder has been shown (shown.go).
//
// # One push
//
// `leasefence push` and the remote helper behind `git push` both end in agent/push, which works out
// the protected resources that the commits change and calls Agent.Write. In write.go:
//
//  1. As for an acquire, it checks for a lost lease and takes the lock.
//  2. It claims the lease at the service. That catches most stale holders, but a pause can follow
//     it. A push with no lease takes one instead, and seals by its own step of the fence.
//  3. news.go asks the work tree when its work began, and the service (service/changes.go) and git
//     what others changed since. What the holder has not been shown makes the answer FENCED. Edits,
//     run, write and migrate use the same function.
//  4. Commit: guard/git pushes the branch and its fence ref in one atomic push, each from the commit
//     that it expects. The remote refuses both if a later holder has sealed.
//  5. The change goes to the history (report.go). If the remote refused the token, the holder
//     records its lease as lost.
package holder
