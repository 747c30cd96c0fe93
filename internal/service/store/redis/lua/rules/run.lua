-- The frame of every operation: twin of Apply in op.go, with the header's
-- stored form and the watch for breaks.

function t.serveQueue()
  if #work.freed > 0 then
    if header.waiting > 0 then t.offerFreed() end
    work.freed = NONE
  end
end

local function packHeader()
  return pack(FORMAT, header.counter, header.first, header.dropped, header.lost, header.brokeAt,
    header.lastEvent, header.lastTicket, header.held, header.waiting, header.events,
    header.epoch, header.foundEvent, header.foundCounter, header.pausedUntil, header.replid)
end

local function headerOf(version, counter, first, dropped, lost, brokeAt, lastEvent, lastTicket, held, waiting,
                        events, epoch, foundEvent, foundCounter, pausedUntil, replid)
  return version, {
    counter = counter, first = first, dropped = dropped, lost = lost, brokeAt = brokeAt, lastEvent = lastEvent,
    lastTicket = lastTicket, held = held, waiting = waiting, events = events, epoch = epoch,
    foundEvent = foundEvent, foundCounter = foundCounter, pausedUntil = pausedUntil, replid = replid,
  }
end

-- watchHistory returns why the store cannot vouch for a lease yet, or nil.
local function watchHistory()
  local info = call('INFO', 'replication')
  local _, label = info:find('master_replid:', 1, true)
  local replid = info:sub(label + 1, label + 40)
  local rewound = env.seenEpoch > header.epoch or env.seenEpoch == header.epoch and env.seenEvent > header.lastEvent
  if replid ~= header.replid or rewound then t.markBreak(replid) end
  if env.seenEpoch ~= header.epoch then t.reconcile() end
  header.counter = max(header.counter, env.seenToken)
  return header.pausedUntil > 0 and t.endPause() or nil
end

-- packResult leaves out the parts that a holder's usual operations do not have.
local function packResult()
  local refusal, next = result.refusal, result.next
  local rest = refusal or next or result.waiters or result.events or result.more or result.number or result.wakes
  local usual = pack(result.outcome, result.lease, result.leases, result.appended, result.handOffs or NONE,
    result.resumed or false, result.gap or 0, rest and true or false)
  if not rest then return usual end
  refusal, next = refusal or NONE, next or NONE
  return usual .. pack(result.waiters or NONE, result.events or NONE, result.more or false, result.number or 0,
    next.set or '', next.key or '', next.n or 0, refusal.reason or '', refusal.resource or '',
    refusal.currentHolder or '', refusal.token or 0, refusal.currentToken or 0, result.wakes or NONE)
end

-- run applies the operations in ARGV, in order, and stores their changes
-- together. define returns an operation by its name. One that vouches tells its
-- caller that it owns something, and so waits out the pause after a break.
function t.run(define)
  local stored, version = t.field('header'), FORMAT
  if stored then
    version, header = headerOf(unpacked(stored))
  else
    header = select(2, headerOf(FORMAT, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, ''))
  end
  if version > FORMAT then return redis.error_reply('NEWERFORMAT ' .. version) end
  local exists, doubt = stored or env.creates or env.seenEpoch ~= 0, nil

  local function commit()
    local packed = packHeader()
    -- WAIT succeeds at once after a script that only read, even on a primary that
    -- has been cut off, so with replicas every script writes.
    if exists and (packed ~= stored or env.replicated) then t.setField('header', packed) end
    t.commit()
    stored = packed
  end

  local ops = {}
  local function apply(first, name, server, key, ...)
    local op = ops[name] or define(name)
    ops[name], env.server, env.key = op, server, key
    if first then
      doubt = watchHistory()
    elseif op.readsEvents then
      commit()
    end
    if op.vouches and doubt then
      result.outcome = doubt
    else
      op.apply(...)
      t.serveQueue()
    end
  end

  local replies = { '' }
  for i = 2, #ARGV do
    result = { outcome = 'done', lease = '', leases = NONE, appended = NONE }
    work.freed, work.lapses, work.overrun = NONE, 0, false
    if exists then apply(i == 2, unpacked(ARGV[i])) end
    replies[i] = packResult()
  end
  commit()
  replies[1] = pack(now, stored)
  return table.concat(replies)
end
