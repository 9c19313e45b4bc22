-- Puts keys in the backlog, and clears their timers. Skips a key that already has a job which has not started.
-- ARGV  key ids
for index, id in ipairs(ARGV) do
  local jobId = redis.call('GET', jobOf(id))
  local hasUnstartedJob = jobId and (redis.call('EXISTS', lockOf(jobId)) == 0 or redis.call('EXISTS', nextJobOf(id)) == 1)
  if not hasUnstartedJob then
    redis.call('ZADD', backlog, 'NX', now + index, id)
    redis.call('ZREM', timers, id)
  end
end
redis.call('ZADD', refillWanted, 0, '0')
