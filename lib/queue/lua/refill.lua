-- Saves the timers of jobs that have ended, and takes the keys that should get a job now. The caller adds those jobs.
-- Only a lock's holder changes a timer. A key that is taken stays in `moving` until it has a job, so a crash loses none.
-- ARGV     ms allowed for the move (0: take nothing, and ask another worker to), wanted length of BullMQ's wait list,
--          fewest keys to take from the backlog, then for each ended job:
--          job id, lock token, key id, delay in ms (-1: none)
-- Returns  the move's deadline, { key id, lane, queued at in ms, ... }, backlog size, ms to the next timer (-1: none),
--          active jobs
local MAX_TAKEN = 256
local moveTimeoutMs, waitListLength, minFromBacklog = tonumber(ARGV[1]), tonumber(ARGV[2]), tonumber(ARGV[3])

-- Nobody reads BullMQ's event stream. Deleting it comes first, because a full Redis lets a script go on once it has
-- made one write, and allows a delete.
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

local deadline, taken = now + moveTimeoutMs * 1000, {}
local function take(from, lane, upTo, count)
  local found = redis.call('ZRANGEBYSCORE', from, '-inf', upTo, 'WITHSCORES', 'LIMIT', 0, math.min(count, MAX_TAKEN))
  for index = 1, #found, 2 do
    redis.call('ZREM', from, found[index])
    redis.call('ZADD', moving, deadline, found[index])
    taken[#taken + 1] = found[index]
    taken[#taken + 1] = lane
    taken[#taken + 1] = math.floor(found[index + 1] / 1000)
  end
end

local waiting = redis.call('LLEN', wait)
if moveTimeoutMs == 0 then
  redis.call('ZADD', refillWanted, 0, '0')
else
  -- Moves that missed their deadline.
  take(moving, 'fresh', now, MAX_TAKEN)
  -- `moving` grows only while jobs cannot be added, and then taking more keys would not help.
  if redis.call('ZCARD', moving) < 4 * MAX_TAKEN then
    take(timers, 'fresh', now, MAX_TAKEN)
    local room = math.max(minFromBacklog, waitListLength - waiting - #taken / 3)
    if room > 0 then take(backlog, 'backlog', '+inf', room) end
  end
end

-- BullMQ's marker tells one idle worker that there is a job. Set it again, in case that worker died.
if waiting > 0 then redis.call('ZADD', base .. 'marker', 0, '0') end

local first = redis.call('ZRANGE', timers, 0, 0, 'WITHSCORES')[2]
local nextTimer = first and math.max(0, math.ceil((first - now) / 1000)) or -1
return { deadline, taken, redis.call('ZCARD', backlog), nextTimer, redis.call('LLEN', active) }
