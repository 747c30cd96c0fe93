-- Twin of the parts of holder.go and fence.go that a rightful holder meets.
-- Asked is a list of one resource, or nil.

function t.identify(token, secret, asked, detail)
  local l = t.find(token)
  if l and l.secret == secret then return l end
  t.fenceStranger(t.whyMissing(token), asked, { token = token, detail = detail })
end

function t.whyNotOwned(l, asked)
  local state = t.state(l)
  if asked and not t.covers(l.keys, asked.keys[1]) then return 'not_covered' end
  if state ~= 'held' and state ~= 'lapsed' then return state end
  if env.maxHold > 0 and now >= l.grantedAt + env.maxHold then return 'max_hold' end
end

function t.stillOwned(l, asked, detail)
  t.lapseIfDue(l)
  local reason = t.whyNotOwned(l, asked)
  if reason then t.fenceHolder(l, reason, asked, detail) end
  return not reason
end

function t.heartbeat(l, ttl)
  if l.state == 'lapsed' then
    if t.someoneAhead(l.keys, l.holder, ENDLESS) then
      t.block(l.keys, NONE, ENDLESS)
      return false
    end
    if header.held >= env.maxHeld then
      result.outcome = 'too_many_leases'
      return false
    end
    t.record(t.eventOf(l, 'resume', ''))
    result.resumed = true
  end
  if ttl ~= 0 then l.ttl = ttl end
  result.gap = max(0, now - l.renewedAt)
  l.maxGap = max(l.maxGap, result.gap)
  t.hold(l)
  return true
end

function t.describe(operation, detail)
  return detail == '' and operation or operation .. ': ' .. detail
end
