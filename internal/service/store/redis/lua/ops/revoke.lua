local function listAll(key)
  local all, cursor = {}, nil
  repeat
    local page
    page, cursor = t.list(key, cursor, 1024)
    for _, l in ipairs(page) do
      all[#all + 1] = l
    end
  until not cursor
  return all
end

local function apply(key, reason, token)
  result.leases = {}
  for _, l in ipairs(listAll(key)) do
    if token == 0 or token == l.token then
      t.lapseIfDue(l)
      l.note = reason
      t.finish(l, 'revoked', t.eventOf(l, 'revoke', reason))
      result.leases[#result.leases + 1] = t.view(l)
    end
  end
end

return { apply = apply }
