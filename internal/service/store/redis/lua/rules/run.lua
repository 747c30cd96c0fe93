-- The frame of every operation: twin of Apply in op.go, with the header's
-- stored form and the watch for interruptions.

-- Once a script has done this much, it leaves its other operations to the next,
-- so that other namespaces are served in between.
local MAX_LOAD = 2048

function t.serveQueue()
  for _, key in ipairs(work.freed) do
    if header.waiting == 0 then break end
    t.serve(key, 0)
  end
  work.freed = NONE
end

-- The header's middle seldom changes, so it is kept apart and packed only after it has.
local middle, packedMiddle
local WITH_MIDDLE = { __newindex = function(_, field, value) middle[field], packedMiddle = value, nil end }

local function packHeader()
  local h, m = header, middle
  packedMiddle = packedMiddle or pack(m.sharedHeld, m.sharedWaiting, m.refusals, m.latest, m.lastShared, m.lastResume,
    m.repairSet, m.repairKey, m.repairN, m.bornAt, m.doubtedAt, m.lostAt, m.unindexed, m.pruned, m.prunedBy,
    m.prunedBefore, m.epoch, m.foundEvent, m.foundCounter, m.pausedUntil, m.origin, m.hintedAt)
  return pack(FORMAT, h.counter, h.first, h.dropped, h.lost, h.interruptedAt, h.lastEvent, h.lastTicket, h.held,
    h.waiting, h.events) .. packedMiddle .. pack(h.stamp, h.durable)
end

local function readHeader(version, counter, first, dropped, lost, interruptedAt, lastEvent, lastTicket, held, waiting, events,
                          sharedHeld, sharedWaiting, refusals, latest, lastShared, lastResume, repairSet, repairKey,
                          repairN, bornAt, doubtedAt, lostAt, unindexed, pruned, prunedBy, prunedBefore,
                          epoch, foundEvent, foundCounter, pausedUntil, origin, hintedAt, stamp, durable)
  header = setmetatable({
    counter = counter, first = first, dropped = dropped, lost = lost, interruptedAt = interruptedAt, lastEvent = lastEvent,
    lastTicket = lastTicket, held = held, waiting = waiting, events = events, stamp = stamp or 0, durable = durable or false,
  }, WITH_MIDDLE)
  middle = {
    sharedHeld = sharedHeld, sharedWaiting = sharedWaiting, refusals = refusals, latest = latest, lastShared = lastShared,
    lastResume = lastResume, repairSet = repairSet, repairKey = repairKey, repairN = repairN, bornAt = bornAt,
    doubtedAt = doubtedAt, lostAt = lostAt, unindexed = unindexed, pruned = pruned, prunedBy = prunedBy,
    prunedBefore = prunedBefore, epoch = epoch, foundEvent = foundEvent, foundCounter = foundCounter,
    pausedUntil = pausedUntil, origin = origin, hintedAt = hintedAt,
  }
  WITH_MIDDLE.__index, packedMiddle = middle, nil
  return version
end

-- watchHistory returns why the store cannot vouch for a lease yet, or nil.
local function watchHistory()
  local replaced = env.origin ~= header.origin and not (env.originTold and header.epoch ~= 0)
  local rewound = env.seenEpoch > header.epoch or env.seenEpoch == header.epoch and env.seenEvent > header.lastEvent
  if header.bornAt == 0 then header.bornAt, header.unindexed = micros, header.lastEvent end
  if replaced or rewound then t.markInterruption(rewound) end
  header.durable = env.durable
  if env.seenEpoch ~= header.epoch then t.reconcile() end
  header.counter = max(header.counter, env.seenToken)
  return header.pausedUntil > 0 and t.endPause() or nil
end

-- report moves the result to the reply: a name and a packed value for each field or item of a list, and
-- last the outcome. Records go as they are, since Lua reads every byte of each string that it makes.
local function report(reply)
  local n, outcome = #reply, result.outcome or 'done'
  result.outcome = nil
  for name, value in next, result do
    local kind = type(value)
    if kind == 'table' then
      for i = 1, #value do reply[n + 1], reply[n + 2], n = name, value[i], n + 2 end
    else
      reply[n + 1], reply[n + 2], n = name, kind == 'string' and value or pack(value), n + 2
    end
    result[name] = nil
  end
  reply[n + 1], reply[n + 2] = '', outcome
end

-- store writes what has changed, and returns the header as it is now stored.
local function store(stored)
  if t.changed() then
    header.stamp = max(header.stamp + 1, micros)
    if math.abs(now - header.hintedAt) >= env.hintEvery then
      header.hintedAt = now
      redis.pcall('PUBLISH', 'leasefence:changed', RECORDS)
    end
  end
  local packed = packHeader()
  -- WAIT succeeds at once after a script that only read, even on a primary that
  -- has been cut off, so with replicas every script writes.
  if not env.absent and (packed ~= stored or env.replicated) then t.setField('header', packed) end
  t.commit()
  return packed
end

-- runner returns a function that applies the operations in its arguments, in order, and
-- stores their changes together. Go's encodeRequest says what the arguments are.
function t.runner(operationNamed)
  local ops, stored, doubt = {}, nil, nil

  local function apply(first, name, server, key, vouches, readsEvents, ...)
    local op = ops[name] or operationNamed(name)
    ops[name], env.server, env.key = op, server, key
    if first then
      doubt = not env.absent and watchHistory()
    elseif readsEvents then
      stored = store(stored)
    end
    if vouches and doubt then
      result.outcome, result.gap = doubt, header.pausedUntil - now
    else
      if header.repairSet ~= '' or header.latest > now + CLOCK_SLACK then t.repair() end
      op(...)
      if header.waiting > 0 then t.serveQueue() end
    end
  end

  return function(keys, args)
    begin(args[1])
    local known
    stored, known = openTables(keys)
    if not stored then
      readHeader(FORMAT, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, '', '', 0,
        0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, '', 0, 0, false)
    elseif not known then
      local version = readHeader(unpacked(stored))
      if version > FORMAT then return redis.error_reply('NEWERFORMAT ' .. version) end
      if version < FORMAT then t.upgrade(unpacked(stored)) end
    end
    env.absent = not (stored or env.creates or env.seenEpoch ~= 0)

    local reply = { 'header', '', 'now', pack(now) }
    for i = 2, #args do
      work.freed, work.lapses, work.offers, work.overrun, work.quiet = NONE, 0, 0, false, false
      if touched < MAX_LOAD then apply(i == 2, unpacked(args[i])) else result.outcome = 'postponed' end
      report(reply)
      cached = cached + #args[i]
    end
    reply[2] = store(stored)
    leftHeader, cached = not env.absent and reply[2] or nil, cached + ENTRY_BYTES * touched
    return reply
  end
end
