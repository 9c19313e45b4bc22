-- Leases keys that are about to get a job out of the backlog and timers. Returns the lease, or 0 if none was there.
-- ARGV  lease in ms, key ids
local lease = 0
if redis.call('EXISTS', backlog, timers) == 0 then return 0 end
for index = 2, #ARGV do
  local id = ARGV[index]
  if redis.call('ZSCORE', backlog, id) or redis.call('ZSCORE', timers, id) then
    lease = now + ARGV[1] * 1000
    redis.call('ZADD', moving, lease, id)
    redis.call('ZREM', backlog, id)
    redis.call('ZREM', timers, id)
  end
end
return lease
