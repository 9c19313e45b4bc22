-- Goes before every store script. KEYS[1] is the store's root, whose hash tag puts all of its keys in one slot.
--
-- The root is a hash of cluster, server, epoch, version and beats. All else belongs to a holding, and is named
-- ROOT HOLDING:PART. A holding is '' for the installation, ':s:SOURCE' or ':f:FUNCTION'. Beside the parts below there are:
--
-- :f:FUNCTION:logs     stream  line -> JSON
-- :f:FUNCTION:denials  stream  line -> JSON
-- :f:FUNCTION:rounds   zset    LANE NAMESPACE, by the last score that the namespace was given in that lane
-- :limit:DIGEST        hash    last turn, and each function's rate. It expires, and outlasts a wipe
-- :turns:DIGEST        zset    TIME SPACE TOKEN, by time: the limit's latest turn and those to come. Likewise
-- :waits:TOKEN         string  empty. It expires at the turn that this run reserved last
local root = KEYS[1]
local call = redis.call

-- Every part holds this one extra member, which no UTF-8 text can equal. So a part that is missing was evicted or deleted,
-- and is never taken for an empty one.
local SENTINEL = '\255'
-- A sorted set is either scored, or has every score 0 and is read by prefix.
local HASH, SCORED, SORTED = { 'HSET', SENTINEL, '' }, { 'ZADD', '+inf', SENTINEL }, { 'ZADD', 0, SENTINEL }
local PARTS = {
  [''] = {
    replicas = HASH, -- replica -> JSON
    reports = HASH, -- replica -> the same, with its report
    expiry = SCORED, -- replica, by its deadline
    registry = HASH, -- function -> JSON
    holdings = HASH, -- each other holding -> 1
  },
  [':s:'] = {
    state = HASH, -- each field of the source's state as JSON, the two leases, and `due`: which waiters to queue once the
    -- source is synced. That is 'parked' while any is, and 'all' after the cache has skipped states
    objects = HASH, -- name -> JSON
    digests = HASH, -- name -> JSON
    tags = SORTED, -- TAG NUL NAME
    dependents = SORTED, -- VIEW_TAG NUL FUNCTION NUL KEY
    waiters = SORTED, -- VERSION NUL FUNCTION NUL KEY: the key has seen that version, and the cache has not. With '!' and a
    -- lane for the version, the key is parked: it was woken while the source was not synced
  },
  [':f:'] = {
    keys = HASH, -- key -> its record. The sentinel has the function's own. See queue.lua
    line = SCORED, -- key, by its place
    states = HASH, -- key -> JSON
    failing = HASH, -- key -> JSON
    reads = SORTED, -- KEY NUL SOURCE NUL VIEW_TAG
    dependents = SORTED, -- as a source's, for topics. Every key that has a record depends on the empty view tag
    notes = HASH, -- name -> text
  },
}

local function of_source(source, part) return root .. ':s:' .. source .. ':' .. part end
local function of_function(name, part) return root .. ':f:' .. name .. ':' .. part end

local function keys_of(holding, keys)
  local prefix = root .. holding .. ':'
  for part in pairs(PARTS[holding:sub(1, 3)]) do keys[#keys + 1] = prefix .. part end
  return keys
end

local whole = {}
-- Whether these holdings have all of their parts. A script that knows which it will touch asks for them in one command.
local function is_whole(...)
  local keys = {}
  for _, holding in ipairs({ ... }) do
    if not whole[holding] then keys_of(holding, keys) end
  end
  if keys[1] and call('EXISTS', unpack(keys)) ~= #keys then return false end
  for _, holding in ipairs({ ... }) do whole[holding] = true end
  return true
end

-- Whether the store has this holding. A script asks before it touches one, and ends here if a part of it is gone.
local function has(holding)
  if is_whole(holding) then return true end
  if holding ~= '' and call('HEXISTS', root .. ':holdings', holding) == 0 then return false end
  -- The next heartbeat takes this for another server, and wipes the store.
  call('HDEL', root, 'server')
  error('DAMAGED')
end

local function remove(holding)
  whole[holding] = nil
  local prefix = root .. holding
  call('UNLINK', prefix .. ':logs', prefix .. ':denials', prefix .. ':rounds', unpack(keys_of(holding, {})))
  call('HDEL', root .. ':holdings', holding)
end

local function add_sentinels(holding)
  for part, add in pairs(PARTS[holding:sub(1, 3)]) do call(add[1], root .. holding .. ':' .. part, add[2], add[3]) end
end

-- Makes a holding, unless the store has it. What a wipe could not find under its name goes first.
local function hold(holding)
  if call('HSETNX', root .. ':holdings', holding, 1) == 0 then return has(holding) end
  call('UNLINK', unpack(keys_of(holding, {})))
  add_sentinels(holding)
end

-- Begins a new epoch. Only the replicas and the limits stay.
local function wipe(epoch)
  call('HSET', root, 'epoch', epoch, 'version', epoch, 'beats', 0)
  for _, holding in ipairs(call('HKEYS', root .. ':holdings')) do
    if holding ~= SENTINEL then remove(holding) end
  end
  call('UNLINK', root .. ':registry')
  add_sentinels('')
end

local clock
local function now_ms()
  if not clock then
    local time = call('TIME')
    clock = time[1] * 1000 + math.floor(time[2] / 1000)
  end
  return clock
end

local function is_alive(replica) return tonumber(call('ZSCORE', root .. ':expiry', replica) or 0) > now_ms() end

-- Whether a cache at `checkpoint` has seen `version`. They are compared as text: some clusters count from about 1.7e18,
-- where 256 versions round to one double. A version that is not a number is never reached.
local function reached(checkpoint, version)
  if not checkpoint:find('^%d+$') or not version:find('^%d+$') then return false end
  if #checkpoint ~= #version then return #checkpoint > #version end
  return checkpoint >= version
end

-- A version as text that sorts as the number does.
local function sortable(version) return string.rep('0', 24 - #version) .. version end

-- `after` is a member to go on from.
local function with_prefix(key, prefix, limit, after)
  return call('ZRANGEBYLEX', key, after and '(' .. after or '[' .. prefix, '(' .. prefix .. SENTINEL, 'LIMIT', 0, limit or -1)
end

-- Calls a command with any number of arguments, in slices that fit Lua's stack. Pairs stay together.
local function call_many(command, key, args)
  if #args <= 2000 then return #args > 0 and call(command, key, unpack(args)) or {} end
  local results = {}
  for from = 1, #args, 2000 do
    local reply = call(command, key, unpack(args, from, math.min(from + 1999, #args)))
    if type(reply) == 'table' then
      for i = 1, #reply do results[from + i - 1] = reply[i] end
    end
  end
  return results
end

local function push(list, first, second) list[#list + 1], list[#list + 2] = first, second end

-- Writes wait here until `send`, so that a Redis key gets one command for all of them. A number is a member's score in
-- a sorted set, text is a field's value in a hash, and false deletes either.
local unsent = {}

local function write(command, key, member, value)
  unsent[key] = unsent[key] or { command = command, values = {} }
  unsent[key].values[member] = value
end
local function set_field(key, field, text) write('HSET', key, field, text) end
local function set_score(key, member, score) write('ZADD', key, member, score) end

local function send(key)
  local writes, added, deleted = unsent[key], {}, {}
  if not writes then return end
  local sorted = writes.command == 'ZADD'
  for member, value in pairs(writes.values) do
    if not value then deleted[#deleted + 1] = member
    elseif sorted then push(added, value, member)
    else push(added, member, value) end
  end
  unsent[key] = nil
  call_many(writes.command, key, added)
  call_many(sorted and 'ZREM' or 'HDEL', key, deleted)
end

local function registry_is(version) return call('HGET', root, 'version') == version end

local function superseded() return redis.error_reply('SUPERSEDED by another holder') end
