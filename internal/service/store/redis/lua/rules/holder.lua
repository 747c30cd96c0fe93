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
  if asked and l.shared then return 'read_only' end
end

function t.stillOwned(l, asked, detail)
  t.lapseIfDue(l)
  local reason = t.whyNotOwned(l, asked)
  if reason then t.fenceHolder(l, reason, asked, detail) end
  return not reason
end

local function resume(l)
  local held = t.blockers(l.keys, l.shared, SHOWN)
  if work.overrun then
    result.outcome = 'again'
  elseif #held > 0 or t.someoneAhead(l.keys, l.shared, l.holder, ENDLESS) then
    t.block(l, held, ENDLESS)
  elseif header.held >= env.maxHeld then
    result.outcome = 'too_many_leases'
  else
    if not l.shared and header.lastShared > l.token then
      header.counter = header.counter + 1
      l.resumedAs, header.lastResume = header.counter, header.counter
      t.byPath('c', 'd', l.keys, t.setMark, l.resumedAs)
    end
    t.record(t.eventOf(l, 'resume', ''))
    result.resumed = true
  end
  return result.resumed
end

function t.heartbeat(l, ttl)
  if l.state == 'lapsed' and not resume(l) then return false end
  if ttl ~= 0 then l.ttl = ttl end
  result.gap = max(0, now - l.renewedAt)
  l.maxGap = max(l.maxGap, result.gap)
  t.hold(l)
  return true
end

function t.describe(operation, detail)
  return detail == '' and operation or operation .. ': ' .. detail
end
