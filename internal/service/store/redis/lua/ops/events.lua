local function apply(key, after, before, limit, reverse)
  if before == 0 then before = ENDLESS end
  if key == '' then
    result.events = t.events(after, before, limit, reverse)
  else
    result.events = t.eventsOf(key, after, before, limit, reverse)
  end
  result.more = #result.events == limit
end

return { apply = apply, readsEvents = true }
