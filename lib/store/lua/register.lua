-- ARGV: expected version, next version, function, its JSON or '' to remove it, activation.
-- Invariant: the registry changes only for a caller who has seen all of it.
local version, next_version, name, active, activation = unpack(ARGV)
if version == '' or not registry_is(version) then return 0 end
call('HSET', root, 'version', next_version)
if active == '' then
  call('HDEL', root .. ':registry', name)
  call('HDEL', root .. ':current', name)
else
  call('SADD', root .. ':functions', name)
  call('HSET', root .. ':registry', name, active)
  call('HSET', root .. ':current', name, activation)
end
return 1
