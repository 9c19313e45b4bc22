-- The line: keys that are ready to run and have no job yet, lowest score first.
--
-- Each lane has a range of scores, and within it a score is a round. A namespace has at most one key in a round, and one
-- that had none waiting joins the round under way. So namespaces take turns, however many keys each has.
--
-- The first release knows the same set as its backlog, scored by time, and also takes the lowest first. Either release
-- therefore runs what the other has queued.
local LANES = {
  fresh = { first = -2e15, last = -1e15 - 1 },
  ['fan-out'] = { first = -1e15, last = -1 },
  backlog = { first = 0, last = 8e15 },
}

-- A sorted set: the namespaces that have keys in this lane, each scored by the last round that it was given.
local function roundsOf(lane) return base .. 'rounds:' .. lane end

-- `queuedAt` gives a key's time in milliseconds. A key that is in this lane or a higher one keeps its place.
local function join(lane, ids, queuedAt)
  if #ids == 0 then return end
  local range, rounds = LANES[lane], roundsOf(lane)
  local head = redis.call('ZRANGEBYSCORE', line, range.first, range.last, 'WITHSCORES', 'LIMIT', 0, 1)[2]
  local current = tonumber(head) or range.first
  local places = redis.call('ZMSCORE', line, unpack(ids))
  local lastRound, joining, times = {}, {}, {}
  for index, id in ipairs(ids) do
    if not places[index] or tonumber(places[index]) > range.last then
      local namespace = id:match('^[^/]*/') or ''
      local last = lastRound[namespace] or head and tonumber(redis.call('ZSCORE', rounds, namespace))
      lastRound[namespace] = math.max(current, (last or current - 1) + 1)
      joining[#joining + 1], joining[#joining + 2] = lastRound[namespace], id
      times[#times + 1], times[#times + 2] = id, queuedAt(id)
    end
  end
  -- A full Redis refuses a script at its first write or not at all, so one that can grow it goes first.
  callWith('ZADD', line, joining)
  callWith('HSET', since, times)
  redis.call('ZREMRANGEBYSCORE', rounds, '-inf', head and current - 1 or '+inf')
  local given = {}
  for namespace, round in pairs(lastRound) do given[#given + 1], given[#given + 2] = round, namespace end
  callWith('ZADD', rounds, given)
end

local function forgetLine() redis.call('UNLINK', since, roundsOf('fresh'), roundsOf('fan-out'), roundsOf('backlog')) end
