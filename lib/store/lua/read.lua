-- ARGV: function, key, token, the kind about to be written or '', source ('' to read nothing), view, 'name' or 'tag',
-- the name or the tags joined by NUL, a prefix of the names wanted, then view tags. With the function '', it reads
-- for no key.
-- Invariant: no event falls between the read and the registration of its dependencies.
local name, key, token, writing, source, view, by, wanted, prefix = unpack(ARGV, 1, 9)
if name ~= '' and not holds(name, key, token) then return superseded() end
if writing ~= '' then mark_write(name, key, writing) end
if source == '' then return false end

return answer(source, view, function()
  for i = 10, #ARGV do depend(name, key, source, ARGV[i]) end
  if by == 'name' then return { wanted } end
  local names, seen = {}, {}
  for tag in wanted:gmatch('%Z+') do
    for _, member in ipairs(with_prefix(of_source(source, 'tags'), tag .. '\0' .. prefix)) do
      local found = member:sub(#tag + 2)
      if not seen[found] then names[#names + 1], seen[found] = found, true end
    end
  end
  return names
end)
