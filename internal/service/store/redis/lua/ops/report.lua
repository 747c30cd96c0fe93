local KEPT_WRITES = 10

local function apply(token, secret, keys, names, eventType, reason, detail, ofAnother, refused)
  local asked, described = { keys = keys, names = names }, t.describe('report', detail)
  local l = t.identify(token, secret, asked, described)
  if not l then return end
  if not t.overlapsAny(l.keys, keys[1]) then return t.fenceHolder(l, 'not_covered', asked, described) end
  t.lapseIfDue(l)
  local e = t.eventOf(l, eventType, detail)
  if ofAnother then
    e = { id = 0, at = now, type = eventType, token = refused, detail = detail, key = env.key }
    local other = t.find(refused)
    if other and t.overlapsAny(other.keys, keys[1]) then e = t.eventOf(other, eventType, detail) end
  end
  e.keys, e.names, e.reason = keys, names, reason
  if eventType == 'fenced' then t.recordRefusal(e) else t.record(e) end
  result.events = { t.packEvent(e) }
  if eventType == 'write' then
    l.writes = { unpack(l.writes, max(1, #l.writes - KEPT_WRITES + 2)) }
    l.writes[#l.writes + 1] = { now, names[1] or keys[1], detail }
    t.putLease(l)
  end
end

return { apply = apply }
