-- Puts keys in line, and clears their timers. Skips a key that already has a job which has not started.
-- ARGV     lane, key ids
-- Returns  how many keys were waiting before, and the workers' concurrency (0: not known yet)
local lane = table.remove(ARGV, 1)
local waiting = redis.call('LLEN', wait) + redis.call('ZCARD', line)
local names, ids = {}, {}
for index, id in ipairs(ARGV) do names[index] = jobOf(id) end
for index, jobId in ipairs(redis.call('MGET', unpack(names))) do
  local id = ARGV[index]
  local hasUnstartedJob = jobId and (redis.call('EXISTS', lockOf(jobId)) == 0 or redis.call('EXISTS', nextJobOf(id)) == 1)
  if not hasUnstartedJob then ids[#ids + 1] = id end
end
local nowMs = math.floor(clock() / 1000)
join(lane, ids, function() return nowMs end)
callWith('ZREM', timers, ids)
redis.call('ZADD', refillWanted, 0, '0')
return { waiting, tonumber(redis.call('HGET', base .. 'meta', 'evenkeel.concurrency')) or 0 }
