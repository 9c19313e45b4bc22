-- Removes keys from `moving` now that they have a job. A key with another deadline belongs to a later move, and stays.
-- ARGV  the move's deadline, key ids
for index = 2, #ARGV do
  if tonumber(redis.call('ZSCORE', moving, ARGV[index])) == tonumber(ARGV[1]) then
    redis.call('ZREM', moving, ARGV[index])
  end
end
