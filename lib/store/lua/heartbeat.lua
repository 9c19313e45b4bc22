-- ARGV: format, cluster or '', server run id, fresh epoch, the caller's last epoch and beat, id, replica, report, ttl.
-- Invariant: state that a restart, a failover or a restore may have rewound is never used. It is wiped instead.
local format, cluster, server, fresh, last_epoch, last_beat, id, replica, report, ttl = unpack(ARGV)
local meta = call('HMGET', root, 'format', 'cluster', 'server', 'epoch', 'beats')
if meta[1] and meta[1] ~= format then return { 'format', meta[1] } end
if meta[2] and cluster ~= '' and meta[2] ~= cluster then return { 'cluster', meta[2] } end

local epoch = meta[4]
if meta[3] ~= server or (epoch == last_epoch and tonumber(meta[5]) < tonumber(last_beat)) then
  for _, source in ipairs(call('SMEMBERS', root .. ':sources')) do unlink(of_source, source, SOURCE_PARTS) end
  for _, name in ipairs(call('SMEMBERS', root .. ':functions')) do unlink(of_function, name, FUNCTION_PARTS) end
  call('UNLINK', root .. ':registry', root .. ':current', of_source('topics', 'dependents'))
  call('HSET', root, 'format', format, 'server', server, 'epoch', fresh, 'version', fresh, 'beats', 0)
  epoch = fresh
end
if cluster ~= '' and not meta[2] then call('HSET', root, 'cluster', cluster) end

local now = now_ms()
call('ZADD', root .. ':expiry', now + ttl, id)
call('HSET', root .. ':replicas', id, replica)
call('HSET', root .. ':reports', id, report)
for _, lapsed in ipairs(call('ZRANGEBYSCORE', root .. ':expiry', '-inf', now)) do
  call('ZREM', root .. ':expiry', lapsed)
  call('HDEL', root .. ':replicas', lapsed)
  call('HDEL', root .. ':reports', lapsed)
end
local beat = call('HINCRBY', root, 'beats', 1)
return { 'ok', epoch, beat, call('HGET', root, 'version'), call('HVALS', root .. ':replicas'), now }
