-- Twin of overlap.go, and of the overlap rules in api.

local ancestorsOf = {}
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

function t.covers(keys, key)
  for _, own in ipairs(keys) do
    if own == key or key:sub(1, #own + 1) == own .. '/' then return true end
  end
  return false
end

local marksOf = {}
function t.newest(key)
  local marks = marksOf[key]
  if not marks then
    marks = { 'a' .. key, 'b' .. key }
    for i, ancestor in ipairs(ancestors(key)) do
      marks[i + 2] = 'a' .. ancestor
    end
    marksOf[key] = marks
  end
  return t.highestMark(marks)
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

function t.eachMark(keys, visit, token)
  for _, key in ipairs(keys) do
    visit('a' .. key, token)
    for _, ancestor in ipairs(ancestors(key)) do
      visit('b' .. ancestor, token)
    end
  end
end

function t.blockers(keys, limit)
  local found, seen = {}, {}
  local function enoughWith(l)
    if l and l.state == 'held' and not t.lapseInBatch(l) and not seen[l] then
      found[#found + 1], seen[l] = l, true
    end
    return #found >= limit or work.overrun and #found > 0
  end
  for _, key in ipairs(keys) do
    local newest = t.find(t.newest(key))
    if newest and t.covers(newest.keys, key) then
      if enoughWith(newest) then return found end
    else
      local after = { key = key .. '/', n = 0 }
      repeat
        local entries = t.scan('h', after.key, after.n, key .. '0', 0, SHOWN)
        for _, e in ipairs(entries) do
          if enoughWith(t.find(e.n)) then return found end
          after = e
        end
      until #entries < SHOWN
    end
  end
  return found
end

-- A path index is a pair of sets: at and below.
function t.fileByPath(at, below, keys, n, present)
  for _, key in ipairs(keys) do
    t.file(at, key, n, present)
    for _, ancestor in ipairs(ancestors(key)) do
      t.file(below, ancestor, n, present)
    end
  end
end

function t.overlapping(at, below, keys, after, before, limit, reverse)
  local numbers, seen = {}, {}
  local function collect(set, key)
    for _, e in ipairs(t.scan(set, key, after, key, before, limit, reverse)) do
      if not seen[e.n] then numbers[#numbers + 1], seen[e.n] = e.n, true end
    end
  end
  for _, key in ipairs(keys) do
    collect(at, key)
    collect(below, key)
    for _, ancestor in ipairs(ancestors(key)) do
      collect(at, ancestor)
    end
  end
  table.sort(numbers, reverse and function(a, b) return a > b end or nil)
  return { unpack(numbers, 1, min(#numbers, limit)) }
end
