-- ARGV: function, key, token, the limit's name, the interval and how long a rate is remembered, both in milliseconds.
-- Returns the microseconds until the turn. Invariant: no two turns are closer than the slowest rate in force allows.
local name, key, token = unpack(ARGV, 1, 3)
local limit, asked, memory = root .. ':limit:' .. ARGV[4], tonumber(ARGV[5]) * 1000, tonumber(ARGV[6]) * 1000
if not holds(name, key, token) then return superseded() end
local time = call('TIME')
local now = time[1] * 1000000 + time[2]
local function activation_of(fn) return call('HGET', root .. ':current', fn) or '-' end

-- `last` is the latest turn. Each other field is `rate:FUNCTION`, with 'INTERVAL UNTIL ACTIVATION' of its slowest rate.
local fields, last, interval, own, lapsed = call('HGETALL', limit), 0, asked, 0, {}
for i = 1, #fields, 2 do
  local fn = fields[i]:match('^rate:(.*)')
  local theirs, ends, activation = fields[i + 1]:match('^(%S+) (%S+) (.*)$')
  if not fn then
    last = tonumber(fields[i + 1])
  elseif tonumber(ends) > now and activation == activation_of(fn) then
    interval = math.max(interval, tonumber(theirs))
    if fn == name then own = tonumber(theirs) end
  elseif fn ~= name then
    lapsed[#lapsed + 1] = fields[i]
  end
end

local turn = math.max(now, math.ceil(last + interval))
local lifetime = math.ceil(turn - now + math.max(memory, 2 * interval))
call('HSET', limit, 'last', turn)
if asked >= own then
  call('HSET', limit, 'rate:' .. name, string.format('%.17g %.17g %s', asked, now + lifetime, activation_of(name)))
end
call_many('HDEL', limit, lapsed)
call('PEXPIRE', limit, math.ceil(lifetime / 1000))
return turn - now
