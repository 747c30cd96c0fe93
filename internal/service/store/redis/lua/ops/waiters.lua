return function(after, limit)
  if not t.indexed() then return end
  local listed, add = t.pageOfWaiters(limit)
  result.waiters, result.more = listed, eachEntry('w', '', after, '', ENDLESS, function(e)
    local w = t.waiter(e.n)
    return w and w.aliveUntil > now and add(w)
  end)
end
