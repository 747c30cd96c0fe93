return function(guarded, token, secret, keys, names, detail, lineage, position)
  local asked, described = { keys = keys, names = names }, t.describe('claim', detail)
  local l = t.identify(token, secret, asked, described)
  if not l then return end
  local unchecked = guarded and (lineage ~= max(header.bornAt, header.doubtedAt)
    or t.eachChange(keys[1], l.holder, position, function() return true end))
  if not t.stillOwned(l, asked, described) then return end
  if unchecked then
    result.outcome, result.lease = 'unchecked', t.view(l)
    return
  end
  local e = t.eventOf(l, 'claim', detail)
  e.keys, e.names = keys, names
  if t.heartbeat(l, 0) then
    t.record(e)
    result.lease = t.view(l)
  end
end
