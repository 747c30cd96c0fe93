-- Twin of the if_last_token rules in acquire.go.

local function historyReaches(token, keys)
  if token >= header.dropped and (token == 0 or token >= header.first) then return true end
  local l = t.find(token)
  if not l then return false end
  for _, key in ipairs(keys) do
    if not t.covers(l.keys, key) then return false end
  end
  return true
end

-- unmetCondition returns the refusal of a conditional request, or nil.
function t.unmetCondition(terms)
  local last = terms.ifLastToken
  local refusal = { resource = terms.names[1] or terms.keys[1], token = last }
  local newest, at = t.newestOf(terms)
  if newest > last then
    refusal.reason, refusal.resource = 'superseded', at
    t.nameCurrent(refusal, newest)
  elseif newest < last and t.resumedAfter(last, terms.keys) then
    refusal.reason = 'superseded'
  elseif header.lost > 0 and last <= header.lost then
    refusal.reason = 'reset'
  elseif last > header.counter or not historyReaches(last, terms.keys) then
    refusal.reason = 'unknown'
  else
    return nil
  end
  return refusal
end
