-- Follows the prelude in the scripts that act for one key.

local function holds(name, key, token) return call('HGET', of_function(name, 'locks'), key) == token end

local function mark_write(name, key, kind)
  local known = call('HGET', of_function(name, 'unsure'), key) or '\n'
  if not known:find('\n' .. kind .. '\n', 1, true) then
    call('HSET', of_function(name, 'unsure'), key, known .. kind .. '\n')
  end
end

local function depend(name, key, source, view_tag)
  call('ZADD', of_function(name, 'reads'), 0, key .. '\0' .. source .. '\0' .. view_tag)
  if view_tag ~= '' then call('ZADD', of_source(source, 'dependents'), 0, view_tag .. '\0' .. name .. '\0' .. key) end
end

-- Returns key, source and view tag. Of these, only a key can hold a NUL.
local function split_read(read) return read:match('^(.*)%z(%Z*)%z(%Z*)$') end

local function undepend(name, read)
  local key, source, view_tag = split_read(read)
  call('ZREM', of_function(name, 'reads'), read)
  if view_tag == '' then
    call('ZREM', of_source(source, 'ahead'), name .. '\0' .. key)
    call('HDEL', of_source(source, 'ahead-exact'), name .. '\0' .. key)
  else
    call('ZREM', of_source(source, 'dependents'), view_tag .. '\0' .. name .. '\0' .. key)
  end
end

-- Returns { checkpoint, stamp, digests, objects, too large }, the first two as JSON.
-- No checkpoint: the view cannot be read.
local function answer(source, view, names)
  local state = call('HMGET', of_source(source, 'state'), 'checkpoint', 'stamp', 'views')
  if not state[1] or state[1] == '""' or not (state[3] or ''):find('"' .. view .. '"', 1, true) then
    return { false, state[2], {}, {} }
  end
  local found = names()
  -- A list of over 128 MiB is refused before it is copied. No object is over 2 MiB, so a short one needs no measuring.
  if #found > 64 then
    local objects, bytes = of_source(source, 'objects'), 0
    for i = 1, #found do bytes = bytes + call('HSTRLEN', objects, found[i]) end
    if bytes > 128 * 1024 * 1024 then return { state[1], state[2], {}, {}, 1 } end
  end
  return {
    state[1],
    state[2],
    call_many('HMGET', of_source(source, 'digests'), found),
    call_many('HMGET', of_source(source, 'objects'), found),
  }
end
