-- A worker hands in its jobs' timers, and leases the keys that should get a job now.
-- Only a lock's holder changes a timer. A key leaves the backlog or timers only for `moving`, so a crash loses none.
-- ARGV     lease in ms (0: take nothing), wanted length of the wait list, least to take from the backlog,
--          then for each result: job id, lock token, key id, delay in ms (-1: none)
-- Returns  lease, { key id, lane, queued at in ms, ... }, backlog size, ms to the next timer (-1: none), active jobs
local MOST = 256
local leaseMs, wanted, least = tonumber(ARGV[1]), tonumber(ARGV[2]), tonumber(ARGV[3])

-- Nobody reads BullMQ's events. As the first write, this also lets the rest go through on a full Redis.
if redis.call('UNLINK', base .. 'events') == 1 then redis.call('HSET', base .. 'meta', 'opts.maxLenEvents', 100) end

for index = 4, #ARGV, 4 do
  local id, delay = ARGV[index + 2], tonumber(ARGV[index + 3])
  if redis.call('GET', lockOf(ARGV[index])) == ARGV[index + 1] then
    if delay < 0 or redis.call('EXISTS', nextJobOf(id)) == 1 or redis.call('ZSCORE', backlog, id) then
      redis.call('ZREM', timers, id)
    else
      redis.call('ZADD', timers, now + delay * 1000, id)
    end
  end
end

local lease, taken = now + leaseMs * 1000, {}
local function take(from, lane, upTo, count)
  local found = redis.call('ZRANGEBYSCORE', from, '-inf', upTo, 'WITHSCORES', 'LIMIT', 0, math.min(count, MOST))
  for index = 1, #found, 2 do
    redis.call('ZREM', from, found[index])
    redis.call('ZADD', moving, lease, found[index])
    taken[#taken + 1] = found[index]
    taken[#taken + 1] = lane
    taken[#taken + 1] = math.floor(found[index + 1] / 1000)
  end
end

local waiting = redis.call('LLEN', wait)
if leaseMs == 0 then
  redis.call('ZADD', nudge, 0, '0')
else
  take(moving, 'fresh', now, MOST)
  -- Leases pile up only while BullMQ refuses jobs, and then more would not help.
  if redis.call('ZCARD', moving) < 4 * MOST then
    take(timers, 'fresh', now, MOST)
    local room = math.max(least, wanted - waiting - #taken / 3)
    if room > 0 then take(backlog, 'backlog', '+inf', room) end
  end
end

-- A worker may have taken BullMQ's wake-up marker and then died.
if waiting > 0 then redis.call('ZADD', base .. 'marker', 0, '0') end

local first = redis.call('ZRANGE', timers, 0, 0, 'WITHSCORES')[2]
local nextTimer = first and math.max(0, math.ceil((first - now) / 1000)) or -1
return { lease, taken, redis.call('ZCARD', backlog), nextTimer, redis.call('LLEN', active) }
