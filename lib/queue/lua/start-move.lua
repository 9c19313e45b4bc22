-- For fresh keys that are being given jobs at once: moves those that wait in line or for a timer to `moving`.
-- ARGV     ms allowed for the move, key ids
-- Returns  the move's deadline, or 0 if none of the keys was waiting; and how many jobs were waiting
local deadline = 0
if redis.call('EXISTS', line, timers) > 0 then
  for index = 2, #ARGV do
    local id = ARGV[index]
    local inLine = redis.call('ZSCORE', line, id)
    if inLine or redis.call('ZSCORE', timers, id) then
      if deadline == 0 then deadline = clock() + ARGV[1] * 1000 end
      redis.call('ZADD', moving, deadline, id)
      redis.call('ZREM', timers, id)
    end
    if inLine then
      redis.call('ZREM', line, id)
      redis.call('HDEL', since, id)
    end
  end
end
return { deadline, redis.call('LLEN', wait) }
