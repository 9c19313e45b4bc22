-- Puts keys in the backlog, unless a run that has not started is already on its way.
-- ARGV  key ids
for index, id in ipairs(ARGV) do
  local jobId = redis.call('GET', jobOf(id))
  local coming = jobId and (redis.call('EXISTS', lockOf(jobId)) == 0 or redis.call('EXISTS', nextJobOf(id)) == 1)
  if not coming then
    redis.call('ZADD', backlog, 'NX', now + index, id)
    redis.call('ZREM', timers, id)
  end
end
redis.call('ZADD', nudge, 0, '0')
