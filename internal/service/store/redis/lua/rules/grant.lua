-- Twin of the parts of acquire.go that the queue needs too.

function t.grantKey(terms)
  return terms.idempotency == '' and (terms.shared or terms.pool) and terms.secret or terms.idempotency
end

function t.grant(terms, resources, key, since)
  header.counter = max(header.counter + 1, env.clockFloor and micros or 0)
  if header.first == 0 then header.first = header.counter end
  local previous = { 0 }
  for i = 1, #resources.keys do previous[i] = t.newest(resources.keys[i]) end
  local l = {
    packed = false, token = header.counter, state = '', secret = terms.secret, holder = terms.holder,
    purpose = terms.purpose, keys = resources.keys, names = resources.names, ttl = terms.ttl, grantedAt = now, renewedAt = 0,
    expiresAt = 0, maxGap = 0, endedAt = 0, endEvent = 0, idempotency = t.grantKey(terms),
    fingerprint = terms.fingerprint, note = '', confirmed = false, previous = previous, writes = NONE,
    shared = terms.shared, resumedAs = 0, work = terms.work, unreported = '', waited = max(0, now - since),
  }
  if l.shared then
    header.lastShared = l.token
  else
    t.byPath('a', 'b', l.keys, t.setMark, l.token)
  end
  if l.idempotency ~= '' then t.setMark('i', l.idempotency, l.token) end
  t.hold(l)
  local e = t.eventOf(l, 'grant', l.purpose)
  e.key, e.waited, e.pool = key, l.waited, terms.pool
  t.record(e)
  return l
end

function t.previous(l)
  local views, seen = NONE, l.previous[2] and {}
  for i = 1, #l.previous do
    local earlier = t.find(l.previous[i])
    if earlier and not (seen and seen[earlier]) then views = added(views, t.view(earlier)) end
    if seen then seen[earlier] = true end
  end
  return views
end
