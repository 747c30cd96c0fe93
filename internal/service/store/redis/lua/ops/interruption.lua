return function(dataLost)
  header.interruptedAt = now
  if dataLost then t.lose(max(header.counter, env.clockFloor and micros or 0)) else t.doubt() end
end
