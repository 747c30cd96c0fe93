return function(key, after, before, limit, reverse, writes)
  result.events, result.more = t.readEvents(key, after, before == 0 and ENDLESS or before, limit, reverse,
    writes and 'jk')
end
