#!lua flags=allow-oom
-- Adds the namespace ARGV[1] to the set KEYS[1] unless that has ARGV[2] members
-- already, and returns whether it is in the set.

if redis.call('SISMEMBER', KEYS[1], ARGV[1]) == 1 then return { 1 } end
if redis.call('SCARD', KEYS[1]) >= tonumber(ARGV[2]) then return { 0 } end
return { redis.call('SADD', KEYS[1], ARGV[1]) }
