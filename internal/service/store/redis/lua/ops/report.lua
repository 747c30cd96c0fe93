return function(token, secret, holder, keys, names, eventType, reason, detail, itsWork, ofAnother, refused)
  local e, l = { id = 0, at = now, type = eventType, token = 0, holder = holder, detail = detail, key = env.key }, nil
  if holder == '' then
    local asked = { keys = { keys[1] }, names = names[1] ~= keys[1] and { names[1] } or NONE }
    local described = t.describe('report', detail)
    l = t.identify(token, secret, asked, described)
    if not l then return end
    if not t.overlapsAny(l.keys, keys[1]) then return t.fenceHolder(l, 'not_covered', asked, described) end
    t.lapseIfDue(l)
    local about = l
    if ofAnother then e.token, about = refused, t.find(refused) end
    if about and t.overlapsAny(about.keys, keys[1]) then e = t.eventOf(about, eventType, detail) end
  end
  e.keys, e.names, e.reason = keys, names, reason
  if itsWork ~= '' then e.work = itsWork end
  if eventType == 'write' then e.changed = ('1'):rep(#keys) end
  if eventType == 'fenced' then t.recordRefusal(e) else t.record(e) end
  result.events = { t.packEvent(e) }
  if l and eventType == 'write' then t.noteWrite(l, e) end
end
