local function answer(l)
  result.lease, result.leases = t.view(l), t.previous(l)
end

local function earlierGrant(ask, held)
  local key = t.grantKey(ask)
  if key ~= '' then return t.find(t.mark('i' .. key)) end
  return held[1] and held[1].secret == ask.secret and held[1]
end

local function repeated(ask, l)
  if l.fingerprint ~= ask.fingerprint then
    result.outcome = 'key_reused'
  elseif t.stillOwned(l, nil, 'acquire') and (l.state ~= 'lapsed' or t.heartbeat(l, 0)) then
    l.confirmed = true
    t.putLease(l)
    answer(l)
  end
end

local function decide(ask, wait, held, w)
  local ticket, free = w and w.ticket or ENDLESS, nil
  if ask.pool then
    free = t.freeMember(ask, ticket)
  elseif #held == 0 and not (header.waiting > 0 and t.someoneAhead(ask.keys, ask.shared, ask.holder, ticket)) then
    free = ask
  end
  if not free and work.overrun then
    result.outcome = 'again'
  elseif not free and wait then
    if w or not (header.waiting > 0 and t.holdsAny(ask.holder) and t.refuseDeadlock(ask)) then t.enqueue(ask, w) end
  else
    if not free then
      t.block(ask, held, ticket)
    elseif header.held >= env.maxHeld then
      result.outcome = 'too_many_leases'
    else
      answer(t.grant(ask, free, env.key, w and w.since or now))
    end
    if w then t.dequeue(w, result.outcome == 'done') end
  end
end

local function apply(...)
  local ask, wait = t.askOf(...)
  local limit = wait and 1 or SHOWN
  local held = t.blockers(ask.keys, ask.shared, limit)
  while #work.freed > 0 do
    t.serveQueue()
    held = t.blockers(ask.keys, ask.shared, limit)
  end
  if work.overrun then
    result.outcome = 'again'
    return
  end
  local earlier = earlierGrant(ask, held)
  if earlier then return repeated(ask, earlier) end
  local w = header.waiting > 0 and t.waiterOf(ask)
  if w and w.fingerprint ~= ask.fingerprint then
    result.outcome = 'key_reused'
    return
  end
  local refusal = ask.conditional and t.unmetCondition(ask)
  if not refusal then return decide(ask, wait, held, w) end
  t.fence(refusal, { keys = ask.keys, names = ask.names, holder = ask.holder, token = ask.ifLastToken, detail = 'acquire' })
  if w then t.dequeue(w) end
end

return { apply = apply, vouches = true }
