-- ARGV: expected registry version, 'source' or 'function', its name. Returns 0 if refused, 1 if done, 2 if there is more.
-- Invariant: nothing is dropped that a registry the caller has not seen may need.
local version, what, name = unpack(ARGV)
if not registry_is(version) then return 0 end
if what == 'source' then
  unlink(of_source, name, SOURCE_PARTS)
  call('SREM', root .. ':sources', name)
  return 1
end
local reads = call('ZRANGE', of_function(name, 'reads'), 0, 999)
for _, read in ipairs(reads) do undepend(name, read) end
if #reads > 0 then return 2 end
unlink(of_function, name, FUNCTION_PARTS)
call('SREM', root .. ':functions', name)
return 1
