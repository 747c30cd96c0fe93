local function apply(key, after, before, limit, reverse)
  result.events, result.more = t.readEvents(key, after, before == 0 and ENDLESS or before, limit, reverse)
end

return { apply = apply, readsEvents = true }
