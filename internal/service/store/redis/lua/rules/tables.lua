-- The namespace's four keys, behind the operations of lease.Tables. Writes are
-- kept back and sent together, since each call to Redis has a price.

local RECORDS, LIVE, HISTORY, EVENTS

-- fields caches the records hash, with false for what is absent.
local fields, changedFields, leases, changedLeases, waiters, newEvents, changedMembers
-- These remember what was worked out from a number, a key or a list of keys.
local digitsOf, ancestorsOf, marksOf, derived

local function openTables(keys)
  RECORDS, LIVE, HISTORY, EVENTS = keys[1], keys[2], keys[3], keys[4]
  fields, changedFields, leases, changedLeases, waiters, newEvents = {}, {}, {}, {}, {}, {}
  changedMembers = { [LIVE] = false, [HISTORY] = false }
  digitsOf, ancestorsOf, marksOf, derived = {}, {}, {}, {}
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

-- Lua can pass only some thousands of arguments at once.
local function callInParts(command, key, args)
  for first = 1, #args, 4000 do
    call(command, key, unpack(args, first, min(first + 3999, #args)))
  end
end

function t.field(name)
  if fields[name] == nil then
    fields[name] = call('HGET', RECORDS, name)
  end
  return fields[name]
end

function t.setField(name, value)
  fields[name], changedFields[name] = value, true
end

function t.find(token)
  if token == 0 then return false end
  if leases[token] == nil then
    local packed = call('HGET', RECORDS, 'L' .. digits(token))
    leases[token] = packed and t.unpackLease(packed)
  end
  return leases[token]
end

function t.putLease(l)
  l.packed = false
  leases[l.token], changedLeases[l.token] = l, true
end

function t.deleteLease(token)
  leases[token], changedLeases[token] = false, true
end

-- A mark's name is the letter of its kind, then its own name.
function t.mark(name)
  return tonumber(t.field(name)) or 0
end

function t.setMark(name, value)
  t.setField(name, value ~= 0 and digits(value))
end

function t.highestMark(names)
  local highest, stored = 0, nil
  work.load = work.load + 1
  for i, name in ipairs(names) do
    if fields[name] == nil then
      stored = stored or call('HMGET', RECORDS, unpack(names))
      fields[name] = stored[i]
    end
    highest = max(highest, tonumber(fields[name]) or 0)
  end
  return highest
end

-- All sets of one sorted set have score 0, so members sort by their bytes.
local function memberOf(set, key, n)
  return (set == 'e' or set == 'f') and HISTORY or LIVE, set .. key .. '\0' .. digits(n)
end

function t.file(set, key, n, present)
  local zset, name = memberOf(set, key, n)
  changedMembers[zset] = changedMembers[zset] or {}
  changedMembers[zset][name], work.load = present, work.load + 1
end

local function flushMembers(zset)
  if not changedMembers[zset] then return end
  local put, removed = {}, {}
  for name, present in pairs(changedMembers[zset]) do
    if present then
      put[#put + 1] = '0'
      put[#put + 1] = name
    else
      removed[#removed + 1] = name
    end
  end
  changedMembers[zset] = false
  callInParts('ZREM', zset, removed)
  callInParts('ZADD', zset, put)
end

-- scan returns entries, each a key and a number, strictly between two others.
function t.scan(set, afterKey, afterN, beforeKey, beforeN, limit, reverse)
  local zset, from = memberOf(set, afterKey, afterN)
  local _, to = memberOf(set, beforeKey, beforeN)
  flushMembers(zset)
  if reverse then from, to = to, from end
  local entries = call(reverse and 'ZREVRANGEBYLEX' or 'ZRANGEBYLEX', zset, '(' .. from, '(' .. to, 'LIMIT', '0', limit)
  work.load = work.load + 1 + #entries
  for i, name in ipairs(entries) do
    entries[i] = { key = name:sub(2, -18), n = tonumber(name:sub(-16)) }
  end
  return entries
end

function t.appendEvent(id, packed)
  newEvents[#newEvents + 1] = digits(id) .. '-0'
  newEvents[#newEvents + 1] = packed
end

-- events returns the committed events with ids strictly between two numbers.
function t.events(after, before, limit, reverse)
  if after + 1 >= before then return {} end
  local from, to = digits(after + 1), digits(before - 1)
  if reverse then from, to = to, from end
  local events = call(reverse and 'XREVRANGE' or 'XRANGE', EVENTS, from, to, 'COUNT', limit)
  for i, entry in ipairs(events) do
    events[i] = entry[2][2]
  end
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
  for token in pairs(changedLeases) do
    local l = leases[token]
    t.setField('L' .. digits(token), l and (l.packed or t.packLease(l, l.state)))
  end
  local set, deleted = {}, {}
  for name in pairs(changedFields) do
    if fields[name] then
      set[#set + 1] = name
      set[#set + 1] = fields[name]
    else
      deleted[#deleted + 1] = name
    end
  end
  callInParts('HSET', RECORDS, set)
  callInParts('HDEL', RECORDS, deleted)
  flushMembers(LIVE)
  for i = 1, #newEvents, 2 do
    call('XADD', EVENTS, newEvents[i], 'e', newEvents[i + 1])
  end
  flushMembers(HISTORY)
  changedFields, changedLeases, newEvents = {}, {}, {}
end
