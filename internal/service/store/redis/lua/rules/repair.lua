-- Twin of repair.go, with the headers of older formats.

local FOLLOWING = { h = 's', s = 'l', l = 'a', a = '' }

local function repairFrom(set, key, n)
  header.repairSet, header.repairKey, header.repairN = set, key, n
end

-- An older header has the fields that only Redis keeps in an earlier place.
function t.upgrade(version, ...)
  local h = header
  h.epoch, h.foundEvent, h.foundCounter, h.pausedUntil, h.origin = select(version == 1 and 11 or 20, ...)
  h.bornAt, h.doubtedAt, h.lostAt, h.unindexed, h.pruned, h.prunedBy, h.prunedBefore = 0, 0, 0, 0, 0, 0, 0
  h.hintedAt = 0
  -- The older name of this field is also that of a mark.
  local breaks = t.field('breaks')
  if breaks and not tonumber(breaks) then
    t.setField('Breaks', breaks)
    t.setField('breaks', false)
  end
  if version == 1 then
    h.sharedHeld, h.sharedWaiting, h.refusals, h.latest, h.lastShared, h.lastResume = 0, 0, 0, 0, 0, 0
    repairFrom('h', '', 0)
  end
end

local function repairLease(l, e)
  if not l or l.state ~= 'held' and l.state ~= 'lapsed' then return end
  t.file(l.state == 'held' and 'H' or 'L', l.holder .. '\1' .. e.key, e.n, true)
  if l.state == 'held' and l.renewedAt > now then
    l.grantedAt = min(l.grantedAt, now)
    t.hold(l)
  end
end

local function repairWaiter(w)
  if not w then return end
  t.file('w', w.holder, w.ticket, true)
  t.file('w', '', w.ticket, true)
  if w.aliveUntil > now + ALIVE_FOR then
    w.since = min(w.since, now)
    t.keepAlive(w)
  end
end

function t.repair()
  if header.latest > now + CLOCK_SLACK then
    header.latest = now
    repairFrom('h', '', 0)
  end
  local left = env.batch
  while left > 0 and header.repairSet ~= '' do
    local set = header.repairSet
    local entries = t.scan(set, header.repairKey, header.repairN, '\255', 0, left)
    for _, e in ipairs(entries) do
      repairFrom(set, e.key, e.n)
      if set == 'a' then repairWaiter(t.waiter(e.n)) else repairLease(t.find(e.n), e) end
    end
    left = left - #entries
    if left > 0 then repairFrom(FOLLOWING[set], '', 0) end
  end
  if header.repairSet ~= '' then result.sweepAt = now end
end
