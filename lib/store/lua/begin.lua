-- ARGV: function, key, token, activation, the primary's source and view ('' for none), then source and view tag for
-- each owned kind. Invariant: the key depends on its children before its run can see or make any.
local name, key, token, activation, source, view = unpack(ARGV, 1, 6)
if call('HGET', root .. ':current', name) ~= activation then return superseded() end
local interrupted = 1 - call('HSET', of_function(name, 'locks'), key, token)
local causes = call('HGET', of_function(name, 'causes'), key)
if causes then call('HDEL', of_function(name, 'causes'), key) end

local primary = source ~= '' and answer(source, view, function() return { key } end)
if primary and primary[3][1] and #ARGV > 6 then
  local uid = cjson.decode(primary[3][1]).uid
  for i = 7, #ARGV, 2 do depend(name, key, ARGV[i], ARGV[i + 1] .. uid) end
end

local state = call('HGET', of_function(name, 'states'), key)
local floor = state and {} or call('HGETALL', of_function(name, 'floor'))
local unsure = interrupted == 1 and call('HGET', of_function(name, 'unsure'), key)
return { state, floor, causes, interrupted, unsure, primary }
