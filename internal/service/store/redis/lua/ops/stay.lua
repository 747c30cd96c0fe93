return function(places)
  for i = 1, #places, 2 do
    local w, secret = t.waiter(places[i]), places[i + 1]
    local kept = w and w.secret == secret
    if kept then t.keepAlive(w) end
    if not kept or w.woken then result.wakes = added(result.wakes, pack(env.server, secret)) end
  end
end
