-- Twin of sweep.go, and of the trimming in history.go.

local ENDING, TRIM_LATE = { expire = true, release = true, revoke = true, reset = true }, 1000

local function unset(kind, name, token)
  if t.mark(kind, name) == token then t.setMark(kind, name, 0) end
end

local function drop(l)
  if not l.shared then
    t.byPath('a', 'b', l.keys, unset, l.token)
    header.dropped = max(header.dropped, l.token)
  end
  if l.resumedAs ~= 0 then t.byPath('c', 'd', l.keys, unset, l.resumedAs) end
  if l.idempotency ~= '' then unset('i', l.idempotency, l.token) end
  t.fileLease(l, false)
  t.deleteLease(l.token)
end

local function eventOf(id, _, eventType, keys, _, token, holder, _, reason, key, _, _, grantedAt, ...)
  local changed, _, turn = select(7, ...)
  return {
    id = id, type = eventType, keys = keys, token = token, holder = holder, reason = reason, key = key,
    grantedAt = grantedAt, changed = changed, turn = turn,
  }
end

local function trim()
  local before, limit, excess = micros - env.retention * 1000, env.batch, header.events - env.maxEvents
  if excess > 0 then before, limit = ENDLESS, min(excess, env.batch) end
  local events, more = t.readEvents('', 0, before, limit)
  local dropped, last, emptied = 0, nil, {}
  for _, packed in ipairs(events) do
    if dropped >= env.batch then
      more = true
      break
    end
    local e = eventOf(unpacked(packed))
    header.events, dropped, last = header.events - 1, dropped + max(1, #e.keys), e.id
    t.unindex(e, emptied)
    if e.type == 'fenced' then t.forgetRefusal(e) end
    local l = ENDING[e.type] and t.find(e.token)
    if l and l.endEvent == e.id then drop(l) end
  end
  for lane, id in next, emptied do
    if t.next(lane:sub(1, 1), lane:sub(2), id) == ENDLESS then t.setMark('r', lane, 0) end
  end
  if last then t.deleteEventsThrough(last) end
  return more
end

-- An entry whose record is missing is removed by itself, in case a failed script left it behind.
local function dropDeadAndLapseDue()
  local dropped = 0
  for _, e in ipairs(t.scan('a', '', 0, digits(now), ENDLESS, env.batch)) do
    local w = t.waiter(e.n)
    if not w or w.aliveUntil > now then
      t.file('a', e.key, e.n, false)
    elseif dropped < env.batch then
      dropped = dropped + #w.keys
      t.dequeue(w)
    end
  end
  for _, e in ipairs(t.scan('d', '', 0, digits(now), ENDLESS, env.batch)) do
    local l = t.find(e.n)
    if not (l and due(l)) then
      t.file('d', e.key, e.n, false)
    elseif not t.lapseInBatch(l) then
      break
    end
  end
end

local function sweepBy(ms)
  result.sweepAt = min(ms, result.sweepAt or ms)
end

return function()
  -- A volatile eviction policy spares the keys only while they have no expiry.
  for _, key in ipairs({ RECORDS, LIVE, HISTORY, EVENTS }) do
    redis.pcall('PERSIST', key)
  end
  local more = trim()
  dropDeadAndLapseDue()
  t.serveQueue()
  for _, e in ipairs(t.scan('u', '', 0, '\255', 0, env.batch)) do
    result.sweepAt = now
    if work.offers < env.batch then
      t.file('u', e.key, e.n, false)
      t.serve(e.key, e.n)
    end
  end
  t.serveQueue()

  if more then sweepBy(now) end
  for _, set in ipairs({ 'd', 'a' }) do
    local first = t.scan(set, '', 0, '\255', 0, 1)[1]
    if first then sweepBy(tonumber(first.key)) end
  end
  if header.events > 0 then
    local oldest = t.events(0, ENDLESS, 1)[1]
    sweepBy((oldest and math.floor(unpacked(oldest) / 1000) or now) + env.retention + TRIM_LATE)
  end
  result.more = result.sweepAt ~= nil and result.sweepAt <= now
end
