-- Counts one function's keys.
-- Returns  how many are ready to run, running, and waiting for a timer
local due = redis.call('ZCOUNT', timers, '-inf', clock())
local ready = redis.call('LLEN', wait) + redis.call('ZCARD', line) + redis.call('ZCARD', moving) + due
return { ready, redis.call('LLEN', active), redis.call('ZCARD', timers) - due }
