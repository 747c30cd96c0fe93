// Bench measures Leasefence against its peers. It is a module of its own, so that
// their dependencies stay out of the product, and it imports nothing from the
// product. It needs Linux, redis-server, PostgreSQL, and the etcd that `make bench`
// builds from the folder etcd. Tables go to stdout as Markdown. A missed target is
// marked; only a wrong reply fails the run.
//
// # Systems
//
// Each is a set of processes on loopback in a temporary folder, under $TMPDIR,
// with an empty environment, and syncs every write before it answers.
//
//   - etcd: one node, through the official client's concurrency.Mutex, with one
//     etcd lease per client. It runs with a connection for each client and with
//     one for all, and ratios are to whichever is faster.
//   - postgres: a lease table with no history or queue, through pgx with a
//     connection for each client and prepared statements. An acquire is one
//     upsert, and a release, a renew or a claim is one update.
//   - embedded, redis: Leasefence with default settings, and what -env adds.
//     Redis runs with appendfsync always.
//   - synced: a handler that only appends each request to a file, with one fsync
//     for the requests that are waiting. It is the yardstick for embedded.
//   - bare: a chi handler over two Lua scripts, with no history or queue. It is
//     the yardstick for redis.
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
//   - contended: 16 clients that queue for one.
//   - mix: 16 clients, each with its own, and four renews and four claims inside
//     each cycle. For etcd a renew is KeepAliveOnce, which it does not write to
//     disk. A claim checks, records and renews, so it is a transaction that puts
//     a key if the mutex is still owned, and then KeepAliveOnce.
//
// Every reply is checked, and each grant's token must exceed the one before it on
// that resource. A round starts when every client has finished a cycle. Systems
// alternate within each round, since absolute figures drift, and each figure is
// the median over the rounds. Latency is that of a whole cycle. Server CPU is user
// and system time of all the system's processes, Redis included.
//
// # Scale
//
// With -scale it runs these on each store, with the lean client and with
// limits.leases raised. A large and a small case are two servers that take turns.
//
//   - cycle: 16 clients cycle beside 100,000 and 10,000 live leases. The figure is
//     the time that the server needs for a cycle, the inverse of its throughput.
//   - parent: those leases share one parent. The same for an acquire of the parent,
//     which must be refused, and for a cycle on a sibling below it.
//   - memory: resident, two seconds after a start on an empty store, and the peak
//     while it is filled to 100,000 leases and then loaded. Redis's is listed apart.
//   - restart: from kill -9 at 100,000 leases to the next grant, the worst of the
//     rounds; on Redis also with Redis killed. Every lease must still be held.
//   - handoff: the time for a cycle on one lock with 1,000 and with 16 waiters.
//   - lapse: 100,000 leases are renewed to one deadline. Four clients acquire and
//     release from just before it until all have lapsed; the figure is the slowest
//     single request. Then their parent is acquired, which supersedes them all.
//   - timeline: the p50 of reading one resource's 100 events, spread evenly through
//     a history of a million and of ten thousand.
//   - tenants: one client cycles on an empty server, and again once it has 1,000
//     namespaces and, in the client's own, 100,000 leases and 5,000 waiters, ten to
//     a resource. Then it cycles while 50 waiters for 256 names come and go, and
//     while all the leases are revoked.
//   - soak: 16 clients renew and claim, queue, and abandon leases on ever new
//     names. /metrics is sampled 30 times. Flat means that the median of the last
//     third is within 10% of the middle third's; in the first, caches fill.
package main
