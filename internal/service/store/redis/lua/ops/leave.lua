return function(...)
  local terms = t.termsOf(...)
  local w = t.waiterOf(terms)
  if w and w.secret == terms.secret then t.dequeue(w) end
  local key = t.grantKey(terms)
  local l = t.find(key ~= '' and t.mark('i', key) or t.newest(terms.keys[1]))
  if not l or l.secret ~= terms.secret or t.state(l) ~= 'held' or l.confirmed or l.renewedAt ~= l.grantedAt then return end
  if l.idempotency ~= '' then t.setMark('i', l.idempotency, 0) end
  t.release(l, 'the waiter went away before it heard of this grant', true)
end
