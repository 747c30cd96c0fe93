local function answer(l)
  result.lease, result.leases = t.view(l), t.previous(l)
end

local function earlierGrant(terms, held)
  local key = t.grantKey(terms)
  if key ~= '' then return t.find(t.mark('i', key)) end
  return held[1] and held[1].secret == terms.secret and held[1]
end

local function repeated(terms, l)
  if l.fingerprint ~= terms.fingerprint then
    result.outcome = 'key_reused'
  elseif t.stillOwned(l, nil, 'acquire') and (l.state ~= 'lapsed' or t.heartbeat(l, 0)) then
    l.confirmed = true
    t.putLease(l)
    answer(l)
  end
end

local function decide(terms, wait, held, w)
  local ticket, free = w and w.ticket or ENDLESS, nil
  if terms.pool then
    free = t.freeMember(terms, ticket)
  elseif #held == 0 and not (header.waiting > 0 and t.someoneAhead(terms.keys, terms.shared, terms.holder, ticket)) then
    free = terms
  end
  if not free and work.overrun then
    result.outcome = 'again'
  elseif not free and wait then
    if w or not (header.waiting > 0 and t.holdsAny(terms.holder) and t.refuseDeadlock(terms)) then t.enqueue(terms, w) end
  else
    if not free then
      t.block(terms, held, ticket)
    elseif header.held >= env.maxHeld then
      result.outcome = 'too_many_leases'
    else
      answer(t.grant(terms, free, env.key, w and w.since or now))
    end
    if w then t.dequeue(w, not result.outcome) end
  end
end

return function(...)
  local terms, wait, itsWork = t.termsOf(...)
  terms.work = itsWork
  local limit = wait and 1 or SHOWN
  local held = t.blockers(terms.keys, terms.shared, limit)
  while #work.freed > 0 do
    t.serveQueue()
    held = t.blockers(terms.keys, terms.shared, limit)
  end
  if work.overrun then
    result.outcome = 'again'
    return
  end
  local earlier = earlierGrant(terms, held)
  if earlier then return repeated(terms, earlier) end
  local w = header.waiting > 0 and t.waiterOf(terms)
  if w and w.fingerprint ~= terms.fingerprint then
    result.outcome = 'key_reused'
    return
  end
  local refusal = terms.conditional and t.unmetCondition(terms)
  if not refusal then return decide(terms, wait, held, w) end
  local e = { keys = terms.keys, names = terms.names, holder = terms.holder, token = terms.ifLastToken, detail = 'acquire' }
  t.fence(refusal, e)
  if w then t.dequeue(w) end
end
