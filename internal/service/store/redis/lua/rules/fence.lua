-- Twin of the refusals in fence.go, and of refusals.go.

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
  t.recordRefusal(e)
  result.outcome = 'fenced'
  result.refusal = pack(refusal.reason, refusal.resource or '', refusal.currentHolder or '', refusal.token,
    refusal.currentToken or 0)
end

local WHOLE_RUN, RUN_ENDS, REFUSAL_SHARE = 32, 3600e6, 4

local function sources(e)
  if (e.grantedAt or 0) ~= 0 then return 'k' .. e.key, 't' .. format('%.0f', e.token) .. e.reason end
  return 'k' .. e.key, e.token == 0 and (e.holder or '') ~= '' and 'h' .. e.holder or nil
end

function t.recordRefusal(e)
  if env.absent or work.quiet then return end
  local source, lease = sources(e)
  if lease and header.refusals * REFUSAL_SHARE < max(env.maxEvents, WHOLE_RUN * REFUSAL_SHARE) then source = lease end
  local length, last = t.mark('n', source), t.mark('e', source)
  if length == WHOLE_RUN - 1 then e.count = 1 end
  if length >= WHOLE_RUN then e.count = length - 2 ^ (select(2, math.frexp(length)) - 1) + 1 end
  if micros - last > RUN_ENDS then length = 0 end
  length = length + 1
  if length == WHOLE_RUN then e.count = 1 end
  t.setMark('n', source, length)
  if length > WHOLE_RUN and math.frexp(length) ~= 0.5 then
    e.id, e.count = last, 0
    return
  end
  header.refusals = header.refusals + 1
  t.record(e)
  t.setMark('e', source, e.id)
end

function t.forgetRefusal(e)
  header.refusals = max(0, header.refusals - 1)
  for _, source in ipairs({ sources(e) }) do
    if t.mark('e', source) == e.id then
      t.setMark('e', source, 0)
      t.setMark('n', source, 0)
    end
  end
end
