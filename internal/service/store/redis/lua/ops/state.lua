local STATE_LIMIT, STATE_EVENTS, MAX_SCANNED = 100, 20, 4096

return function(key)
  if not t.settled(key) then return end
  local newestFirst = t.readEvents(key, 0, ENDLESS, STATE_EVENTS, true)
  result.events = {}
  for i = #newestFirst, 1, -1 do
    result.events[#result.events + 1] = newestFirst[i]
  end
  local found, cursor = t.list(key, '', STATE_LIMIT, MAX_SCANNED, '')
  local listed, add = t.pageOfWaiters(STATE_LIMIT)
  result.leases, result.waiters = t.views(found), listed
  result.more, result.lastToken = t.eachWaiter({ key }, false, 0, ENDLESS, add) or cursor ~= nil, t.newest(key)
  for _, l in ipairs(found) do
    if not l.shared then result.lastToken = max(result.lastToken, l.token) end
  end
end
