return function(token, keys, names, holder, unrecorded, wrongSecret)
  local asked, l = { keys = keys, names = names }, t.find(token)
  local stranger = not l or wrongSecret or not t.covers(l.keys, keys[1]) or holder ~= '' and holder ~= l.holder
  if unrecorded then
    if l then result.lease = t.view(l) end
    if stranger or t.state(l) ~= 'held' or t.whyNotOwned(l, asked) then result.outcome = 'fenced' end
  elseif stranger then
    local reason = l and 'not_covered' or t.whyMissing(token)
    t.fenceStranger(reason, asked, { holder = holder, token = token, detail = 'check' })
  elseif t.stillOwned(l, asked, 'check') then
    result.lease = t.view(l)
    if l.state == 'lapsed' then result.outcome = 'expired' end
  end
end
