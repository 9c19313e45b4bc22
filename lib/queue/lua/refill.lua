-- Saves the timers of jobs that have ended, and takes the keys that should get a job now. The caller adds those jobs.
-- Only a lock's holder changes a timer. A key that is taken stays in `moving` until it has a job, so a crash loses none.
-- ARGV     ms allowed for the move (0: take nothing, and ask another worker to), wanted length of BullMQ's wait list,
--          fewest keys to take from each lane, the worker's concurrency, then for each ended job:
--          job id, lock token, key id, delay in ms (-1: none)
-- Returns  the move's deadline, { key id, queued at in ms, ... }, keys left in line, ms to the next timer (-1: none),
--          active jobs
local MAX_TAKEN = 256
local moveTimeoutMs, waitListLength, share = tonumber(ARGV[1]), tonumber(ARGV[2]), tonumber(ARGV[3])
local now = clock()

-- Nobody reads BullMQ's event stream. Deleting it comes first, because a full Redis lets a script go on once it has
-- made one write, and allows a delete.
if redis.call('UNLINK', base .. 'events') == 1 then
  redis.call('HSET', base .. 'meta', 'opts.maxLenEvents', 100, 'evenkeel.concurrency', ARGV[4])
end

for index = 5, #ARGV, 4 do
  local id, delay = ARGV[index + 2], tonumber(ARGV[index + 3])
  if redis.call('GET', lockOf(ARGV[index])) == ARGV[index + 1] then
    if delay < 0 or redis.call('EXISTS', nextJobOf(id)) == 1 or redis.call('ZSCORE', line, id) then
      redis.call('ZREM', timers, id)
    else
      redis.call('ZADD', timers, now + delay * 1000, id)
    end
  end
end

local deadline, taken = now + moveTimeoutMs * 1000, {}

-- The ids of a sorted set's first entries within these scores, and their scores by id.
local function firstOf(set, from, upTo, count)
  local found = redis.call('ZRANGEBYSCORE', set, from, upTo, 'WITHSCORES', 'LIMIT', 0, math.min(count, MAX_TAKEN))
  local ids, scores = {}, {}
  for index = 1, #found, 2 do ids[#ids + 1], scores[found[index]] = found[index], tonumber(found[index + 1]) end
  return ids, scores
end

local function take(ids, queuedAt)
  local entries = {}
  for index, id in ipairs(ids) do
    entries[#entries + 1], entries[#entries + 2] = deadline, id
    taken[#taken + 1], taken[#taken + 2] = id, queuedAt(id, index)
  end
  callWith('ZADD', moving, entries)
end

local function takeFromLine(room)
  local ids, places = {}, {}
  local function choose(from, upTo, count)
    if count <= 0 then return end
    local found, scores = firstOf(line, from, upTo, count)
    for _, id in ipairs(found) do ids[#ids + 1], places[id] = id, scores[id] end
    callWith('ZREM', line, found)
  end
  choose(LANES.backlog.first, LANES.backlog.last, share)
  choose(LANES['fan-out'].first, LANES['fan-out'].last, share)
  -- Keys that skip the line may keep the wait list full, and leave no room for the fresh keys that stand in it.
  choose(LANES.fresh.first, LANES.fresh.last, share)
  choose('-inf', '+inf', room - #ids)
  table.sort(ids, function(a, b) return places[a] < places[b] end)
  local times = callWith('HMGET', since, ids)
  callWith('HDEL', since, ids)
  take(ids, function(_, index) return tonumber(times[index]) or math.floor(now / 1000) end)
end

local waiting, inLine = redis.call('LLEN', wait), redis.call('ZCARD', line)
if moveTimeoutMs == 0 then
  redis.call('ZADD', refillWanted, 0, '0')
else
  -- Moves that missed their deadline.
  local late, deadlines = firstOf(moving, '-inf', now, MAX_TAKEN)
  callWith('ZREM', moving, late)
  take(late, function(id) return math.floor(deadlines[id] / 1000) end)
  -- `moving` grows only while jobs cannot be added, and then taking more keys would not help.
  if redis.call('ZCARD', moving) < 4 * MAX_TAKEN then
    local room = waitListLength - waiting - #late
    local due, dueAt = firstOf(timers, '-inf', now, MAX_TAKEN)
    local function queuedAt(id) return math.floor(dueAt[id] / 1000) end
    callWith('ZREM', timers, due)
    if inLine == 0 and #due <= math.max(room, 0) then
      take(due, queuedAt)
    else
      join('fresh', due, queuedAt)
      takeFromLine(room)
      inLine = redis.call('ZCARD', line)
      if inLine == 0 then forgetLine() end
    end
  end
end

-- BullMQ's marker tells one idle worker that there is a job. Set it again, in case that worker died.
if waiting > 0 then redis.call('ZADD', base .. 'marker', 0, '0') end

local first = redis.call('ZRANGE', timers, 0, 0, 'WITHSCORES')[2]
local nextTimer = first and math.max(0, math.ceil((first - now) / 1000)) or -1
return { deadline, taken, inLine, nextTimer, redis.call('LLEN', active) }
