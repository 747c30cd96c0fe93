-- Twin of queue.go.

local ALIVE_FOR, WAITER_PAGE, MAX_MISSES, MAX_OWN_BLOCKERS = 3500, 4, 32, 256

local function waiterOf(ticket, since, aliveUntil, server, key, ...)
  local w = t.askOf(...)
  w.ticket, w.since, w.aliveUntil, w.server, w.key = ticket, since, aliveUntil, server, key
  return w
end

local function packWaiter(w)
  return pack(w.ticket, w.since, w.aliveUntil, w.server, w.key, w.secret, w.holder, w.purpose, w.keys, w.names,
    w.ttl, w.conditional, w.ifLastToken, w.idempotency, w.fingerprint)
end

local function queuedMark(ask)
  return 'q' .. (ask.idempotency ~= '' and ask.idempotency or ask.secret)
end

function t.waiter(ticket)
  local packed = t.field('W' .. digits(ticket))
  return packed and waiterOf(unpacked(packed))
end

function t.waiterOf(ask)
  local ticket = t.mark(queuedMark(ask))
  return ticket ~= 0 and t.waiter(ticket)
end

function t.enqueue(ask, w)
  if w then
    t.file('a', timeKey(w.aliveUntil), w.ticket, false)
    ask.ticket, ask.since = w.ticket, w.since
  elseif header.waiting >= env.maxWaiters then
    result.outcome = 'too_many_waiters'
    return
  else
    header.lastTicket, header.waiting = header.lastTicket + 1, header.waiting + 1
    ask.ticket, ask.since = header.lastTicket, now
    t.setMark(queuedMark(ask), ask.ticket)
    t.fileByPath('q', 'r', ask.keys, ask.ticket, true)
  end
  ask.server, ask.key, ask.aliveUntil = env.server, env.key, now + ALIVE_FOR
  t.file('a', timeKey(ask.aliveUntil), ask.ticket, true)
  t.setField('W' .. digits(ask.ticket), packWaiter(ask))
  result.outcome = 'waiting'
end

function t.dequeue(w)
  if not t.field('W' .. digits(w.ticket)) then return end
  header.waiting = header.waiting - 1
  t.setMark(queuedMark(w), 0)
  t.fileByPath('q', 'r', w.keys, w.ticket, false)
  t.file('a', timeKey(w.aliveUntil), w.ticket, false)
  t.setField('W' .. digits(w.ticket), false)
  t.free(w.keys)
end

-- eachWaiter stops, and returns true, as soon as visit does.
local function eachWaiter(keys, before, visit)
  local after = 0
  while header.waiting > 0 do
    local tickets = t.overlapping('q', 'r', keys, after, before, WAITER_PAGE)
    for _, ticket in ipairs(tickets) do
      local w = t.waiter(ticket)
      if w and w.aliveUntil <= now then
        t.dequeue(w)
      elseif w and visit(w) then
        return true
      end
      after = ticket
    end
    if #tickets < WAITER_PAGE then break end
  end
  return false
end

function t.listWaiters(keys, before, limit)
  local listed = {}
  local more = eachWaiter(keys, before, function(w)
    if #listed == limit then return true end
    listed[#listed + 1] = packWaiter(w)
  end)
  return listed, more
end

function t.block(keys, held, ticket)
  result.outcome, result.leases = 'blocked', {}
  for i, l in ipairs(held) do
    result.leases[i] = t.view(l)
  end
  result.waiters = t.listWaiters(keys, ticket, SHOWN)
end

function t.someoneAhead(keys, holder, ticket)
  return eachWaiter(keys, ticket, function(w)
    for _, l in ipairs(t.blockers(w.keys, MAX_OWN_BLOCKERS)) do
      if l.holder == holder then return false end
    end
    return true
  end)
end

local function wake(w)
  result.wakes = added(result.wakes, { w.server, w.secret })
  -- Only a hint, so an ACL that forbids it must not fail the operation.
  if w.server ~= env.server then redis.pcall('PUBLISH', 'leasefence:wake:' .. w.server, w.secret) end
end

-- A waiter is first if it is known to have nobody ahead.
local function offer(w, first)
  if w.conditional and t.unmetCondition(w) then
    t.dequeue(w)
    wake(w)
    return false
  end
  if #t.blockers(w.keys, 1) > 0 or not first and t.someoneAhead(w.keys, w.holder, w.ticket) then return false end
  if w.server ~= env.server or header.held >= env.maxHeld or header.pausedUntil > 0 then
    wake(w)
    return true
  end
  t.dequeue(w)
  local l = t.grant(w, w.key, w.since)
  result.handOffs = added(result.handOffs, { t.view(l), t.previous(l) })
  return true
end

function t.offerFreed()
  for _, key in ipairs(work.freed) do
    if header.waiting == 0 then return end
    local l, misses, met = t.find(t.newest(key)), 0, 0
    if not (l and l.state == 'held' and not due(l) and t.covers(l.keys, key)) then
      eachWaiter({ key }, ENDLESS, function(w)
        met = met + 1
        if offer(w, met == 1 and #w.keys == 1 and w.keys[1] == key) then return t.covers(w.keys, key) end
        misses = misses + 1
        return misses == MAX_MISSES
      end)
    end
  end
end
