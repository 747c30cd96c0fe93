-- Twin of life.go, and of the recording half of history.go and changes.go.

local function due(l)
  return l.state == 'held' and l.expiresAt <= now
end

function t.state(l)
  local state = l.state
  if state ~= 'lapsed' and (state ~= 'held' or l.expiresAt > now) then return state end
  if t.newestOf(l) > l.token or l.shared and t.resumedAfter(l.token, l.keys) then return 'superseded' end
  if l.expiresAt <= header.interruptedAt then return 'reset' end
  return 'lapsed'
end

function t.view(l)
  local state = t.state(l)
  if state ~= l.state then return t.packLease(l, state) end
  if not l.packed then l.packed = t.packLease(l, state) end
  return l.packed
end

function t.fileLease(l, present)
  local state, all, own = l.state, 'l', 'L'
  if state == 'held' then
    local count = present and 1 or -1
    header.held, all, own = header.held + count, 'h', 'H'
    if l.shared then header.sharedHeld, all = header.sharedHeld + count, 's' end
  elseif state ~= 'lapsed' then
    return
  end
  local keys, token = l.keys, l.token
  for i = 1, #keys do
    t.file(all, keys[i], token, present)
    t.file(own, l.holder .. '\1' .. keys[i], token, present)
  end
end

local function move(l, state)
  if l.state == 'lapsed' then t.withdraw(l) end
  t.fileLease(l, false)
  l.state = state
  t.fileLease(l, true)
end

function t.hold(l)
  if l.state == 'held' then
    t.file('d', digits(l.expiresAt), l.token, false)
  else
    move(l, 'held')
  end
  l.renewedAt, l.expiresAt, l.endedAt, l.endEvent = now, now + l.ttl, 0, 0
  if env.maxHold > 0 then l.expiresAt = min(l.expiresAt, l.grantedAt + env.maxHold) end
  if now > header.latest + CLOCK_SLACK then header.latest = now end
  t.file('d', digits(l.expiresAt), l.token, true)
  t.putLease(l)
end

function t.free(keys)
  for i = 1, #keys do work.freed = added(work.freed, keys[i]) end
end

local function unreported(l)
  return l.shared and '' or #l.writes == 0 and ('1'):rep(#l.keys) or l.unreported
end

function t.finish(l, state, e)
  if l.state == 'held' then
    t.file('d', digits(l.expiresAt), l.token, false)
    t.free(l.keys)
  end
  move(l, state)
  if not e.unused then e.changed = unreported(l) end
  t.record(e)
  l.endedAt, l.endEvent = e.at, e.id
  t.putLease(l)
end

function t.release(l, note, unused)
  local e = t.eventOf(l, 'release', note)
  l.note, e.unused = note, unused
  t.finish(l, 'released', e)
end

function t.lapseIfDue(l)
  if due(l) then
    local e = t.eventOf(l, 'expire', '')
    e.at, e.key = l.expiresAt, ''
    t.finish(l, 'lapsed', e)
  end
end

function t.lapseInBatch(l)
  if not due(l) then return false end
  if work.lapses >= env.batch then
    work.overrun = true
    return false
  end
  work.lapses = work.lapses + #l.keys
  t.lapseIfDue(l)
  return true
end

function t.eventOf(l, eventType, detail)
  return {
    id = 0, at = now, type = eventType, keys = l.keys, names = l.names, holder = l.holder, token = l.token,
    detail = detail, key = env.key, ttl = l.ttl, grantedAt = l.grantedAt, renewedAt = l.renewedAt, maxGap = l.maxGap,
    shared = l.shared, work = l.work,
  }
end

local function holderNumber(holder)
  if not numberOf[holder] then numberOf[holder] = tonumber('0x' .. redis.sha1hex(holder):sub(1, 12)) * 2 + 2 end
  return numberOf[holder]
end

local function split(e)
  if (e.changed or '') == '' then return NONE, e.keys or NONE end
  if e.changed == '1' or not e.changed:find('0', 1, true) then return e.keys, NONE end
  local changed, rest = {}, {}
  for i, key in ipairs(e.keys) do
    table.insert(e.changed:sub(i, i) == '1' and changed or rest, key)
  end
  return changed, rest
end

local function changeIndex(e)
  if e.type == 'write' then return 'j', 'k' end
  return 'g', 'i'
end

local function fileChange(set, key, e, holder)
  t.file(set, key, e.id, true)
  local lane = set .. key
  local last = t.mark('r', lane)
  if last == holder + 1 then return end
  t.setMark('r', lane, last == holder and holder + 1 or holder)
  if last ~= holder and (last % 2 == 1 or last ~= 0 and e.type == 'expire') then
    e.turn = true
    t.file('t', lane, e.id, true)
  end
end

local function index(e)
  local changed, rest = split(e)
  if #rest > 0 then t.byPath('e', 'f', rest, t.file, e.id, true) end
  if #changed == 0 then return end
  local at, below = changeIndex(e)
  t.byPath(at, below, changed, fileChange, e, holderNumber(e.holder))
end

function t.record(e)
  e.id = max(header.lastEvent + 1, micros)
  header.lastEvent, header.events = e.id, header.events + 1
  index(e)
  local packed = t.packEvent(e)
  t.appendEvent(e.id, packed)
  result.appended = added(result.appended, packed)
end
