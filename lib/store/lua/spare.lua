-- ARGV: function, key, token, source, resourceVersion.
-- Invariant: an entry lasts only until the checkpoint reaches it, so the set holds no more than the writes on their way.
local name, key, token, source, version = unpack(ARGV)
if not holds(name, key, token) or not version:find('^%d+$') then return end
local checkpoint = (call('HGET', of_source(source, 'state'), 'checkpoint') or '""'):sub(2, -2)
if checkpoint:find('^%d+$') and not reached(checkpoint, version) then
  call('ZADD', of_source(source, 'spared'), version, version .. '\0' .. name .. '\0' .. key)
end
