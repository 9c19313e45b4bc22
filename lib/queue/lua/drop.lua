-- Deletes some of a function's jobs, and everything else once none is left. Returns 1 when it is done.
-- Each job goes whole, so a drop that stops half way leaves a working queue. BullMQ's `obliterate` leaves it paused.
for _ = 1, 1000 do
  local jobId = redis.call('RPOP', wait) or redis.call('RPOP', active)
  if not jobId then
    for _, name in ipairs({ 'id', 'meta', 'events', 'marker', 'stalled', 'stalled-check' }) do
      redis.call('UNLINK', base .. name)
    end
    redis.call('UNLINK', line, timers, moving, refillWanted)
    forgetLine()
    return 1
  end
  local id = redis.call('HGET', base .. jobId, 'deid')
  if id then redis.call('DEL', jobOf(id), nextJobOf(id)) end
  redis.call('DEL', base .. jobId, lockOf(jobId))
end
return 0
