-- Goes before each step of the migration. KEYS[2] is format 1's root, of which only the field `format` stays.
-- What has left format 1 and is not yet in format 2 is under `aside`, by the name that it had.
local old, aside = KEYS[2], KEYS[2] .. ':1'
local MIGRATING = '1 to 2'

-- A string at a part's name is what `bar` left there in an earlier migration.
local function rename(name, to, new_name)
  local kind = call('TYPE', old .. name).ok
  if kind ~= 'none' and kind ~= 'string' then call('RENAME', old .. name, to .. (new_name or name)) end
end

-- A replica of format 1 would take a missing part for an empty one, and so accept a trigger that wakes nothing.
-- It fails on a key of the wrong type, which need only last until that replica's next heartbeat.
local function bar(name) call('SET', old .. name, '', 'EX', 3600) end

local function move_holding(holding, as_they_are, to_rewrite)
  hold(holding)
  for _, part in ipairs(as_they_are) do rename(holding .. ':' .. part, root) end
  for _, part in ipairs(to_rewrite) do
    call('UNLINK', aside .. holding .. ':' .. part)
    rename(holding .. ':' .. part, aside)
  end
  add_sentinels(holding)
end

local function move_source(id)
  local holding = ':s:' .. id
  if call('HEXISTS', root .. ':holdings', holding) == 1 then return end
  move_holding(holding, { 'state', 'objects', 'digests', 'tags', 'dependents' }, { 'ahead', 'ahead-exact' })
  -- A key in `woken` has a cause too, and its state says which events it is spared.
  call('UNLINK', old .. holding .. ':woken', old .. holding .. ':spared')
  bar(holding .. ':digests')
end
