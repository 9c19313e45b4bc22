-- Forgets leased keys that now have a job. A key that was leased again since then stays.
-- ARGV  lease, key ids
for index = 2, #ARGV do
  if tonumber(redis.call('ZSCORE', moving, ARGV[index])) == tonumber(ARGV[1]) then
    redis.call('ZREM', moving, ARGV[index])
  end
end
