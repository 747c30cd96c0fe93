local MAX_SCANNED = 1024

return function(key, holder, set, afterKey, afterN, limit)
  if holder ~= '' and not t.indexed() then return end
  local found, cursor = t.list(key, holder, limit, MAX_SCANNED, set, afterKey, afterN)
  result.leases, result.more, result.next = t.views(found), cursor ~= nil, cursor
end
