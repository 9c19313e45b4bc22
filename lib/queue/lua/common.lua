-- Shared by the queue's scripts. Times are microseconds on Redis's own clock.
-- KEYS[1]  the prefix of one function's Redis keys (see bullmq-function-queue.ts)
local base = KEYS[1]
-- Sorted sets of key ids (keys as JSON), scored by place in line (see line.lua), by when each is due, and by when it must
-- have reached BullMQ.
local line, timers, moving = base .. 'backlog', base .. 'timers', base .. 'moving'
-- A hash: when each key joined the line, in milliseconds.
local since = base .. 'since'
-- Idle workers block on this sorted set. Adding to it makes one of them run refill.lua.
local refillWanted = base .. 'nudge'
-- The rest of the names are BullMQ's private layout, which is why package.json pins its version.
local wait, active = base .. 'wait', base .. 'active'

local function clock()
  local time = redis.call('TIME')
  return time[1] * 1000000 + time[2]
end

-- Calls a command with a list of arguments, unless the list is empty.
local function callWith(command, key, list) return #list > 0 and redis.call(command, key, unpack(list)) or {} end

local function lockOf(jobId) return base .. jobId .. ':lock' end
-- BullMQ's deduplication: the key's present job, and the one that follows if the key was added while that one ran.
local function jobOf(id) return base .. 'de:' .. id end
local function nextJobOf(id) return base .. 'dn:' .. id end
