-- The namespace's four keys, behind the operations of lease.Tables. Writes are
-- kept back and sent together, since each call to Redis has a price.

local RECORDS, LIVE, HISTORY, EVENTS

-- These are the changes that are yet to be sent. What is to go is false, and a new member true.
local changedFields, changedLeases, changedMembers, newEvents
-- These cache the records hash. What is absent is false, or zero for a mark.
local leases, waiters, marks
-- These remember what was worked out from a number, a holder, a key or a list of keys.
local digitsOf, numberOf, ancestorsOf, marksOf, derived
-- These hold the arguments of one command after another, so that they need not grow each time.
local put, removed

-- A library keeps all of those for its next call, if Redis then still has the header that
-- this one left: every write, by any server, changes its stamp. cached is roughly their size in bytes.
local MAX_CACHED, ENTRY_BYTES = 2 ^ 18, 64
local leftHeader, cached

-- openTables returns the stored header, and whether what the last call knew still holds.
local function openTables(keys)
  local stored = call('HGET', keys[1], 'header')
  local known = stored == leftHeader and keys[1] == RECORDS and cached < MAX_CACHED
  -- A call that fails leaves nothing to go by.
  leftHeader = nil
  RECORDS, LIVE, HISTORY, EVENTS = keys[1], keys[2], keys[3], keys[4]
  if not known then
    changedFields, changedLeases, changedMembers, newEvents, leases, waiters, marks = {}, {}, {}, {}, {}, {}, {}
    digitsOf, numberOf, ancestorsOf, marksOf, derived, put, removed, cached = {}, {}, {}, {}, {}, {}, {}, 0
  end
  return stored, known
end

-- %d is twice as quick, but cuts a number short on a 32-bit Redis.
local DIGITS = format('%d', 2 ^ 32) == '4294967296' and '%016d' or '%016.0f'
local function digits(n)
  local text = digitsOf[n]
  if not text then
    text = format(DIGITS, n)
    digitsOf[n] = text
  end
  return text
end

-- send stores the changes to one key. Every member has score 0, so that they sort by their bytes.
local function send(key, changes, add, remove)
  local puts, removals = 0, 0
  for name, value in next, changes do
    if not value then
      removals = removals + 1
      removed[removals] = name
    elseif value == true then
      put[puts + 1], put[puts + 2], puts = '0', name, puts + 2
    else
      put[puts + 1], put[puts + 2], puts, cached = name, value, puts + 2, cached + #value
    end
  end
  -- Lua can pass only some thousands of arguments at once.
  for i = 1, puts, 4000 do call(add, key, unpack(put, i, i + 3999 < puts and i + 3999 or puts)) end
  for i = 1, removals, 4000 do call(remove, key, unpack(removed, i, i + 3999 < removals and i + 3999 or removals)) end
end

function t.field(name)
  if changedFields[name] ~= nil then return changedFields[name] end
  local value = call('HGET', RECORDS, name)
  cached = cached + ENTRY_BYTES + (value and #value or 0)
  return value
end

function t.setField(name, value)
  changedFields[name] = value
end

function t.find(token)
  if token == 0 then return false end
  if leases[token] == nil then
    local packed = t.field('L' .. digits(token))
    leases[token] = packed and t.unpackLease(packed)
  end
  return leases[token]
end

function t.putLease(l)
  l.packed = false
  leases[l.token], changedLeases[l.token] = l, l
end

function t.deleteLease(token)
  leases[token], changedLeases[token] = false, false
end

-- A mark's name is the letter of its kind, then its own name.
function t.mark(kind, name)
  name = kind .. name
  if not marks[name] then marks[name] = tonumber(t.field(name)) or 0 end
  return marks[name]
end

function t.setMark(kind, name, value)
  name = kind .. name
  marks[name], changedFields[name] = value, value ~= 0 and digits(value)
end

function t.highestMark(names)
  local highest, stored = 0, nil
  touched = touched + 1
  for i = 1, #names do
    local mark = marks[names[i]]
    if not mark then
      stored = stored or call('HMGET', RECORDS, unpack(names))
      mark = tonumber(stored[i]) or 0
      marks[names[i]], cached = mark, cached + ENTRY_BYTES + #names[i]
    end
    if mark > highest then highest = mark end
  end
  return highest
end

local OF_HISTORY = { e = true, f = true, g = true, i = true, j = true, k = true, t = true }

function t.file(set, key, n, present)
  local zset = OF_HISTORY[set] and HISTORY or LIVE
  local changed = changedMembers[zset]
  if not changed then
    changed = {}
    changedMembers[zset] = changed
  end
  changed[set .. key .. '\0' .. (digitsOf[n] or digits(n))], touched = present, touched + 1
end

local function flushMembers(zset)
  if changedMembers[zset] then send(zset, changedMembers[zset], 'ZADD', 'ZREM') end
  changedMembers[zset] = false
end

-- scan returns entries, each a key and a number, strictly between two others.
function t.scan(set, afterKey, afterN, beforeKey, beforeN, limit, reverse)
  local zset = OF_HISTORY[set] and HISTORY or LIVE
  local from, to = '(' .. set .. afterKey .. '\0' .. digits(afterN), '(' .. set .. beforeKey .. '\0' .. digits(beforeN)
  flushMembers(zset)
  if reverse then from, to = to, from end
  local entries = call(reverse and 'ZREVRANGEBYLEX' or 'ZRANGEBYLEX', zset, from, to, 'LIMIT', '0', limit)
  touched = touched + 1 + #entries
  for i = 1, #entries do
    entries[i] = { key = entries[i]:sub(2, -18), n = entries[i]:sub(-16) + 0 }
  end
  return entries
end

function t.appendEvent(id, packed)
  local n = #newEvents
  newEvents[n + 1], newEvents[n + 2] = digits(id), packed
end

-- event returns a committed event, or nil.
function t.event(id)
  local entry = call('XRANGE', EVENTS, digits(id), digits(id))[1]
  return entry and entry[2][2]
end

-- events returns those with ids strictly between two numbers.
function t.events(after, before, limit, reverse)
  if after + 1 >= before then return {} end
  local from, to = digits(after + 1), digits(before - 1)
  if reverse then from, to = to, from end
  local events = call(reverse and 'XREVRANGE' or 'XRANGE', EVENTS, from, to, 'COUNT', limit)
  for i = 1, #events do events[i] = events[i][2][2] end
  return events
end

function t.deleteEventsThrough(id)
  call('XTRIM', EVENTS, 'MINID', digits(id + 1))
end

function t.changed()
  return next(changedLeases) or next(changedFields) or newEvents[1]
end

-- commit writes the records first: an error rolls nothing back, and the
-- counter must be stored if anything is.
function t.commit()
  for token, l in next, changedLeases do
    changedFields['L' .. digits(token)] = l and (l.packed or t.packLease(l, l.state))
  end
  send(RECORDS, changedFields, 'HSET', 'HDEL')
  flushMembers(LIVE)
  for i = 1, #newEvents, 2 do
    call('XADD', EVENTS, newEvents[i], 'e', newEvents[i + 1])
    newEvents[i], newEvents[i + 1] = nil, nil
  end
  flushMembers(HISTORY)
  changedFields, changedLeases = {}, {}
end
