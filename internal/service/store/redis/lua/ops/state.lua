local STATE_LIMIT, STATE_EVENTS = 100, 20

local function apply(key)
  local newestFirst = t.eventsOf(key, 0, ENDLESS, STATE_EVENTS, true)
  result.events = {}
  for i = #newestFirst, 1, -1 do
    result.events[#result.events + 1] = newestFirst[i]
  end
  local found, cursor = t.list(key, nil, STATE_LIMIT)
  local waiters, moreWaiters = t.listWaiters({ key }, ENDLESS, STATE_LIMIT)
  result.leases, result.waiters, result.more = t.views(found), waiters, moreWaiters or cursor ~= nil
  result.number = t.newest(key)
  for _, l in ipairs(found) do
    result.number = max(result.number, l.token)
  end
end

return { apply = apply, readsEvents = true }
