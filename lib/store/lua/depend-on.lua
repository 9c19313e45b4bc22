-- ARGV: function, key, token, source, view tag. Invariant: only the lock's holder adds a dependency.
local name, key, token, source, view_tag = unpack(ARGV)
if not holds(name, key, token) then return superseded() end
depend(name, key, source, view_tag)
