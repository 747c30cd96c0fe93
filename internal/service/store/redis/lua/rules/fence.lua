-- Twin of the refusals in fence.go.

function t.whyMissing(token)
  return token ~= 0 and token <= header.lost and 'reset' or 'unknown'
end

function t.fenceHolder(l, reason, asked, detail)
  local e = t.eventOf(l, 'fenced', detail)
  if reason == 'not_covered' then return t.fenceStranger(reason, asked, e) end
  if asked then e.keys, e.names = asked.keys, asked.names end
  local newest, at = t.newestOf(e)
  if newest <= l.token then newest, at = t.newestOf(l) end
  local refusal = { reason = reason, resource = e.names[1] or e.keys[1], token = l.token }
  if newest > l.token then
    refusal.resource = at
    t.nameCurrent(refusal, newest)
  end
  t.fence(refusal, e)
end

function t.fenceStranger(reason, asked, e)
  local refusal = { reason = reason, token = e.token }
  if asked then
    refusal.resource, e.keys, e.names = asked.names[1] or asked.keys[1], asked.keys, asked.names
    t.nameCurrent(refusal, t.newest(asked.keys[1]))
  end
  t.fence(refusal, e)
end

function t.nameCurrent(refusal, token)
  local l = t.find(token)
  if l then refusal.currentToken, refusal.currentHolder = token, l.holder end
end

function t.fence(refusal, e)
  e.at, e.type, e.reason, e.key = now, 'fenced', refusal.reason, env.key
  t.record(e)
  result.outcome, result.refusal = 'fenced', refusal
end
