-- ARGV: role, source, replica.
-- Invariant: a former holder cannot release its successor's lease.
local role, source, replica = unpack(ARGV)
local state = of_source(source, 'state')
if call('HGET', state, 'holder:' .. role) == replica then call('HDEL', state, 'holder:' .. role, 'token:' .. role) end
