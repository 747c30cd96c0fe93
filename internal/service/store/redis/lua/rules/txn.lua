-- The start of the script: its input, the time, and the operation under way.
-- The files beside this one are the twins of internal/service/lease, and add their
-- functions to t. A list of resources is any table with keys and names.
--
-- As a library, these files run once and their locals outlive a call. So all that
-- changes is declared here or in tables.lua, and set by begin and openTables, or is part of the header.

local t = {}
local call, pack, unpacked = redis.call, cmsgpack.pack, cmsgpack.unpack
local max, min, format = math.max, math.min, string.format

local FORMAT, ENDLESS, SHOWN, MAX_PAGE_BYTES = 3, 2 ^ 53, 16, 2 ^ 20
local ALIVE_FOR, CLOCK_SLACK = 3500, 1000
local NONE = setmetatable({}, { __newindex = function() error('NONE must stay empty') end })

-- server and key change with each operation.
local env = { server = '', key = '', absent = false }
local micros, now, header, result
local work = { freed = NONE, lapses = 0, offers = 0, overrun = false, quiet = false }
-- touched counts the index entries that the whole call has touched.
local touched

local function begin(environment)
  env.clockFloor, env.maxHold, env.retention, env.maxEvents, env.maxHeld, env.maxWaiters, env.batch,
  env.pause, env.maxSkew, env.hintEvery, env.replicated, env.creates,
  env.ownClock, env.serverMicros, env.seenEpoch, env.seenEvent, env.seenToken,
  env.origin, env.originTold, env.durable = unpacked(environment)
  if env.batch == 0 then env.batch = 128 end
  result, touched, micros = {}, 0, env.serverMicros
  if env.ownClock then
    local time = call('TIME')
    micros = time[1] * 1000000 + time[2]
  end
  now = (micros - micros % 1000) / 1000
end

-- added returns a list with one more item. NONE is shared, and stays empty.
local function added(list, item)
  if not list or list == NONE then return { item } end
  list[#list + 1] = item
  return list
end
