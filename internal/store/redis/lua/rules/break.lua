-- Breaks in Redis's history: a restart, a failover, a flush or a restore. Only
-- t.lose has a twin, in admin.go. An epoch is the stretch between two breaks.

-- markBreak records the state as it was found, since the next grant hides it.
function t.markBreak(replid)
  if header.epoch == 0 then
    -- Without the records, whatever is left of the other keys means nothing.
    call('UNLINK', LIVE, HISTORY, EVENTS)
  else
    header.brokeAt = now
  end
  header.replid, header.epoch = replid, max(header.epoch + 1, env.seenEpoch + 1, micros)
  header.foundEvent, header.foundCounter = header.lastEvent, header.counter
  header.pausedUntil = now + env.pause
end

-- reconcile compares what this server saw before the break with what was found.
function t.reconcile()
  if env.seenEvent <= header.foundEvent then return end
  header.lastEvent = max(header.lastEvent, env.seenEvent)
  local upTo = max(header.foundCounter, env.seenToken, env.clockFloor and header.epoch or 0)
  if upTo > header.lost then t.lose(upTo) end
end

-- lose ends every lease with a token up to upTo.
function t.lose(upTo)
  local why = 'the store lost data'
  header.counter, header.lost = max(header.counter, upTo), upTo
  t.record({ at = now, type = 'reset', token = upTo, detail = why })
  for _, e in ipairs(t.scan('d', '', 0, '\255', 0, header.held)) do
    local l = e.n <= upTo and t.find(e.n)
    if l then t.finish(l, 'reset', t.eventOf(l, 'reset', why)) end
  end
end

-- endPause lets grants go on once the pause has outlasted clock error, unless
-- Redis's clock is so far behind that the next token might be a used one.
function t.endPause()
  if now < header.pausedUntil then return 'paused' end
  if env.clockFloor and micros + env.maxSkew * 1000 < env.serverMicros then return 'clock_behind' end
  header.pausedUntil = 0
end
