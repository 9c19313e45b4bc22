-- ARGV: role, source, token, replica. Returns the source's state, or nothing.
-- Invariant: a term and the checkpoint that it starts from are taken in one step.
local role, source, token, replica = unpack(ARGV)
if call('HEXISTS', root, 'epoch') == 0 then return false end
local state = of_source(source, 'state')
local holder = call('HGET', state, 'holder:' .. role)
if holder and holder ~= replica and tonumber(call('ZSCORE', root .. ':expiry', holder) or 0) > now_ms() then
  return false
end
call('SADD', root .. ':sources', source)
call('HSET', state, 'holder:' .. role, replica, 'token:' .. role, token)
if role == 'ingest' then call('HSET', state, 'term', '"' .. token .. '"', 'sequence', 0) end
return call('HGETALL', state)
