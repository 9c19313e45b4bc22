-- ARGV: function, key, token, the limit's digest, the interval and how long a rate is remembered, both in milliseconds.
-- Returns the microseconds until the turn, and the activation whose slower rate holds, if any.
-- Invariant: no two turns are closer than the slowest rate in force allows.
local name, key, token = unpack(ARGV, 1, 3)
local limit, asked, memory = root .. ':limit:' .. ARGV[4], tonumber(ARGV[5]) * 1000, tonumber(ARGV[6]) * 1000
local holder = open_function(name, { key })
if not holder or record_of(holder, key).lock ~= token then return superseded() end
local time = call('TIME')
local now = time[1] * 1000000 + time[2]
local function activation_of(other)
  local fn = open_function(other, {})
  return fn and fn.own.activation or '-'
end

-- `last` is the turn that was given last. Each other field is `rate:FUNCTION`, with 'INTERVAL UNTIL ACTIVATION' of its slowest rate.
local fields, last, interval, own, lapsed, slowed_by = call('HGETALL', limit), 0, asked, 0, {}, nil
for i = 1, #fields, 2 do
  local fn = fields[i]:match('^rate:(.*)')
  local theirs, ends, activation = fields[i + 1]:match('^(%S+) (%S+) (.*)$')
  if not fn then
    last = tonumber(fields[i + 1])
  elseif tonumber(ends) > now and activation == activation_of(fn) then
    if tonumber(theirs) > interval then interval, slowed_by = tonumber(theirs), activation end
    if fn == name then own = tonumber(theirs) end
  else
    lapsed[#lapsed + 1] = fields[i]
  end
end

-- The first time that is clear of every turn. There can be one behind `last` after return-turns.lua, or a rate's end.
if #lapsed > 0 then last = 0 end
interval = math.ceil(interval)
local turns, turn = root .. ':turns:' .. ARGV[4], math.max(now, last + interval)
repeat
  local from, to = string.format('(%.0f', turn - interval), string.format('(%.0f', turn + interval)
  local near = call('ZREVRANGEBYSCORE', turns, to, from, 'WITHSCORES', 'LIMIT', 0, 1)[2]
  if near then turn = near + interval end
until not near

call('HSET', limit, 'last', turn)
call_many('HDEL', limit, lapsed)
call('ZADD', turns, turn, string.format('%.0f %s', turn, token))
-- Of the turns that have come, only the latest still keeps others away.
local past = call('ZCOUNT', turns, '-inf', now)
if past > 1 then call('ZREMRANGEBYRANK', turns, 0, past - 2) end
local lifetime = math.ceil(call('ZRANGE', turns, -1, -1, 'WITHSCORES')[2] - now + math.max(memory, 2 * interval))
if asked >= own then
  call('HSET', limit, 'rate:' .. name, string.format('%.17g %.17g %s', asked, now + lifetime, activation_of(name)))
end
for _, each in ipairs({ limit, turns }) do call('PEXPIRE', each, math.ceil(lifetime / 1000)) end
if turn > now then call('SET', root .. ':waits:' .. token, '', 'PX', math.ceil((turn - now) / 1000)) end
return { turn - now, slowed_by }
