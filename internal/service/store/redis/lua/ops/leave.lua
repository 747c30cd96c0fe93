local function apply(...)
  local ask = t.askOf(...)
  local w = t.waiterOf(ask)
  if w and w.secret == ask.secret then t.dequeue(w) end
  local key = t.grantKey(ask)
  local l = t.find(key ~= '' and t.mark('i' .. key) or t.newest(ask.keys[1]))
  if not l or l.secret ~= ask.secret or t.state(l) ~= 'held' or l.confirmed or l.renewedAt ~= l.grantedAt then return end
  if l.idempotency ~= '' then t.setMark('i' .. l.idempotency, 0) end
  l.note = 'the waiter went away before it heard of this grant'
  t.finish(l, 'released', t.eventOf(l, 'release', l.note))
end

return { apply = apply }
