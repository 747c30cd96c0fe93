return function(token)
  if token > header.counter then
    header.counter = token
    t.record({ at = now, type = 'floor', token = token, key = env.key })
  end
end
