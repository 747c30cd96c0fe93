-- Twin of the marks and blockers in overlap.go, and of the overlap rules in api.

local function ancestors(key)
  local found = ancestorsOf[key]
  if not found then
    found = {}
    local slash = key:find('/', 1, true)
    while slash do
      found[#found + 1] = key:sub(1, slash - 1)
      slash = key:find('/', slash + 1, true)
    end
    ancestorsOf[key] = found
  end
  return found
end

local function derive(keys)
  local known = derived[keys]
  if not known then
    local seen = {}
    known = { has = {}, folders = {} }
    for _, key in ipairs(keys) do
      known.has[key] = true
      for _, folder in ipairs(ancestors(key)) do
        if not seen[folder] then known.folders[#known.folders + 1], seen[folder] = folder, true end
      end
    end
    derived[keys] = known
  end
  return known
end

local function folders(keys)
  return #keys == 1 and ancestors(keys[1]) or derive(keys).folders
end

function t.covers(keys, key)
  if #keys == 1 then return keys[1] == key or key:sub(1, #keys[1] + 1) == keys[1] .. '/' end
  local has = derive(keys).has
  for _, folder in ipairs(ancestors(key)) do
    if has[folder] then return true end
  end
  return has[key] or false
end

local function pathMarks(at, below, key)
  local names = { at .. key, below .. key }
  for i, ancestor in ipairs(ancestors(key)) do
    names[i + 2] = at .. ancestor
  end
  return names
end

function t.newest(key)
  if not marksOf[key] then marksOf[key] = pathMarks('a', 'b', key) end
  return t.highestMark(marksOf[key])
end

-- newestOf also returns the name of the resource that the token overlaps.
function t.newestOf(resources)
  local newest, at = 0, ''
  for i, key in ipairs(resources.keys) do
    local token = t.newest(key)
    if token > newest then newest, at = token, resources.names[i] or key end
  end
  return newest, at
end

-- byPath visits the places of keys in a pair of sets, or of kinds of mark: at each key, and below each folder.
function t.byPath(at, below, keys, visit, n, present)
  local above = folders(keys)
  for i = 1, #keys do visit(at, keys[i], n, present) end
  for i = 1, #above do visit(below, above[i], n, present) end
end

-- eachEntry visits what a set has between two entries. It stops, and returns
-- true, as soon as visit does.
local function eachEntry(set, afterKey, afterN, beforeKey, beforeN, visit)
  repeat
    local entries = t.scan(set, afterKey, afterN, beforeKey, beforeN, 32)
    for _, e in ipairs(entries) do
      if visit(e) then return true end
      afterKey, afterN = e.key, e.n
    end
  until #entries < 32
  return false
end

-- vacant is the usual case, in which there is nothing to collect: the last lease has ended.
local function vacant(key)
  local newest = t.find(t.newest(key))
  return newest and newest.state ~= 'held' and t.covers(newest.keys, key)
end

function t.blockers(keys, shared, limit)
  if not keys[2] and (shared or header.sharedHeld == 0) and vacant(keys[1]) then return NONE end
  local found, seen = {}, {}
  local function enoughWith(e)
    local l = t.find(e.n or e.token)
    if l and l.state == 'held' and not t.lapseInBatch(l) and not seen[l] then
      found[#found + 1], seen[l] = l, true
    end
    return #found >= limit or work.overrun and #found > 0
  end
  for i = 1, #keys do
    local key = keys[i]
    local newest = t.find(t.newest(key))
    if newest and t.covers(newest.keys, key) then
      if enoughWith(newest) then return found end
    elseif eachEntry('h', key .. '/', 0, key .. '0', 0, enoughWith) then
      return found
    end
  end
  if not shared and header.sharedHeld > 0 then t.eachIn('s', t.around('', keys), enoughWith) end
  return found
end
