-- Twin of sweep.go, and of the trimming in history.go.

local ENDING = { expire = true, release = true, revoke = true, reset = true }

local function unset(name, token)
  if t.mark(name) == token then t.setMark(name, 0) end
end

local function drop(l)
  t.eachMark(l.keys, unset, l.token)
  if l.idempotency ~= '' then unset('i' .. l.idempotency, l.token) end
  t.fileLease(l, false)
  t.deleteLease(l.token)
  header.dropped = max(header.dropped, l.token)
end

local function trim()
  local before, limit, excess = micros - env.retention * 1000, BATCH, header.events - env.maxEvents
  if excess > 0 then before, limit = ENDLESS, min(excess, BATCH) end
  local events = t.events(0, before, limit)
  for i, packed in ipairs(events) do
    local id, _, eventType, keys, _, token = unpacked(packed)
    header.events = header.events - 1
    t.fileByPath('e', 'f', keys, id, false)
    local l = ENDING[eventType] and t.find(token)
    if l and l.endEvent == id then drop(l) end
    if i == #events then t.deleteEventsThrough(id) end
  end
  return #events == BATCH or excess > 0 and #events > 0
end

local function apply()
  local more = trim()
  -- An entry is also removed by itself, in case a failed script left it behind.
  local dead = t.scan('a', '', 0, timeKey(now), ENDLESS, BATCH)
  for _, e in ipairs(dead) do
    local w = t.waiter(e.n)
    t.file('a', e.key, e.n, false)
    if w then t.dequeue(w) end
  end
  local overdue = t.scan('d', '', 0, timeKey(now), ENDLESS, BATCH)
  for _, e in ipairs(overdue) do
    local l = t.find(e.n)
    t.file('d', e.key, e.n, false)
    if l then t.lapseInBatch(l) end
  end
  t.serveQueue()
  result.more = more or #dead == BATCH or #overdue == BATCH
  local first = t.scan('d', '', 0, '\255', 0, 1)[1]
  result.number = first and tonumber(first.key) or 0
end

return { apply = apply, readsEvents = true }
