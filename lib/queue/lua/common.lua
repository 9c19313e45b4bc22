-- Shared by the queue's scripts. Times are microseconds on Redis's own clock.
-- KEYS[1]  what all of one function's keys start with, hash tag included (see bullmq-function-queue.ts)
local base = KEYS[1]
local backlog, timers, moving, nudge = base .. 'backlog', base .. 'timers', base .. 'moving', base .. 'nudge'
local wait, active = base .. 'wait', base .. 'active'
local time = redis.call('TIME')
local now = time[1] * 1000000 + time[2]

local function lockOf(jobId) return base .. jobId .. ':lock' end
-- BullMQ's deduplication: the key's present job, and the one that will follow it.
local function jobOf(id) return base .. 'de:' .. id end
local function nextJobOf(id) return base .. 'dn:' .. id end
