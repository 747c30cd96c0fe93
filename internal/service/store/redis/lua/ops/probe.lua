-- Beside doing nothing, it asks whether Redis allows each command that a grant uses.

return function()
  for _, command in ipairs({
    { 'HMGET', RECORDS, 'f' }, { 'HSET', RECORDS, 'f', 'v' }, { 'HDEL', RECORDS, 'f' }, { 'UNLINK', LIVE },
    { 'ZRANGEBYLEX', LIVE, '-', '+' }, { 'ZREM', LIVE, 'm' }, { 'ZADD', LIVE, '0', 'm' }, { 'ZADD', HISTORY, '0', 'm' },
    { 'XADD', EVENTS, '*', 'f', 'v' },
  }) do
    local known, allowed = pcall(redis.acl_check_cmd, unpack(command))
    if redis.acl_check_cmd and not (known and allowed) then result.outcome = command[1] .. ' on ' .. command[2] end
  end
end
