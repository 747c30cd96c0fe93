local function apply(token, secret, note)
  local l = t.identify(token, secret, nil, 'release')
  if not l then return end
  local state = t.state(l)
  if state == 'held' or state == 'lapsed' then
    t.lapseIfDue(l)
    l.note = note
    t.finish(l, 'released', t.eventOf(l, 'release', note))
  elseif state ~= 'released' then
    return t.fenceHolder(l, state, nil, 'release')
  end
  result.lease = t.view(l)
end

return { apply = apply }
