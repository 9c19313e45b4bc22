-- ARGV: source, dispatch token, the step as JSON, then name, digest and object for each change ('' for none).
-- Invariant: cache, fingerprints, checkpoint and wakes move together, and only under the lease and the open term.
local source, token, step = ARGV[1], ARGV[2], cjson.decode(ARGV[3])
local state, woken = of_source(source, 'state'), of_source(source, 'woken')
local dependents, ahead = of_source(source, 'dependents'), of_source(source, 'ahead')
local ahead_exact, spared = of_source(source, 'ahead-exact'), of_source(source, 'spared')
local held = call('HMGET', state, 'token:dispatch', 'term')
if held[1] ~= token then return superseded() end
if step.term and held[2] ~= '"' .. step.term .. '"' then return false end

-- A full Redis refuses a script at its first write or not at all, so one that can grow it goes first.
call_many('HSET', state, step.state)
call_many('HDEL', woken, step.handed)

local digests, objects, gone, tags = {}, {}, {}, {}
local function push(list, first, second) list[#list + 1], list[#list + 2] = first, second end
for i = 4, #ARGV, 3 do
  if ARGV[i + 1] == '' then gone[#gone + 1] = ARGV[i] else push(digests, ARGV[i], ARGV[i + 1]) end
  if ARGV[i + 2] ~= '' then push(objects, ARGV[i], ARGV[i + 2]) end
end
for _, tag in ipairs(step.tag) do push(tags, '0', tag) end
call_many('HSET', of_source(source, 'digests'), digests)
call_many('HSET', of_source(source, 'objects'), objects)
call_many('HDEL', of_source(source, 'digests'), gone)
call_many('HDEL', of_source(source, 'objects'), gone)
call_many('ZREM', of_source(source, 'tags'), step.untag)
call_many('ZADD', of_source(source, 'tags'), tags)

local function wake(member, lane, cause)
  local name, key = member:match('^(%Z*)%z(.*)$')
  call(lane == 'fresh' and 'HSET' or 'HSETNX', woken, member, lane)
  add_cause(name, key, cause, step.causeLimit)
end

local watched = #step.signals > 0 and call('EXISTS', dependents) == 1
for _, signal in ipairs(step.signals) do
  for _, member in ipairs(signal.members) do wake(member, signal.lane, signal.cause) end
  for _, view_tag in ipairs(watched and signal.viewTags or {}) do
    local readers = with_prefix(dependents, view_tag .. '\0')
    local lane = signal.lane == 'fresh' and #readers > step.fanOutAbove and 'fan-out' or signal.lane
    for _, dependent in ipairs(readers) do wake(dependent:sub(#view_tag + 2), lane, signal.cause) end
  end
  for _, view_tag in ipairs(watched and signal.owners or {}) do
    for _, dependent in ipairs(with_prefix(dependents, view_tag .. '\0')) do
      local member = dependent:sub(#view_tag + 2)
      if not call('ZSCORE', spared, signal.version .. '\0' .. member) then wake(member, signal.lane, signal.cause) end
    end
  end
end

if step.settle then
  for _, member in ipairs(call('ZRANGE', ahead, 0, -1)) do wake(member, 'backlog', step.settle.cause) end
  call('UNLINK', ahead, ahead_exact, spared)
  for _, view in ipairs(step.settle.views) do
    for _, dependent in ipairs(with_prefix(dependents, view .. '|')) do
      wake(dependent:match('%z(.*)$'), 'backlog', step.settle.cause)
    end
  end
end

-- Removes and returns the entries that the checkpoint has reached. A lower score is a lower version, but an equal score
-- says nothing, so `version_of` decides. An entry with no exact version stays until the checkpoint's score is higher.
local function remove_reached(set, checkpoint, version_of)
  local done = call('ZRANGEBYSCORE', set, '-inf', '(' .. checkpoint)
  for _, entry in ipairs(call('ZRANGEBYSCORE', set, checkpoint, checkpoint)) do
    local version = version_of(entry)
    if version and tonumber(version) == tonumber(checkpoint) and reached(checkpoint, version) then
      done[#done + 1] = entry
    end
  end
  call_many('ZREM', set, done)
  return done
end

local checkpoint = (call('HGET', state, 'checkpoint') or '""'):sub(2, -2)
if checkpoint == '' then return {} end
if checkpoint:find('^%d+$') then
  if fits_double(checkpoint) then
    call('ZREMRANGEBYSCORE', ahead, '-inf', checkpoint)
    call('ZREMRANGEBYSCORE', spared, '-inf', checkpoint)
  else
    local caught_up = remove_reached(ahead, checkpoint, function(member) return call('HGET', ahead_exact, member) end)
    call_many('HDEL', ahead_exact, caught_up)
    remove_reached(spared, checkpoint, function(entry) return entry:match('^%d+') end)
  end
end
return call('HRANDFIELD', woken, step.wakeLimit, 'WITHVALUES')
