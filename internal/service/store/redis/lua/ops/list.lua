local function apply(key, set, afterKey, afterN, limit)
  local found, cursor = t.list(key, set ~= '' and { set = set, key = afterKey, n = afterN } or nil, limit)
  result.leases, result.more, result.next = t.views(found), cursor ~= nil, cursor or NONE
end

return { apply = apply }
