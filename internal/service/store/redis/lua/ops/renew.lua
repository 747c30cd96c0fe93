return function(token, secret, ttl, quiet)
  work.quiet = quiet
  local l = t.identify(token, secret, nil, 'renew')
  if l and t.stillOwned(l, nil, 'renew') and t.heartbeat(l, ttl) then result.lease = t.view(l) end
end
