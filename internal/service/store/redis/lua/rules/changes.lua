-- Twin of changes.go, but for the filing of a new event, which is in life.lua.

function t.settled(key)
  t.blockers({ key }, true, SHOWN)
  if result.appended then
    result.outcome = 'again'
    return false
  end
  result.position = header.lastEvent
  return true
end

function t.next(set, key, after)
  local first = t.scan(set, key, after, key, ENDLESS, 1)[1]
  return first and first.n or ENDLESS
end

local function advance(lane, holder, after)
  local own = 0
  while true do
    after = t.next(lane.set, lane.key, after)
    lane.id = after
    if after == ENDLESS then return end
    lane.packed = t.event(after)
    if lane.packed and select(7, unpacked(lane.packed)) ~= holder then return end
    local turn = own ~= 0 and t.next('t', lane.set .. lane.key, own) or 0
    if turn > after then own, after = 0, turn - 1 else own = after end
  end
end

function t.eachChange(key, holder, after, visit)
  local lanes = {}
  t.eachLane('jkgi', { key }, function(set, at)
    lanes[#lanes + 1] = { set = set, key = at }
    advance(lanes[#lanes], holder, after)
  end)
  while true do
    local id, packed = ENDLESS, nil
    for _, lane in ipairs(lanes) do
      if lane.id < id then id, packed = lane.id, lane.packed end
    end
    if not packed then return false end
    if visit(packed) then return true end
    for _, lane in ipairs(lanes) do
      if lane.id == id then advance(lane, holder, id) end
    end
  end
end

function t.unindex(e, emptied)
  local changed, rest = split(e)
  t.byPath('e', 'f', e.type == 'expire' and e.keys or rest, t.file, e.id, false)
  if #changed == 0 then return end
  local at, below = changeIndex(e)
  t.byPath(at, below, changed, function(set, key)
    t.file(set, key, e.id, false)
    emptied[set .. key] = e.id
    if e.turn then t.file('t', set .. key, e.id, false) end
  end)
  if e.type == 'expire' then
    local l = t.find(e.token)
    if not l or l.endEvent ~= e.id or unreported(l) == '' then return end
  end
  local holder = holderNumber(e.holder)
  if holder ~= header.prunedBy then header.prunedBefore, header.prunedBy = header.pruned, holder end
  header.pruned = e.id
end

function t.withdraw(l)
  if l.state == 'lapsed' and not l.shared then
    t.byPath('g', 'i', l.keys, t.file, l.endEvent, false)
    t.byPath('e', 'f', l.keys, t.file, l.endEvent, true)
  end
end

local KEPT_WRITES = 10

function t.noteWrite(l, e)
  local i = 0
  l.unreported = unreported(l):gsub('.', function()
    i = i + 1
    return t.overlapsAny(e.keys, l.keys[i]) and '0'
  end)
  if not l.unreported:find('1') then
    l.unreported = ''
    t.withdraw(l)
  end
  l.writes = { unpack(l.writes, max(1, #l.writes - KEPT_WRITES + 2)) }
  l.writes[#l.writes + 1] = { now, e.names[1] or e.keys[1], e.detail }
  t.putLease(l)
end
