-- The start of the script: its input, the time, and the operation under way.
-- The files beside this one are the twins of internal/service/lease, and add their
-- functions to t. A list of resources is any table with keys and names.

local t = {}
local call, pack, unpacked = redis.call, cmsgpack.pack, cmsgpack.unpack
local max, min, format = math.max, math.min, string.format

local FORMAT, ENDLESS, BATCH, SHOWN = 1, 2 ^ 53, 128, 16
local NONE = {}

-- server and key change with each operation.
local env = { server = '', key = '' }
env.clockFloor, env.maxHold, env.retention, env.maxEvents, env.maxHeld, env.maxWaiters,
env.pause, env.maxSkew, env.replicated, env.creates,
env.ownClock, env.serverMicros, env.seenEpoch, env.seenEvent, env.seenToken = unpacked(ARGV[1])

local micros = env.serverMicros
if env.ownClock then
  local time = call('TIME')
  micros = time[1] * 1000000 + time[2]
end
local now = math.floor(micros / 1000)

local header, result
local work = { freed = NONE, lapses = 0, overrun = false }

-- added returns a list with one more item. NONE is shared, and stays empty.
local function added(list, item)
  if not list or list == NONE then return { item } end
  list[#list + 1] = item
  return list
end
