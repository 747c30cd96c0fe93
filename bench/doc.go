// Bench measures Leasefence against its peers. It is a module of its own, so that
// their dependencies stay out of the product, and it imports nothing from the
// product. It needs Linux, etcd and redis-server. Tables go to stdout as Markdown.
// A missed target is marked; only a wrong reply fails the run.
//
// # Systems
//
// Each is a set of processes on loopback in a temporary folder, under $TMPDIR,
// with an empty environment, and syncs every write before it answers.
//
//   - etcd: one node, through the official client's concurrency.Mutex, with one
//     etcd lease per client. It runs with a connection for each client and with
//     one for all, and ratios are to whichever is faster.
//   - embedded, redis: Leasefence with default settings, and what -env adds.
//     Redis runs with appendfsync always.
//   - bare: a chi handler over two Lua scripts, with no history or queue.
//   - empty: a handler that does nothing, which is the ceiling.
//
// Targets are judged with the lean HTTP client: a kept-alive connection each, read
// with http.ReadResponse. net/http's client, reported too, takes much of a small
// machine for itself.
//
// # Loads
//
// A cycle is an acquire and a release, and a client starts its next at once.
//
//   - one, many: 1 or 64 clients, each with its own resource.
//   - contended: 16 clients that wait in line for one.
//   - mix: 16 clients, each with its own, and four renews and four claims inside
//     each cycle. For etcd a renew is KeepAliveOnce, which it does not write to
//     disk. A claim checks, records and renews, so it is a transaction that puts
//     a key if the mutex is still owned, and then KeepAliveOnce.
//
// Every reply is checked, and each grant's token must exceed the one before it on
// that resource. A round starts when every client has finished a cycle. Systems
// take turns within each round, since absolute figures drift, and each figure is
// the median over the rounds. Latency is that of a whole cycle. Server CPU is user
// and system time of all the system's processes, Redis included.
package main
