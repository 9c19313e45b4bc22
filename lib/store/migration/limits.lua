-- ARGV: epoch, then Redis keys of limits, which format 2 names by a digest.
for i = 2, #ARGV do
  local part, limit = ARGV[i]:sub(#old + 1):match('^(:%a+:)(.*)$')
  rename(part .. limit, root, part .. redis.sha1hex(limit))
end
return save(1)
