return function(key, reason, token, upTo, ...)
  result.leases, result.lastToken = {}, upTo ~= 0 and upTo or header.counter
  local found, named = NONE, t.find(token)
  if token == 0 then
    found, result.next = t.list(key, '', env.batch, env.batch, ...)
    result.more = result.next ~= nil
  elseif named and (t.state(named) == 'held' or t.state(named) == 'lapsed') and t.overlapsAny(named.keys, key) then
    found = { named }
  end
  for _, l in ipairs(found) do
    if l.token <= result.lastToken then
      t.lapseIfDue(l)
      l.note = reason
      t.finish(l, 'revoked', t.eventOf(l, 'revoke', reason))
      result.leases[#result.leases + 1] = t.view(l)
    end
  end
end
