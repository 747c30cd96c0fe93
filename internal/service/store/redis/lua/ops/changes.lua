return function(key, holder, after, within, limit)
  if not t.settled(key) then return end
  if within ~= 0 then after = max(after, (now - within) * 1000 - 1) end
  local events, bytes = {}, 0
  result.events, result.more = events, t.eachChange(key, holder, after, function(packed)
    if #events == limit or bytes >= MAX_PAGE_BYTES then return true end
    events[#events + 1], bytes = packed, bytes + #packed
    local _, _, eventType, _, _, token = unpacked(packed)
    local l = eventType ~= 'write' and t.find(token)
    if l then result.leases, bytes = added(result.leases, t.view(l)), bytes + #t.view(l) end
  end)
end
