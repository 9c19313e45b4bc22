-- ARGV: token, the limit's digest, and for how many milliseconds from now its turns stay taken.
-- Invariant: only turns of this token that are still to come are freed.
local token, limit, margin = unpack(ARGV)
local turns, own = root .. ':turns:' .. limit, {}
for _, turn in ipairs(call('ZRANGEBYSCORE', turns, (now_ms() + margin) * 1000, '+inf')) do
  if turn:match('^%d+ (.*)$') == token then own[#own + 1] = turn end
end
call_many('ZREM', turns, own)
call('DEL', root .. ':waits:' .. token)
-- The next search for a free time then starts from now.
if #own > 0 then call('HDEL', root .. ':limit:' .. limit, 'last') end
