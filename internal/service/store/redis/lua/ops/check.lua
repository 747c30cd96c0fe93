local function apply(token, keys, names, holder)
  local asked, l = { keys = keys, names = names }, t.find(token)
  if not l or holder ~= '' and holder ~= l.holder then
    local reason = l and 'not_covered' or t.whyMissing(token)
    t.fenceStranger(reason, asked, { holder = holder, token = token, detail = 'check' })
  elseif t.stillOwned(l, asked, 'check') then
    result.lease = t.view(l)
    if l.state == 'lapsed' then result.outcome = 'expired' end
  end
end

return { apply = apply, vouches = true }
