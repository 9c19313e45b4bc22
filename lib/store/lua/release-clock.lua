-- ARGV: function, replica, marks or ''. Invariant: a former holder changes nothing.
local name, replica, marks = unpack(ARGV)
local clock = of_function(name, 'clock')
if call('HGET', clock, 'holder') ~= replica then return end
call('HDEL', clock, 'holder')
if marks ~= '' then call('HSET', clock, 'marks', marks) end
