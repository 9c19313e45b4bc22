-- ARGV: function, activation, replica. Returns { marks }, or nothing.
-- Invariant: of the live replicas, at most one is waking a function's keys by the clock.
local name, activation, replica = unpack(ARGV)
if call('HGET', root .. ':current', name) ~= activation then return false end
local clock = of_function(name, 'clock')
local holder, marks = unpack(call('HMGET', clock, 'holder', 'marks'))
if holder and holder ~= replica and tonumber(call('ZSCORE', root .. ':expiry', holder) or 0) > now_ms() then
  return false
end
call('HSET', clock, 'holder', replica)
return { marks or '' }
