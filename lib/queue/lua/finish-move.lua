-- Removes keys from `moving` now that they have a job. A key with another deadline belongs to a later move, and stays.
-- ARGV  the move's deadline, key ids
local deadline, done = tonumber(table.remove(ARGV, 1)), {}
for index, score in ipairs(redis.call('ZMSCORE', moving, unpack(ARGV))) do
  if tonumber(score) == deadline then done[#done + 1] = ARGV[index] end
end
callWith('ZREM', moving, done)
