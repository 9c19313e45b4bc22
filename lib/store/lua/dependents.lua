-- ARGV: function, source, view tag. Returns that function's keys which depend on it.
local name, source, view_tag = unpack(ARGV)
local prefix = view_tag .. '\0' .. name .. '\0'
local keys = with_prefix(of_source(source, 'dependents'), prefix)
for i = 1, #keys do keys[i] = keys[i]:sub(#prefix + 1) end
return keys
