return function(token, secret, note, unused)
  local l = t.identify(token, secret, nil, 'release')
  if not l then return end
  local state = t.state(l)
  if state == 'held' or state == 'lapsed' then
    t.lapseIfDue(l)
    t.release(l, note, unused)
  elseif state ~= 'released' then
    return t.fenceHolder(l, state, nil, 'release')
  end
  result.lease = t.view(l)
end
