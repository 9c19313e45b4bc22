-- Goes before every store script. KEYS[1] is the store's root, whose hash tag puts all of its keys in one slot.
--
-- root                      hash   format, cluster, epoch, server, beats, version
-- root:replicas, :reports   hash   replica -> JSON          root:expiry   zset   replica by deadline
-- root:registry             hash   function -> JSON         root:current  hash   function -> activation
-- root:sources, :functions  set    those that something is kept for
-- root:limit:NAME           hash   last turn, and each function's rate. It expires, and outlasts a wipe
-- root:turns:NAME           zset   TIME SPACE TOKEN, by time: the limit's latest turn and those to come. Likewise
-- root:waits:TOKEN          string empty. It expires at the turn that this run reserved last
-- root:s:SOURCE:PART, root:f:FUNCTION:PART                  see the parts below
--
-- A member is FUNCTION NUL KEY. The sorted sets but `ahead` and `spared` have every score 0, and are read by prefix.
local root = KEYS[1]
local call = redis.call

local SOURCE_PARTS = {
  'state', -- hash: each field of the source's state as JSON, and the two leases
  'objects', -- hash: name -> JSON
  'digests', -- hash: name -> JSON
  'tags', -- zset: TAG NUL NAME
  'dependents', -- zset: VIEW_TAG NUL MEMBER
  'ahead', -- zset: member, by the resourceVersion that it has seen
  'ahead-exact', -- hash: member -> that resourceVersion, if it is too long for a score to hold exactly
  'spared', -- zset: RESOURCEVERSION NUL MEMBER, by that resourceVersion
  'woken', -- hash: member -> lane
}
local FUNCTION_PARTS = {
  'states', -- hash: key -> JSON
  'locks', -- hash: key -> token
  'unsure', -- hash: key -> the kinds that it has begun to write, a line each
  'causes', -- hash: key -> JSON lines
  'reads', -- zset: KEY NUL SOURCE NUL VIEW_TAG. The empty view tag stands for an entry in `ahead` at infinity.
  'failing', -- hash: key -> JSON
  'floor', -- hash: kind -> resourceVersion
  'logs', -- stream: line -> JSON
  'clock', -- hash: marks -> JSON, holder -> replica
}

local function of_source(source, part) return root .. ':s:' .. source .. ':' .. part end
local function of_function(name, part) return root .. ':f:' .. name .. ':' .. part end

local function now_ms()
  local time = call('TIME')
  return time[1] * 1000 + math.floor(time[2] / 1000)
end

-- Lua's numbers and Redis's scores are doubles. Some clusters count from about 1.7e18, where 256 versions round to one.
local function fits_double(version) return #version <= 15 end

-- Whether a cache at `checkpoint` has seen `version`. A version that is not a number is never reached.
local function reached(checkpoint, version)
  if not checkpoint:find('^%d+$') or not version:find('^%d+$') then return false end
  if #checkpoint ~= #version then return #checkpoint > #version end
  return checkpoint >= version
end

local function with_prefix(key, prefix) return call('ZRANGEBYLEX', key, '[' .. prefix, '(' .. prefix .. '\255') end

-- Calls a command with any number of arguments, in slices that fit Lua's stack. Pairs stay together.
local function call_many(command, key, args)
  local results = {}
  for from = 1, #args, 2000 do
    local reply = call(command, key, unpack(args, from, math.min(from + 1999, #args)))
    if type(reply) == 'table' then
      for i = 1, #reply do results[from + i - 1] = reply[i] end
    end
  end
  return results
end

local function unlink(locate, name, parts)
  for _, part in ipairs(parts) do call('UNLINK', locate(name, part)) end
end

local function registry_is(version) return (call('HGET', root, 'version') or '') == version end

local function superseded() return redis.error_reply('SUPERSEDED by another holder') end

-- When the list is full the newest cause replaces the last, so the first and the latest are always there.
local function add_cause(name, key, cause, limit)
  local causes = of_function(name, 'causes')
  local known = call('HGET', causes, key)
  if known then
    if known:sub(-#cause) == cause then return end
    if select(2, known:gsub('\n', '\n')) + 1 >= limit then known = known:match('^(.*)\n') end
    cause = known .. '\n' .. cause
  end
  call('HSET', causes, key, cause)
end
