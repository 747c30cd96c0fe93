local function apply(token, secret, keys, names, detail)
  local asked, described = { keys = keys, names = names }, t.describe('claim', detail)
  local l = t.identify(token, secret, asked, described)
  if not l or not t.stillOwned(l, asked, described) then return end
  local e = t.eventOf(l, 'claim', detail)
  e.keys, e.names = keys, names
  if t.heartbeat(l, 0) then
    t.record(e)
    result.lease = t.view(l)
  end
end

return { apply = apply, vouches = true }
