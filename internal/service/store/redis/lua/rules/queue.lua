-- Twin of queue.go and serve.go, and of the parts of acquire.go that meet a queue.

local WAITER_PAGE, LATER_WAITER_PAGE = 4, 32
local MAX_PASSED, MAX_OWN_LEASES, MAX_BEHIND = 1024, 256, 32

local function waiterOf(ticket, since, aliveUntil, server, key, ...)
  local w, woken, itsWork = t.termsOf(...)
  w.work = itsWork or ''
  w.ticket, w.since, w.aliveUntil, w.server, w.key, w.woken = ticket, since, aliveUntil, server, key, woken or false
  return w
end

function t.packWaiter(w)
  return pack(w.ticket, w.since, w.aliveUntil, w.server, w.key, w.secret, w.holder, w.purpose, w.keys, w.names,
    w.ttl, w.conditional, w.ifLastToken, w.idempotency, w.fingerprint, w.shared, w.pool, w.woken, w.work)
end

local function idOf(terms)
  return terms.idempotency ~= '' and terms.idempotency or terms.secret
end

function t.waiter(ticket)
  if waiters[ticket] == nil then
    local packed = t.field('W' .. digits(ticket))
    waiters[ticket], touched = packed and waiterOf(unpacked(packed)), touched + 1
  end
  return waiters[ticket]
end

local function putWaiter(w)
  waiters[w.ticket] = w
  t.setField('W' .. digits(w.ticket), t.packWaiter(w))
end

function t.waiterOf(terms)
  local ticket = t.mark('q', idOf(terms))
  return ticket ~= 0 and t.waiter(ticket)
end

local function fileWaiter(w, present)
  local count = present and 1 or -1
  header.waiting = header.waiting + count
  if w.shared then header.sharedWaiting = header.sharedWaiting + count end
  t.byPath(w.shared and 'Q' or 'q', w.shared and 'R' or 'r', w.keys, t.file, w.ticket, present)
  t.file('w', w.holder, w.ticket, present)
  t.file('w', '', w.ticket, present)
end

function t.keepAlive(w)
  if w.aliveUntil then t.file('a', digits(w.aliveUntil), w.ticket, false) end
  w.aliveUntil = now + ALIVE_FOR
  t.file('a', digits(w.aliveUntil), w.ticket, true)
  putWaiter(w)
end

function t.enqueue(terms, w)
  if w then
    terms.ticket, terms.since, terms.aliveUntil = w.ticket, w.since, w.aliveUntil
  elseif header.waiting >= env.maxWaiters then
    result.outcome = 'too_many_waiters'
    return
  else
    header.lastTicket = header.lastTicket + 1
    terms.ticket, terms.since = header.lastTicket, now
    t.setMark('q', idOf(terms), terms.ticket)
    fileWaiter(terms, true)
  end
  terms.server, terms.key, terms.woken = env.server, env.key, false
  t.keepAlive(terms)
  result.outcome, result.ticket = 'waiting', terms.ticket
end

function t.dequeue(w, granted)
  if not t.waiter(w.ticket) then return end
  t.setMark('q', idOf(w), 0)
  fileWaiter(w, false)
  t.file('a', digits(w.aliveUntil), w.ticket, false)
  t.setField('W' .. digits(w.ticket), false)
  waiters[w.ticket] = false
  if not granted or w.pool then t.free(w.keys) end
end

-- eachWaiter stops, and returns true, as soon as visit does.
function t.eachWaiter(keys, shared, after, before, visit)
  local indexes, page = (shared or header.sharedWaiting == 0) and 'qr' or 'qrQR', WAITER_PAGE
  while header.waiting > 0 do
    local tickets = t.overlapping(indexes, keys, after, before, page)
    for _, ticket in ipairs(tickets) do
      local w = t.waiter(ticket)
      if w and w.aliveUntil <= now then
        t.dequeue(w)
      elseif w and visit(w) then
        return true
      end
      after = ticket
    end
    if #tickets < page then break end
    page = LATER_WAITER_PAGE
  end
  return false
end

-- pageOfWaiters returns a page, and a visitor that fills it and stops when it is full.
function t.pageOfWaiters(limit)
  local listed, bytes = {}, 0
  return listed, function(w)
    if #listed == limit or bytes >= MAX_PAGE_BYTES then return true end
    listed[#listed + 1] = t.packWaiter(w)
    bytes = bytes + #listed[#listed]
  end
end

function t.block(terms, held, ticket)
  local listed, add = t.pageOfWaiters(SHOWN)
  result.outcome, result.leases, result.waiters = 'blocked', t.views(held), listed
  t.eachWaiter(terms.keys, terms.shared, 0, ticket, add)
end

function t.holdsAny(holder)
  return #t.scan('H', holder .. '\1', 0, holder .. '\1\255', 0, 1) > 0
end

function t.choices(terms)
  if not terms.pool then return { terms } end
  local members = {}
  for i, key in ipairs(terms.keys) do
    members[i] = { keys = { key }, names = terms.names[i] ~= key and { terms.names[i] } or NONE }
  end
  return members
end

function t.passes(holder, w, wanted)
  if not t.holdsAny(holder) then return false end
  for _, choice in ipairs(t.choices(w)) do
    if not w.pool or t.overlapsAny(wanted, choice.keys[1]) then
      local blocked, met = false, 0
      t.eachIn('H', t.around(holder .. '\1', choice.keys), function(e)
        local l = t.find(e.n)
        blocked = l and not due(l) and (not l.shared or not w.shared and l.grantedAt - l.waited <= w.since)
        met = met + 1
        return blocked or met == MAX_OWN_LEASES
      end)
      if not blocked then return false end
    end
  end
  return true
end

function t.someoneAhead(keys, shared, holder, ticket)
  local ahead, passed = false, 0
  t.eachWaiter(keys, shared, 0, ticket, function(w)
    ahead, passed = not t.passes(holder, w, keys), passed + #w.keys
    return ahead or passed >= MAX_PASSED
  end)
  return ahead
end

-- A waiter is first if it is known to have nobody ahead.
local function isFree(keys, terms, ticket, first)
  return #t.blockers(keys, terms.shared, 1) == 0 and (first or not t.someoneAhead(keys, terms.shared, terms.holder, ticket))
end

function t.freeMember(terms, ticket)
  local lapsed
  for _, member in ipairs(t.choices(terms)) do
    if isFree(member.keys, terms, ticket) then
      local last = t.find(t.newest(member.keys[1]))
      if not last or t.state(last) ~= 'lapsed' then return member end
      lapsed = lapsed or member
    end
  end
  return lapsed
end

local function wake(w)
  result.wakes = added(result.wakes, pack(w.server, w.secret))
  -- Only a hint, so an ACL that forbids it must not fail the operation.
  if w.server ~= env.server then redis.pcall('PUBLISH', 'leasefence:wake:' .. w.server, w.secret) end
end

local function offer(w, first)
  if w.woken and w.server ~= env.server then
    work.offers = work.offers + 1
    return true
  end
  work.offers = work.offers + #w.keys
  if w.conditional and t.unmetCondition(w) then
    t.dequeue(w)
    wake(w)
    return false
  end
  local free = w.pool and t.freeMember(w, w.ticket) or not w.pool and isFree(w.keys, w, w.ticket, first) and w
  if not free then return false end
  if w.server ~= env.server or header.held >= env.maxHeld or header.pausedUntil > 0 then
    w.woken = true
    putWaiter(w)
    wake(w)
  else
    t.dequeue(w, true)
    local l = t.grant(w, free, w.key, w.since)
    result.handOffs = added(result.handOffs, pack(t.view(l), t.previous(l)))
  end
  return true
end

local function postponed(key, after)
  if work.offers < env.batch then return false end
  t.file('u', key, after, true)
  result.sweepAt = now
  return true
end

function t.serve(key, after)
  local l = t.find(t.newest(key))
  if l and l.state == 'held' and not due(l) and t.covers(l.keys, key) or postponed(key, after) then return end
  work.offers = work.offers + 1
  local behind = 0
  t.eachWaiter({ key }, false, after, ENDLESS, function(w)
    local claimsAll = not w.shared and t.covers(w.keys, key)
    if behind == 0 and postponed(key, after) or behind > MAX_BEHIND then return true end
    if behind > 0 and (work.offers >= env.batch or not t.holdsAny(w.holder)) then
      behind = behind + 1
    elseif offer(w, after == 0 and #w.keys == 1 and w.keys[1] == key) then
      if claimsAll then return true end
    elseif behind > 0 or claimsAll and t.waiter(w.ticket) then
      behind = behind + 1
    end
    after = w.ticket
  end)
end
