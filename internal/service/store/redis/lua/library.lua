-- The end of the library of Redis Functions. NAME is the library's, and define
-- returns the function that a script would run.

local run
local function apply(keys, args)
  run = run or define()
  return run(keys, args)
end

redis.register_function(NAME .. '_apply', apply)
redis.register_function({ function_name = NAME .. '_apply_when_full', callback = apply, flags = { 'allow-oom' } })
redis.register_function({ function_name = NAME .. '_probe', callback = function() return 1 end, flags = { 'no-writes' } })
