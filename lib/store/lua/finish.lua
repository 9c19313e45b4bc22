-- ARGV: function, key, token, state or '', failure or '', the rest as JSON. Returns 1 if the key must run again.
-- Invariant: only the lock's holder drops dependencies, and what read ahead of a cache is woken if a sync skips it.
local name, key, token, state, failure = unpack(ARGV, 1, 5)
local rest = cjson.decode(ARGV[6])
if not holds(name, key, token) then return superseded() end

local function put(part, value)
  if value == '' then call('HDEL', of_function(name, part), key) else call('HSET', of_function(name, part), key, value) end
end
put('locks', '')
put('unsure', '')
put('states', state)
put('failing', failure)

for kind, mark in pairs(rest.floor or {}) do
  local floor = call('HGET', of_function(name, 'floor'), kind) or ''
  if not reached(floor, mark) then call('HSET', of_function(name, 'floor'), kind, mark) end
end

if rest.keep then
  local keep = {}
  for _, dependency in ipairs(rest.keep) do keep[key .. '\0' .. dependency] = true end
  for _, read in ipairs(with_prefix(of_function(name, 'reads'), key .. '\0')) do
    if not keep[read] and split_read(read) == key then undepend(name, read) end
  end
end

local again = 0
for _, ahead in ipairs(rest.ahead) do
  local at = call('HMGET', of_source(ahead.source, 'state'), 'stamp', 'checkpoint')
  local version = ahead.resourceVersion and ahead.resourceVersion:match('^%d+$')
  if (at[1] or '""'):sub(2, -2) ~= ahead.stamp then
    again = 1
  elseif not version or not reached((at[2] or '""'):sub(2, -2), version) then
    call('ZADD', of_source(ahead.source, 'ahead'), version or '+inf', name .. '\0' .. key)
    if not version then
      depend(name, key, ahead.source, '')
    elseif not fits_double(version) then
      call('HSET', of_source(ahead.source, 'ahead-exact'), name .. '\0' .. key, version)
    end
  end
end
if again == 1 then add_cause(name, key, '{"reason":"synced","at":' .. now_ms() .. '}', rest.causeLimit) end
return again
