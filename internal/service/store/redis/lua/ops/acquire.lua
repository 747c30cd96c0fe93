local function answer(l)
  result.lease, result.leases = t.view(l), t.previous(l)
end

local function earlierGrant(ask, held)
  if ask.idempotency ~= '' then return t.find(t.mark('i' .. ask.idempotency)) end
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

local function apply(...)
  local ask, wait = t.askOf(...)
  local held = t.blockers(ask.keys, SHOWN)
  while #work.freed > 0 do
    t.serveQueue()
    held = t.blockers(ask.keys, SHOWN)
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

  local ticket = w and w.ticket or ENDLESS
  local refusal = ask.conditional and t.unmetCondition(ask)
  if refusal then
    t.fence(refusal, { keys = ask.keys, names = ask.names, holder = ask.holder, token = ask.ifLastToken, detail = 'acquire' })
  elseif #held > 0 or header.waiting > 0 and t.someoneAhead(ask.keys, ask.holder, ticket) then
    if wait then return t.enqueue(ask, w) end
    t.block(ask.keys, held, ticket)
  elseif header.held >= env.maxHeld then
    result.outcome = 'too_many_leases'
  else
    answer(t.grant(ask, env.key, w and w.since or now))
  end
  if w then t.dequeue(w) end
end

return { apply = apply, vouches = true }
