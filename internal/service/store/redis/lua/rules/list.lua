-- Twin of list.go, and of the reading half of history.go. A key is empty for
-- the whole namespace, and a cursor is nil at the start and at the end.

local MAX_SCANNED = 1024

local function live(l)
  local state = l and t.state(l)
  return state == 'held' or state == 'lapsed'
end

local function listed(set, e, key)
  local l = t.find(e.n)
  if not live(l) then
    if set == 'l' then t.file('l', e.key, e.n, false) end
    return nil
  end
  for _, own in ipairs(l.keys) do
    if key == '' or t.covers({ key }, own) then return own == e.key and l end
  end
end

function t.list(key, from, limit)
  local first, last = '', '\255'
  if key ~= '' then
    local l = not from and t.find(t.newest(key))
    if l and t.covers(l.keys, key) and live(l) then return { l } end
    first, last = key .. '/', key .. '0'
  end
  local found, scanned = {}, 0
  local cursor = from or { set = 'h', key = '', n = 0 }
  while #found < limit and scanned < MAX_SCANNED do
    local page = min(limit - #found, BATCH)
    local within = cursor.key ~= '' and cursor.key:sub(1, #first) == first
    local entries = t.scan(cursor.set, within and cursor.key or first, within and cursor.n or 0, last, 0, page)
    for _, e in ipairs(entries) do
      found[#found + 1] = listed(cursor.set, e, key) or nil
      cursor.key, cursor.n = e.key, e.n
    end
    scanned = scanned + #entries
    if #entries < page then
      if cursor.set == 'l' then return found end
      cursor = { set = 'l', key = '', n = 0 }
    end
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

function t.eventsOf(key, after, before, limit, reverse)
  local events = {}
  for _, id in ipairs(t.overlapping('e', 'f', { key }, after, before, limit, reverse)) do
    events[#events + 1] = t.events(id - 1, id + 1, 1)[1]
  end
  return events
end
