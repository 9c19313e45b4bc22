-- For keys that are being added as fresh: moves those that wait in the backlog or timers to `moving`.
-- ARGV     ms allowed for the move, key ids
-- Returns  the move's deadline, or 0 if none of the keys was waiting
local deadline = 0
if redis.call('EXISTS', backlog, timers) == 0 then return 0 end
for index = 2, #ARGV do
  local id = ARGV[index]
  if redis.call('ZSCORE', backlog, id) or redis.call('ZSCORE', timers, id) then
    deadline = now + ARGV[1] * 1000
    redis.call('ZADD', moving, deadline, id)
    redis.call('ZREM', backlog, id)
    redis.call('ZREM', timers, id)
  end
end
return deadline
