-- The start of every script: its input, the time, and its result so far.
-- The files beside this one are the twins of internal/lease, and add their
-- functions to t. A list of resources is any table with keys and names.

local t = {}
local call, pack, unpacked = redis.call, cmsgpack.pack, cmsgpack.unpack
local max, min, format = math.max, math.min, string.format

local FORMAT, ENDLESS, BATCH, SHOWN = 1, 2 ^ 53, 128, 16
local NONE = {}

local env = {}
env.clockFloor, env.maxHold, env.retention, env.maxEvents, env.maxHeld, env.maxWaiters,
env.pause, env.maxSkew, env.replicated, env.server, env.key, env.creates,
env.ownClock, env.serverMicros, env.seenEpoch, env.seenEvent, env.seenToken = unpacked(ARGV[1])

local micros = env.serverMicros
if env.ownClock then
  local time = call('TIME')
  micros = time[1] * 1000000 + time[2]
end
local now = math.floor(micros / 1000)

local result = {
  outcome = 'done', lease = '', leases = NONE, waiters = NONE, events = NONE,
  resumed = false, gap = 0, more = false, number = 0, refusal = NONE, next = NONE,
  appended = {}, handOffs = {}, wakes = {},
}
local work = { freed = {}, lapses = 0, overrun = false }
local header = {}
