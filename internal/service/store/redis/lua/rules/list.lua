-- Twin of list.go, and of the reading half of history.go. A key or a holder is
-- empty for all, and so is a cursor's set at the start. At the end, the cursor is nil.

local EVENT_CHUNK, FOLLOWING = 16, { h = 's', s = 'l' }

function t.indexed()
  if header.repairSet ~= '' then result.outcome = 'again' end
  return header.repairSet == ''
end

local function firstSelected(l, key)
  for _, own in ipairs(l.keys) do
    if key == '' or own == key or t.overlapsAny({ own }, key) then return own end
  end
end

local function rangesAfter(prefix, key, afterKey, afterN)
  local ranges = key == '' and { { prefix, 0, prefix .. '\255', 0 } } or t.around(prefix, { key })
  afterKey = prefix .. afterKey
  for i, range in ipairs(ranges) do
    if range[1] == afterKey or i == #ranges and afterKey:sub(1, #range[1]) == range[1] then
      range[1], range[2] = afterKey, afterN
      return { unpack(ranges, i) }
    end
  end
  return ranges
end

function t.list(key, holder, limit, budget, set, afterKey, afterN)
  local found, superseded, bytes, cursor = {}, {}, 0, nil
  local prefix = holder == '' and '' or holder .. '\1'
  if set == '' then set, afterKey, afterN = 'h', '', 0 end
  local function visit(e)
    local l, at = t.find(e.n), e.key:sub(#prefix + 1)
    budget = budget - 1
    if l and firstSelected(l, key) == at then
      local state = t.state(l)
      budget = budget - #l.keys + 1
      if state == 'held' or state == 'lapsed' then
        found[#found + 1], bytes = l, bytes + #t.view(l)
      elseif l.state == 'lapsed' then
        superseded[#superseded + 1] = l
      end
    end
    if #found == limit or budget <= 0 or bytes >= MAX_PAGE_BYTES then cursor = pack(set, at, e.n) end
    return cursor
  end
  while set and not cursor do
    if set ~= 's' or holder == '' and header.sharedHeld > 0 then
      t.eachIn(holder == '' and set or set:upper(), rangesAfter(prefix, key, afterKey, afterN), visit)
    end
    set, afterKey, afterN = FOLLOWING[set], '', 0
  end
  for _, l in ipairs(superseded) do
    t.fileLease(l, false)
  end
  return found, cursor
end

function t.views(found)
  local views = {}
  for i, l in ipairs(found) do
    views[i] = t.view(l)
  end
  return views
end

function t.readEvents(key, after, before, limit, reverse, indexes)
  local events, bytes = {}, 0
  if key ~= '' then
    for _, id in ipairs(t.overlapping(indexes or 'jkgief', { key }, after, before, limit, reverse)) do
      if bytes >= MAX_PAGE_BYTES then return events, true end
      local packed = t.event(id)
      events[#events + 1], bytes = packed, bytes + #(packed or '')
    end
    return events, #events == limit
  end
  local n = 0
  while n < limit and bytes < MAX_PAGE_BYTES do
    local wanted = min(limit - n, EVENT_CHUNK)
    local chunk = t.events(after, before, wanted, reverse)
    for i = 1, #chunk do
      if bytes >= MAX_PAGE_BYTES then return events, true end
      events[n + i], bytes = chunk[i], bytes + #chunk[i]
    end
    n = n + #chunk
    if #chunk < wanted then return events, false end
    local _, id = cmsgpack.unpack_one(events[n])
    if reverse then before = id else after = id end
  end
  return events, true
end
